"""Convolution as one matrix product of patches, for clients that are vectorized.

Each client has its own filters, and `vectorized_map` would convolve them one after another. A
matrix product it turns into one batched product.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from .patching import Call, Patch


def compiled_convolution(call: Call) -> Iterator[Patch]:
    for layer in call.layers(keras.layers.Conv2D):
        plain = layer.groups == 1 and tuple(layer.dilation_rate) == (1, 1)
        if call.vectorized and plain and layer.data_format == "channels_last":
            yield Patch(layer, "convolution_op", functools.partial(_convolve, layer))


def _convolve(layer: Any, inputs: Any, kernel: Any) -> tf.Tensor:
    kernel = tf.convert_to_tensor(kernel)
    paddings, windows = [], []
    for size, width, stride in zip(
        inputs.shape[1:3], layer.kernel_size, layer.strides, strict=True
    ):
        count = -(-(size if layer.padding == "same" else size - width + 1) // stride)
        span = (count - 1) * stride + 1
        missing = max(0, span + width - 1 - size)
        paddings.append([missing // 2, missing - missing // 2])
        windows.append([slice(start, start + span, stride) for start in range(width)])
    padded = tf.pad(inputs, [[0, 0], *paddings, [0, 0]])
    patches = tf.concat([padded[:, rows, cols] for rows, cols in itertools.product(*windows)], 3)
    depth = patches.shape[3]
    product = tf.matmul(tf.reshape(patches, [-1, depth]), tf.reshape(kernel, [depth, -1]))
    return tf.reshape(product, [-1, *patches.shape[1:3], layer.filters])
