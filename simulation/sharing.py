"""Hands the chief's checkpoint to the other hosts, which need no shared disk."""

import json
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

from ..learning import LearningAlgorithmState
from ..mesh import Placement, sum_across_hosts
from . import run_folder
from .checkpoints import Checkpoints

_BYTES_AT_ONCE = 2**26


def state_of_chief(
    placement: Placement, state: LearningAlgorithmState, folder: Path
) -> LearningAlgorithmState:
    """`state` on the chief, which has saved it in `folder`; the same state on every other host."""
    if placement.num_hosts == 1:
        return state
    with tempfile.TemporaryDirectory() as scratch:
        home = folder / run_folder.CHECKPOINTS if placement.is_chief else Path(scratch)
        checkpoints = Checkpoints(home)
        files = checkpoints.files_of(state.round_num) if placement.is_chief else []
        listing = json.dumps({path.name: path.stat().st_size for path in files})
        for name, size in json.loads(_from_chief(placement, listing.encode())).items():
            with (home / name).open("rb" if placement.is_chief else "wb") as file:
                for _ in range(0, size, _BYTES_AT_ONCE):
                    if placement.is_chief:
                        _from_chief(placement, file.read(_BYTES_AT_ONCE))
                    else:
                        file.write(_from_chief(placement, b""))
        return state if placement.is_chief else checkpoints.load(checkpoints.rounds()[0], state)


def _from_chief(placement: Placement, content: bytes) -> bytes:
    """A sum to which only the chief adds anything."""
    size = int(
        sum_across_hosts(placement, tf.constant(len(content) * placement.is_chief, tf.int64))
    )
    padded = (content if placement.is_chief else b"").ljust(size + -size % 8, b"\0")
    words = sum_across_hosts(placement, tf.constant(np.frombuffer(padded, np.int64)))
    return words.numpy().tobytes()[:size]
