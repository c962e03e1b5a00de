"""`Conv2D` as matrix products, for the shapes where that beats TensorFlow's own."""

import functools
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from . import winograd
from .origins import PixelMajor, pixel_major
from .patching import Call, Patch, are_fixed_images, has_stock_activation, is_plain
from .windows import window_places

_FEW_CHANNELS = 4
_MOST_WINDOW_ENTRIES = 2**17  # Of one image: the windows are copied out whole.


def convolution_by_products(call: Call) -> Iterator[Patch]:
    for layer in call.layers(keras.layers.Conv2D):
        if (
            is_plain(layer)
            and has_stock_activation(layer)
            and (layer.data_format, layer.groups) == ("channels_last", 1)
            and layer.dilation_rate == (1, 1)
        ):
            yield Patch(layer, "call", functools.partial(_convolve, layer))


def _convolve(layer: Any, inputs: Any) -> tf.Tensor:
    if not are_fixed_images(inputs):
        return type(layer).call(layer, inputs)
    kernel: Any = tf.convert_to_tensor(layer.kernel)
    *window, channels, filters = kernel.shape
    output_size = layer.compute_output_shape(tuple(inputs.shape))[1:3]

    def finished(pixels: tf.Tensor) -> tf.Tensor:
        biased = tf.nn.bias_add(pixels, layer.bias) if layer.use_bias else pixels
        return PixelMajor(layer.activation(biased)).tensor()

    if layer.kernel_size == layer.strides == (1, 1):
        rows = tf.reshape(pixel_major(inputs), [-1, channels])
        outputs = tf.matmul(rows, tf.reshape(kernel, [channels, filters]))
        return finished(tf.reshape(outputs, [*output_size, -1, filters]))
    if layer.strides == (1, 1) and (tile := winograd.best_tile(kernel.shape, output_size)):
        pixels = pixel_major(inputs)
        return finished(winograd.convolve(pixels, kernel, tile, output_size, layer.use_bias))
    entries = np.prod([*window, channels, *output_size])
    if channels <= _FEW_CHANNELS and entries <= _MOST_WINDOW_ENTRIES:
        return PixelMajor(layer.activation(_by_windows(layer, inputs, output_size))).tensor()
    return type(layer).call(layer, inputs)


def _by_windows(layer: Any, images: Any, output_size: Any) -> tf.Tensor:
    """One product over copied-out windows. The bias is one more weight, on an input of 1."""
    _, height, width, channels = images.shape
    count = height * width * channels
    zero, one = count, count + 1
    places = np.arange(count, dtype=np.int32).reshape(height, width, channels)
    windows = window_places(places, layer.kernel_size, layer.strides, output_size, zero)
    weights = tf.reshape(layer.kernel, [-1, layer.filters])
    if layer.use_bias:
        windows = np.vstack([windows, np.full_like(windows[:1], one)])
        weights = tf.concat([weights, tf.reshape(layer.bias, [1, -1])], axis=0)
    values = tf.transpose(tf.reshape(images, [-1, count]))
    values = tf.concat([values, tf.zeros_like(values[:1]), tf.ones_like(values[:1])], axis=0)
    columns = tf.reshape(tf.gather(values, windows), [len(windows), -1])
    outputs = tf.matmul(columns, weights, transpose_a=True)
    return tf.reshape(outputs, [*output_size, -1, layer.filters])
