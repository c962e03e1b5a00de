"""Max pooling over windows that do not overlap, ahead of the bias and ReLU that precede it.

Both keep the order of a channel's values, so they give the same result on far fewer of them.
"""

import functools
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from .origins import PixelMajor, inputs_of, pixel_major
from .patching import Call, Patch, are_fixed_images, is_plain

_LARGEST_WINDOW = 9


def early_max_pool(call: Call) -> Iterator[Patch]:
    for layer in call.layers(keras.layers.MaxPooling2D):
        if (
            is_plain(layer)
            and layer.data_format == "channels_last"
            and layer.pool_size == layer.strides
            and layer.pool_size[0] * layer.pool_size[1] <= _LARGEST_WINDOW
        ):
            yield Patch(layer, "call", functools.partial(_pool, layer))


def _pool(layer: Any, inputs: Any) -> tf.Tensor:
    tall, wide = layer.pool_size
    if not are_fixed_images(inputs) or inputs.shape[1] % tall or inputs.shape[2] % wide:
        return type(layer).call(layer, inputs)
    return PixelMajor(_pool_pixels(pixel_major(inputs), tall, wide)).tensor()


def _pool_pixels(pixels: Any, tall: int, wide: int) -> tf.Tensor:
    if before := inputs_of(pixels, "Relu"):
        return tf.nn.relu(_pool_pixels(before[0], tall, wide))
    if before := inputs_of(pixels, "BiasAdd"):
        return tf.nn.bias_add(_pool_pixels(before[0], tall, wide), before[1])
    down, across, channels = pixels.shape[0] // tall, pixels.shape[1] // wide, pixels.shape[3]
    windows = tf.transpose(tf.reshape(pixels, [down, tall, across, wide, -1]), [1, 3, 0, 2, 4])
    largest = _largest(tf.reshape(windows, [tall * wide, -1]))
    return tf.reshape(largest, [down, across, -1, channels])


@tf.custom_gradient
def _largest(windows: Any) -> Any:
    """The maximum of each column. As in TensorFlow, the first of equals gets the gradient."""
    candidates = tf.unstack(windows)
    largest = functools.reduce(tf.maximum, candidates)

    def gradient(remaining: Any) -> tf.Tensor:
        shares = []
        for candidate in candidates[:-1]:
            # ReLU's gradient is the quickest `where`: it keeps the entries where this one lost.
            passed_on = tf.raw_ops.ReluGrad(gradients=remaining, features=largest - candidate)
            shares.append(remaining - passed_on)
            remaining = passed_on
        return tf.stack([*shares, remaining])

    return largest, gradient
