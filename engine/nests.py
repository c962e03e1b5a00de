"""Arithmetic on nests of tensors."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf


def zeros(specs: Any) -> Any:
    """Zeros of each type; a dimension of unknown size gets size 0."""
    return tf.nest.map_structure(
        lambda spec: tf.zeros([size or 0 for size in spec.shape], spec.dtype), specs
    )


def as_tensors(values: Any) -> Any:
    return tf.nest.map_structure(tf.convert_to_tensor, values)


def add(left: Any, right: Any) -> Any:
    return tf.nest.map_structure(tf.add, left, right)


def stack(values: Sequence[Any]) -> Any:
    return tf.nest.map_structure(lambda *each: tf.stack(each), *values)


def select(condition: tf.Tensor, chosen: Any, otherwise: Any) -> Any:
    return tf.nest.map_structure(lambda a, b: tf.where(condition, a, b), chosen, otherwise)
