"""Layers that treat all pixels alike keep the layout that convolutions leave images in."""

import functools
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from .origins import PixelMajor, is_pixel_major, pixel_major
from .patching import Call, Patch, has_stock_activation


def stay_pixel_major(call: Call) -> Iterator[Patch]:
    activations = filter(has_stock_activation, call.layers(keras.layers.Activation))
    for layer in (*activations, *call.layers(keras.layers.ReLU), *call.layers(keras.layers.Add)):
        yield Patch(layer, "call", functools.partial(_pointwise, layer))


def _pointwise(layer: Any, inputs: Any) -> tf.Tensor:
    if not all(map(is_pixel_major, tf.nest.flatten(inputs))):
        return type(layer).call(layer, inputs)
    return PixelMajor(type(layer).call(layer, tf.nest.map_structure(pixel_major, inputs))).tensor()
