"""Arithmetic on lists of tensors, each list taken as one long vector."""

import math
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


def norm(a: Vector, order: float = 2.0) -> tf.Tensor:
    """The norm of order 1, 2 or infinity, as a float32; infinite if it overflows on the way."""
    parts, zero = [tf.cast(x, tf.float32) for x in a], tf.constant(0.0)
    if order == 2:
        return tf.sqrt(2 * sum(map(tf.nn.l2_loss, parts), zero))
    reduce = {1: tf.reduce_sum, math.inf: tf.reduce_max}[order]
    return reduce(tf.stack([zero, *(reduce(tf.abs(x)) for x in parts)]))


def size(like: Sequence[Any]) -> int:
    """The number of entries in tensors, or types, of known shape."""
    return sum(math.prod(x.shape) for x in like)


def flatten(a: Vector) -> tf.Tensor:
    """All entries as one float32 tensor of rank 1."""
    return tf.concat([tf.reshape(tf.cast(x, tf.float32), [-1]) for x in a], 0)


def unflatten(flat: tf.Tensor, like: Sequence[Any]) -> list[tf.Tensor]:
    """The first entries of `flat`, in the shapes and dtypes of `like`."""
    *parts, _ = tf.split(flat, [*(math.prod(x.shape) for x in like), -1])
    return [tf.cast(tf.reshape(p, x.shape), x.dtype) for p, x in zip(parts, like, strict=True)]


def all_finite(values: Any) -> tf.Tensor:
    """Whether a nest holds no NaN or infinity. Entries so large that their sum overflows count."""
    tensors = [tf.convert_to_tensor(value) for value in tf.nest.flatten(values)]
    # A sum reads each entry once and writes nothing, and any NaN or infinity survives in it.
    sums = [tf.reduce_sum(tf.cast(t, tf.float32)) for t in tensors if t.dtype.is_floating]
    return tf.reduce_all(tf.math.is_finite(tf.stack([0.0, *sums])))
