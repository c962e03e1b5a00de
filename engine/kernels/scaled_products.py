"""A step of SGD that scales one factor of a weight's gradient instead of the whole product."""

from typing import Any

import tensorflow as tf

from .origins import inputs_of


def with_scaled_factors(state: Any) -> Any:
    """A traced step's results, with each `w - rate * (a @ b)` as `w - a @ (rate * b)`.

    That saves one of three passes over a `Dense` layer's kernel.
    """
    return tf.nest.map_structure(_rewritten, state)


def _rewritten(value: Any) -> Any:
    match inputs_of(value, "Sub"):
        case [weight, change] if len(change.consumers()) == 1:
            match inputs_of(change, "Mul"):
                case [rate, gradient] if rate.shape.rank == 0 and (op := _sole_product(gradient)):
                    transposes = op.get_attr("transpose_a"), op.get_attr("transpose_b")
                    change = tf.matmul(op.inputs[0], rate * op.inputs[1], *transposes)
                    return tf.ensure_shape(weight - change, value.shape)
    return value


def _sole_product(tensor: Any) -> Any:
    """The product that gives `tensor`, unless something else needs it as it is."""
    if len(tensor.consumers()) > 1:
        return None
    if tensor.op.type in ("EnsureShape", "Identity"):
        return _sole_product(tensor.op.inputs[0])
    return tensor.op if tensor.op.type == "MatMul" else None
