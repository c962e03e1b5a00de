"""How TensorFlow should run a lane's graph."""

import contextlib
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.util import _pywrap_util_port

from . import kernels

_IN_ORDER = "SINGLE_THREADED_EXECUTOR"
# oneDNN's versions of these are much faster, and are swapped in only for the default executor.
_BETTER_WITH_ONEDNN = (
    "Conv2D",
    "Conv3D",
    "Depthwise",
    "BatchMatMul",
    "Einsum",
    "Pool",
    "FusedBatchNorm",
)


def call_options(graph: tf.Graph) -> Any:
    """The options under which a graph runs fastest; None to leave them as they are.

    A client's steps have little to run side by side, so on a CPU its operations go one after
    another, with no scheduler between them. Grappler would take a second and gain nothing.
    """
    if not kernels.enabled() or len(tf.config.list_logical_devices()) > 1:
        return None
    config = context.context().config
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    if not (_pywrap_util_port.IsMklEnabled() and _gains_from_onednn(graph)):
        config.experimental.executor_type = _IN_ORDER
    return context.FunctionCallOptions(config.experimental.executor_type, config)


def _gains_from_onednn(graph: Any) -> bool:
    """Looks inside loops and branches too: `_functions` has their bodies, at any depth."""
    types = {op.type for op in graph.get_operations()}
    for function in graph._functions.values():
        types.update(node.op for node in function.cached_definition.node_def)
    return any(part in name for name in types for part in _BETTER_WITH_ONEDNN)


@contextlib.contextmanager
def calling_with(options: Any) -> Iterator[None]:
    """This thread's calls use `options` inside."""
    runtime = context.context()
    outer = runtime.function_call_options
    runtime.function_call_options = options or outer
    try:
        yield
    finally:
        runtime.function_call_options = outer
