"""A step of SGD in one pass over each large weight, in place."""

from typing import Any

import tensorflow as tf

from .. import loops
from .origins import FewTerms, inputs_of, origin_of

_LARGE = 2**13


def with_fused_descent(state: Any) -> Any:
    """A traced step's results, with each `w - rate * g` as one operation.

    Where `g` is a product over a few rows, it is added to `w` as it is computed, and never stored.
    """
    return tf.nest.map_structure(_rewritten, state)


def _rewritten(value: Any) -> Any:
    match inputs_of(value, "Sub"):
        case [weight, change] if _is_large(weight) and len(change.consumers()) == 1:
            match inputs_of(change, "Mul"):
                case [rate, gradient] if rate.shape.rank == 0 and gradient.shape == weight.shape:
                    return _descended(weight, gradient, -rate[None])
    return value


def _is_large(weight: Any) -> bool:
    return weight.dtype == tf.float32 and (weight.shape.num_elements() or 0) >= _LARGE


def _descended(weight: Any, gradient: Any, factor: Any) -> tf.Tensor:
    terms = origin_of(gradient, FewTerms)
    if terms and len(gradient.consumers()) == 1:
        left = tf.ensure_shape(terms.left, [None, weight.shape[0]])
        inputs = [weight, left, factor * terms.right]
        return loops.run(_add_product, inputs, weight.shape, reuse=True)[0]
    # Flat, so that one compiled loop serves weights of every rank.
    inputs = [tf.reshape(weight, [-1]), tf.reshape(gradient, [-1]), factor]
    (moved,) = loops.run(_add_multiple, inputs, inputs[0].shape, reuse=True)
    return tf.reshape(moved, weight.shape)


@loops.helper
def _add_product(weight: Any, left: Any, right: Any, out: Any) -> None:
    loops.multiply(out, left.T, right, weight)


@loops.helper
def _add_multiple(weight: Any, gradient: Any, factor: Any, out: Any) -> None:
    # A loop from one array to another is not vectorized when the two turn out to be the same.
    if out.ctypes.data != weight.ctypes.data:
        for index in range(len(out)):
            out[index] = weight[index]
    scale = factor[0]
    for index in range(len(out)):
        out[index] += scale * gradient[index]
