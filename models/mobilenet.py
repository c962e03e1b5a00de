"""MobileNetV2 (Sandler et al., 2018) with group normalisation, as in TFF's Landmarks task."""

from collections.abc import Sequence
from typing import Any

import keras

# Each stage: its expansion, channels, number of blocks, and the stride of its first block.
_STAGES = (
    *((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2)),
    *((6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)),
)


def create_mobilenet_v2(input_shape: Sequence[int], num_classes: int) -> keras.Model:
    """From images of `input_shape` (height, width, channels) to class probabilities."""
    images = keras.Input(shape=tuple(input_shape))
    x = _activate(_convolve(images, 32, 3, strides=2))
    for expansion, channels, num_blocks, stride in _STAGES:
        for block in range(num_blocks):
            x = _block(x, expansion, channels, 1 if block else stride)
    x = keras.layers.GlobalAveragePooling2D()(_activate(_convolve(x, 1280)))
    return keras.Model(images, keras.layers.Dense(num_classes, "softmax")(x), name="mobilenet_v2")


def _block(x: Any, expansion: int, channels: int, stride: int) -> Any:
    wide = x if expansion == 1 else _activate(_convolve(x, expansion * x.shape[-1]))
    wide = keras.layers.DepthwiseConv2D(3, stride, padding="same", use_bias=False)(wide)
    narrow = _normalize(_convolve(_activate(wide), channels))
    return keras.layers.Add()([x, narrow]) if narrow.shape == x.shape else narrow


def _convolve(x: Any, channels: int, size: int = 1, strides: int = 1) -> Any:
    return keras.layers.Conv2D(channels, size, strides, padding="same", use_bias=False)(x)


def _normalize(x: Any) -> Any:
    return keras.layers.GroupNormalization(groups=8, epsilon=1e-3)(x)


def _activate(x: Any) -> Any:
    return keras.layers.ReLU(6.0)(_normalize(x))
