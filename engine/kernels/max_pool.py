"""Max pooling in one pass each way, ahead of the bias and ReLU that precede it.

Both keep the order of a channel's values, so they give the same result on far fewer of them.
"""

import functools
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .. import loops
from .origins import PixelMajor, inputs_of, pixel_major
from .patching import Call, Patch, are_fixed_images, is_plain
from .windows import window_places

_PADDING = -1


def early_max_pool(call: Call) -> Iterator[Patch]:
    for layer in call.layers(keras.layers.MaxPooling2D):
        if is_plain(layer) and layer.data_format == "channels_last":
            yield Patch(layer, "call", functools.partial(_pool, layer))


def _pool(layer: Any, inputs: Any) -> tf.Tensor:
    if not are_fixed_images(inputs):
        return type(layer).call(layer, inputs)
    _, height, width, channels = inputs.shape
    output_size = layer.compute_output_shape(tuple(inputs.shape))[1:3]
    places = np.arange(height * width).reshape(height, width, 1)
    windows = window_places(places, layer.pool_size, layer.strides, output_size, _PADDING).T

    @tf.custom_gradient
    def largest(pixels: Any) -> Any:
        batch = tf.shape(pixels)[2]
        shape = [*output_size, batch, channels]
        outputs, winners = loops.run(_forward, [windows, pixels], shape, shape)

        def gradient(upstream: Any) -> tf.Tensor:
            inputs = [windows, tf.reshape(upstream, shape), winners]
            return loops.run(_backward, inputs, [height, width, batch, channels])[0]

        return outputs, gradient

    def pooled(pixels: Any) -> tf.Tensor:
        if before := inputs_of(pixels, "Relu"):
            return tf.nn.relu(pooled(before[0]))
        if before := inputs_of(pixels, "BiasAdd"):
            return tf.nn.bias_add(pooled(before[0]), before[1])
        return largest(pixels)

    return PixelMajor(pooled(pixel_major(inputs))).tensor()


@loops.helper
def _forward(windows: Any, pixels: Any, outputs: Any, winners: Any) -> None:
    """As in TensorFlow, the first of equals wins, and gets the gradient."""
    for index, window in enumerate(windows):
        best, winner = _pixel(outputs, index), _pixel(winners, index)
        best[:], winner[:] = -np.inf, np.argmax(window != _PADDING)
        for slot, place in enumerate(window):
            if place != _PADDING:
                values = _pixel(pixels, place)
                for entry in range(len(values)):
                    value, old, old_winner = values[entry], best[entry], winner[entry]
                    wins = (value > old) | np.isnan(value)
                    best[entry] = value if wins else old
                    winner[entry] = np.float32(slot) if wins else old_winner


@loops.helper
def _backward(windows: Any, upstream: Any, winners: Any, d_pixels: Any) -> None:
    cleared = 0  # Just ahead of the windows, so that each pixel crosses memory once.
    for index, window in enumerate(windows):
        gradient, winner = _pixel(upstream, index), _pixel(winners, index)
        for slot, place in enumerate(window):
            while cleared <= place:
                _pixel(d_pixels, cleared)[:] = 0
                cleared += 1
            if place != _PADDING:
                shares = _pixel(d_pixels, place)
                for entry in range(len(shares)):
                    share = gradient[entry]
                    shares[entry] += share if winner[entry] == np.float32(slot) else np.float32(0)
    for place in range(cleared, d_pixels.shape[0] * d_pixels.shape[1]):
        _pixel(d_pixels, place)[:] = 0


@loops.inlined
def _pixel(pixels: Any, place: int) -> Any:
    return pixels[place // pixels.shape[1], place % pixels.shape[1]].ravel()
