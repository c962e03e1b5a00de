"""Equivalents of Keras layers, losses and metrics that the engine swaps in while it traces.

A kernel is one file with one function from a `Call` to the `Patch`es for what it recognises.
Everything else runs as it is. `FEDSUITE_KERNELS=0` turns off those that only add speed.
"""

import itertools
import os
from collections.abc import Iterable
from contextlib import AbstractContextManager

from .batch_norm import unpadded_batch_norm
from .compiled_convolution import compiled_convolution
from .compiled_rnn import compiled_rnn
from .dropout import dropout
from .lstm import packed_lstm
from .patching import Call, Kernel, Patch, patched
from .tables import table_lookup

# Without these, devices would disagree.
_FOR_AGREEMENT: tuple[Kernel, ...] = (dropout, unpadded_batch_norm, compiled_rnn)
_FOR_SPEED: tuple[Kernel, ...] = (compiled_convolution,)
# These rely on shapes that vary from batch to batch, or on what is quick on a CPU.
_FOR_LANES: tuple[Kernel, ...] = (packed_lstm,)


def enabled() -> bool:
    return os.environ.get("FEDSUITE_KERNELS") != "0"


def applied(call: Call, first: Iterable[Patch] = ()) -> AbstractContextManager[None]:
    """Swaps in `first`, then every kernel's patches, for the length of a `with` block."""
    kernels = _FOR_AGREEMENT
    if enabled():
        kernels += _FOR_SPEED if call.compiled else _FOR_LANES
    return patched(itertools.chain(first, *(kernel(call) for kernel in kernels)))


__all__ = ["Call", "Kernel", "Patch", "applied", "enabled", "patched", "table_lookup"]
