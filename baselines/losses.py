"""Losses that stock Keras 3 computes differently from TFF."""

from typing import Any

import keras
import tensorflow as tf

_EPSILON = 1e-7


class SummedBinaryCrossentropy(keras.losses.Loss):
    """Binary cross-entropy on probabilities: the mean over labels, summed over the batch.

    With `q = clip(p, e, 1 - e)` and `e = 1e-7`, a label costs
    `-(y * log(q + e) + (1 - y) * log(1 - q + e))`. Keras 3 drops the `e` inside the logarithms.
    """

    def __init__(self, name: str = "binary_crossentropy", reduction: str = "sum") -> None:
        super().__init__(name=name, reduction=reduction)

    def call(self, y_true: Any, y_pred: Any) -> tf.Tensor:
        q = tf.clip_by_value(y_pred, _EPSILON, 1 - _EPSILON)
        y = tf.cast(y_true, q.dtype)
        likelihood = y * tf.math.log(q + _EPSILON) + (1 - y) * tf.math.log(1 - q + _EPSILON)
        return -tf.reduce_mean(likelihood, axis=-1)
