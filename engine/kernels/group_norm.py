"""Group normalisation (Wu and He, 2018) from sums over pixels, in few passes over the images."""

import functools
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from .origins import PixelMajor, pixel_major
from .patching import Call, Patch, are_fixed_images, is_plain


def lean_group_norm(call: Call) -> Iterator[Patch]:
    for layer in call.layers(keras.layers.GroupNormalization):
        if is_plain(layer) and layer.axis == -1 and layer.scale and layer.center:
            yield Patch(layer, "call", functools.partial(_group_norm, layer))


def _group_norm(layer: Any, inputs: Any) -> tf.Tensor:
    if not are_fixed_images(inputs):
        return type(layer).call(layer, inputs)
    _, height, width, channels = inputs.shape
    group_size = channels // layer.groups

    def over_group(sums: tf.Tensor) -> tf.Tensor:
        """For each channel, its group's mean, from each channel's sum over the pixels."""
        totals = tf.reduce_sum(tf.reshape(sums, [-1, group_size]), axis=1, keepdims=True)
        means = tf.tile(totals / (height * width * group_size), [1, group_size])
        return tf.reshape(means, [-1, channels])

    @tf.custom_gradient
    def normalize(x: Any, gamma: Any, beta: Any) -> Any:
        centered = x - over_group(tf.reduce_sum(x, 0))
        inverse = tf.math.rsqrt(over_group(tf.reduce_sum(tf.square(centered), 0)) + layer.epsilon)
        scale = inverse * gamma

        def gradient(dy: Any) -> tuple[tf.Tensor, ...]:
            d_beta, d_gamma = tf.reduce_sum(dy, 0), tf.reduce_sum(dy * centered, 0) * inverse
            slope = over_group(d_gamma * gamma) * tf.square(inverse)
            dx = dy * scale - centered * slope - over_group(d_beta * gamma) * inverse
            return dx, tf.reduce_sum(d_gamma, 0), tf.reduce_sum(d_beta, 0)

        return centered * scale + beta, gradient

    x = tf.reshape(pixel_major(inputs), [height * width, -1, channels])
    y = normalize(x, tf.convert_to_tensor(layer.gamma), tf.convert_to_tensor(layer.beta))
    return PixelMajor(tf.reshape(y, [height, width, -1, channels])).tensor()
