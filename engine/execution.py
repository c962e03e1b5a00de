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
    if not (kernels.enabled() and _has_one_device()):
        return None
    config = context.context().config
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    if not any(map(_needs_scheduler, _nodes(graph))):
        config.experimental.executor_type = _IN_ORDER
    return context.FunctionCallOptions(config.experimental.executor_type, config)


def _has_one_device() -> bool:
    """With more, a graph may be split into parts that wait for each other."""
    return len(tf.config.list_logical_devices()) == 1


def _nodes(graph: Any) -> Iterator[Any]:
    """Those in loops and branches too: `_functions` has their bodies, at any depth."""
    yield from (op.node_def for op in graph.get_operations())
    for function in graph._functions.values():
        yield from function.cached_definition.node_def


def _needs_scheduler(node: Any) -> bool:
    # A branch or a nested call is handed to the thread pool. Lanes that ran in order would
    # wait for it while holding all of the pool's threads.
    if any(attr.HasField("func") or attr.list.func for attr in node.attr.values()):
        return node.op not in ("While", "StatelessWhile")
    return _pywrap_util_port.IsMklEnabled() and any(part in node.op for part in _BETTER_WITH_ONEDNN)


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
