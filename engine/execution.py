"""How TensorFlow runs a lane's graph: in order on the lane's own thread, where it can."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context, execute
from tensorflow.python.util import _pywrap_util_port

from ..baselines.traced import Traced
from . import kernels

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


class LaneFunction(Traced):
    """A `Traced` whose operations, on a CPU, run one after another on the thread that calls it.

    TensorFlow hands every function call to its thread pool. The one exception is a `While`
    executed eagerly, whose body runs in place with no scheduler. So the function is traced as the
    body of a loop of one turn, which needs the types of its `results` beforehand.

    Attributes:
        in_order: False if the graph needs the pool after all, and is called as usual.
    """

    def __init__(self, function: Callable[..., Any], *specs: Any, results: Any, cpu: bool) -> None:
        result_types = [part.dtype for part in tf.nest.flatten(results, expand_composites=True)]
        self._blanks = [tf.zeros([0], dtype) for dtype in result_types]
        self._first_turn = tf.constant(True)
        super().__init__(function, *specs)
        needs_pool = any(map(_needs_pool, _nodes(self.concrete.graph)))
        self.in_order = cpu and kernels.enabled() and not needs_pool
        self._loop = _while_attributes(self.concrete) if self.in_order else ()

    def _trace(self, flat_function: Callable[..., Any], flat_specs: Sequence[Any]) -> Any:
        count = len(self._blanks)

        def body(again: tf.Tensor, *tensors: tf.Tensor) -> list[tf.Tensor]:
            results = flat_function(*tensors[count:])
            captured = tf.compat.v1.get_default_graph().internal_captures
            return [tf.constant(False), *results, *tensors[count:], *captured]

        loop_specs = [_any_shape(t.dtype) for t in (self._first_turn, *self._blanks)]
        return super()._trace(body, [*loop_specs, *flat_specs])

    def _run(self, tensors: list[tf.Tensor]) -> Sequence[tf.Tensor]:
        tensors = [self._first_turn, *self._blanks, *tensors]
        if not self.in_order:
            return super()._run(tensors)[1:]
        tensors += self.concrete.captured_inputs
        return execute.execute(b"While", len(tensors), tensors, self._loop, context.context())[1:]


def _while_attributes(body: Any) -> tuple[Any, ...]:
    """Of a `While` that repeats `body` for as long as its first argument is true."""
    types = [tensor.dtype for tensor in body.inputs]
    cond = Traced(lambda again, *_: again, *map(_any_shape, types)).concrete
    return "T", [dtype.as_datatype_enum for dtype in types], "cond", cond, "body", body


def _any_shape(dtype: tf.DType) -> tf.TensorSpec:
    unknown: Any = None
    return tf.TensorSpec(unknown, dtype)


def _nodes(graph: Any) -> Iterator[Any]:
    """Those in loops and branches too: `_functions` has their bodies, at any depth."""
    yield from (op.node_def for op in graph.get_operations())
    for function in graph._functions.values():
        yield from function.cached_definition.node_def


def _needs_pool(node: Any) -> bool:
    # A branch or a nested call is handed to the pool. Branches that ran in order there would wait
    # for their own branches while holding all of its threads.
    if any(attr.HasField("func") or attr.list.func for attr in node.attr.values()):
        return node.op not in ("While", "StatelessWhile")
    return _pywrap_util_port.IsMklEnabled() and any(part in node.op for part in _BETTER_WITH_ONEDNN)
