"""Dropout whose mask is the same on every device, from half the random bits."""

import functools
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from ..seeds import random_bits
from .patching import Call, Patch

_LEVELS = 2**16


def dropout(call: Call) -> Iterator[Patch]:
    for layer in call.layers(keras.layers.Dropout):
        if layer.noise_shape is None and 0 < layer.rate < 1:
            yield Patch(layer, "call", functools.partial(_drop, layer))


def _drop(layer: Any, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
    if not training:
        return inputs
    count = tf.size(inputs)
    words = random_bits((count + 1) // 2, layer.seed_generator.next())
    draws = tf.reshape(tf.bitcast(words, tf.uint16), [-1])[:count]
    keep = tf.reshape(draws >= min(round(layer.rate * _LEVELS), _LEVELS - 1), tf.shape(inputs))
    return inputs * (tf.cast(keep, inputs.dtype) * (1 / (1 - layer.rate)))
