"""Hands the chief's checkpoint to the other hosts, which need no shared disk."""

import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

from ..learning import LearningAlgorithmState
from ..mesh import Placement, sum_across_hosts
from . import run_folder
from .checkpoints import Checkpoints


def state_of_chief(
    placement: Placement, state: LearningAlgorithmState, folder: Path
) -> LearningAlgorithmState:
    """`state` on the chief, which has saved it in `folder`; the same state on every other host."""
    if placement.num_hosts == 1:
        return state
    with tempfile.TemporaryDirectory() as scratch:
        home = folder / run_folder.CHECKPOINTS if placement.is_chief else Path(scratch)
        checkpoints = Checkpoints(home)
        round_num = int(_from_chief(placement, str(state.round_num).encode()))
        path = checkpoints.path(round_num)
        content = _from_chief(placement, path.read_bytes() if placement.is_chief else b"")
        if placement.is_chief:
            return state
        path.write_bytes(content)
        return checkpoints.load(round_num, state)


def _from_chief(placement: Placement, content: bytes) -> bytes:
    """A sum to which only the chief adds anything."""
    size = int(
        sum_across_hosts(placement, tf.constant(len(content) * placement.is_chief, tf.int64))
    )
    padded = (content if placement.is_chief else b"").ljust(size + -size % 8, b"\0")
    words = sum_across_hosts(placement, tf.constant(np.frombuffer(padded, np.int64)))
    return words.numpy().tobytes()[:size]
