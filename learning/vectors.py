"""Arithmetic on lists of tensors, each list taken as one long vector."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

Vector = Sequence[tf.Tensor]


def add(a: Vector, b: Vector) -> list[tf.Tensor]:
    return [x + y for x, y in zip(a, b, strict=True)]


def subtract(a: Vector, b: Vector) -> list[tf.Tensor]:
    return [x - y for x, y in zip(a, b, strict=True)]


def scale(a: Vector, factor: Any) -> list[tf.Tensor]:
    return [x * tf.cast(factor, x.dtype) for x in a]


def divide(a: Vector, divisor: Any) -> list[tf.Tensor]:
    return [x / tf.cast(divisor, x.dtype) for x in a]


def zeros_like(a: Vector) -> list[tf.Tensor]:
    return [tf.zeros_like(x) for x in a]


def norm(a: Vector) -> tf.Tensor:
    """The Euclidean norm, as a float32."""
    return tf.sqrt(2 * sum((tf.cast(tf.nn.l2_loss(x), tf.float32) for x in a), tf.constant(0.0)))


def all_finite(values: Any) -> tf.Tensor:
    """Whether a nest holds no NaN or infinity. Entries so large that their sum overflows count."""
    tensors = [tf.convert_to_tensor(value) for value in tf.nest.flatten(values)]
    # A sum reads each entry once and writes nothing, and any NaN or infinity survives in it.
    sums = [tf.reduce_sum(tf.cast(t, tf.float32)) for t in tensors if t.dtype.is_floating]
    return tf.reduce_all(tf.math.is_finite(tf.stack([0.0, *sums])))
