"""Batch normalisation that leaves padding rows out of its statistics."""

import functools
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from .patching import Call, Patch


def unpadded_batch_norm(call: Call) -> Iterator[Patch]:
    if call.row_weights is not None:
        for layer in call.layers(keras.layers.BatchNormalization):
            yield Patch(layer, "call", functools.partial(_normalize, layer, call.row_weights > 0))


def _normalize(
    layer: Any, is_real: tf.Tensor, inputs: tf.Tensor, training: Any = None, mask: Any = None
) -> tf.Tensor:
    rank = inputs.shape.rank - 1
    counted = tf.broadcast_to(
        tf.reshape(is_real, [-1] + [1] * (rank - 1)),
        [tf.shape(inputs)[axis] for axis in range(rank + 1) if axis != layer.axis % (rank + 1)],
    )
    if mask is not None:
        counted &= tf.cast(mask, tf.bool)
    return type(layer).call(layer, inputs, training=training, mask=counted)
