"""Equivalents of Keras layers, losses and metrics that the engine swaps in while it traces.

A kernel is one function from a `Call` to the `Patch`es for what it recognises.
Kernels cooperate through `origins`, so none needs to read the model's graph.
Everything else runs as it is. `FEDSUITE_KERNELS=0` turns off those that only add speed.
"""

import itertools
import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from .. import loops
from .batch_norm import unpadded_batch_norm
from .compiled_convolution import compiled_convolution
from .compiled_rnn import compiled_rnn
from .convolution import convolution_by_products
from .dense import lean_dense
from .descent import with_fused_descent
from .dropout import dropout
from .group_norm import lean_group_norm
from .lstm import packed_lstm
from .max_pool import early_max_pool
from .patching import Call, Kernel, Patch, for_plain_calls, patched
from .pointwise import stay_pixel_major
from .tables import table_lookup
from .token_loss import token_loss
from .weight_decay import weight_decay

# Without these, devices would disagree.
_FOR_AGREEMENT: tuple[Kernel, ...] = (dropout, unpadded_batch_norm, compiled_rnn)
_FOR_SPEED: tuple[Kernel, ...] = (compiled_convolution,)
# These rely on shapes that vary from batch to batch, or on what is quick on a CPU.
_FOR_LANES: tuple[Kernel, ...] = (
    convolution_by_products,
    early_max_pool,
    lean_dense,
    lean_group_norm,
    packed_lstm,
    stay_pixel_major,
    token_loss,
    weight_decay,
)


def enabled() -> bool:
    return os.environ.get("FEDSUITE_KERNELS") != "0"


def applied(call: Call, first: Iterable[Patch] = ()) -> AbstractContextManager[None]:
    """Swaps in `first`, then every kernel's patches, for the length of a `with` block."""
    kernels = _FOR_AGREEMENT
    if call.compiled and enabled():
        kernels += _FOR_SPEED
    elif call.on_cpu and _lanes_have_kernels():
        kernels += tuple(map(for_plain_calls, _FOR_LANES))
    return patched(itertools.chain(first, *(kernel(call) for kernel in kernels)))


def after_step(results: Any) -> Any:
    """Equivalents of the tensors that a step on a CPU lane has just traced."""
    return with_fused_descent(results) if _lanes_have_kernels() else results


def _lanes_have_kernels() -> bool:
    return enabled() and loops.available()


__all__ = ["Call", "Kernel", "Patch", "after_step", "applied", "enabled", "patched", "table_lookup"]
