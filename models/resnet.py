"""Pre-activation ResNets with group normalisation, as in TFF's CIFAR-100 task.

They follow He et al., "Identity Mappings in Deep Residual Networks", except that only the stem
downsamples. Published federated results depend on that.
"""

from collections.abc import Sequence
from typing import Any

import keras

from .model_id import ModelId

_WEIGHT_DECAY = 1e-4
_STAGE_WIDTHS = (64, 128, 256, 512)
# Each convolution of a block: its kernel size, and its channels as a multiple of the stage's.
_BASIC = ((3, 1), (3, 1))
_BOTTLENECK = ((1, 1), (3, 1), (1, 4))


class ResnetModel(ModelId):
    """The depths that the image classification task offers."""

    RESNET18 = "resnet18"
    RESNET34 = "resnet34"
    RESNET50 = "resnet50"
    RESNET101 = "resnet101"
    RESNET152 = "resnet152"


_LAYOUTS = {
    ResnetModel.RESNET18: (_BASIC, (2, 2, 2, 2)),
    ResnetModel.RESNET34: (_BASIC, (3, 4, 6, 3)),
    ResnetModel.RESNET50: (_BOTTLENECK, (3, 4, 6, 3)),
    ResnetModel.RESNET101: (_BOTTLENECK, (3, 4, 23, 3)),
    ResnetModel.RESNET152: (_BOTTLENECK, (3, 8, 36, 3)),
}


def create_resnet(
    model_id: str | ResnetModel, input_shape: Sequence[int], num_classes: int
) -> keras.Model:
    """A ResNet from images of `input_shape` (height, width, channels) to class probabilities."""
    model_id = ResnetModel(model_id)
    convolutions, blocks_per_stage = _LAYOUTS[model_id]
    images = keras.Input(shape=tuple(input_shape))
    x = _activate(_convolve(images, _STAGE_WIDTHS[0], 7, strides=2))
    stem = x = keras.layers.MaxPooling2D(3, strides=2, padding="same")(x)
    for width, num_blocks in zip(_STAGE_WIDTHS, blocks_per_stage, strict=True):
        for _ in range(num_blocks):
            x = _block(x, width, convolutions, already_activated=x is stem)
    x = keras.layers.GlobalAveragePooling2D()(_activate(x))
    probabilities = keras.layers.Dense(
        num_classes,
        "softmax",
        kernel_initializer=keras.initializers.RandomNormal(stddev=0.01),
        kernel_regularizer=keras.regularizers.L2(_WEIGHT_DECAY),
        bias_regularizer=keras.regularizers.L2(_WEIGHT_DECAY),
    )(x)
    return keras.Model(images, probabilities, name=model_id.value)


def _block(
    x: Any, width: int, convolutions: Sequence[tuple[int, int]], *, already_activated: bool
) -> Any:
    residual = x
    for size, multiple in convolutions:
        if not (already_activated and residual is x):
            residual = _activate(residual)
        residual = _convolve(residual, width * multiple, size)
    if x.shape[-1] != residual.shape[-1]:
        x = _normalize(_convolve(x, residual.shape[-1], 1))
    # The shortcut goes first: that decides the order of the model's weights.
    return keras.layers.Add()([x, residual])


def _convolve(x: Any, channels: int, size: int, strides: int = 1) -> Any:
    return keras.layers.Conv2D(
        channels,
        size,
        strides=strides,
        padding="same",
        use_bias=False,
        kernel_initializer="he_normal",
        kernel_regularizer=keras.regularizers.L2(_WEIGHT_DECAY),
    )(x)


def _normalize(x: Any) -> Any:
    return keras.layers.GroupNormalization(groups=32, epsilon=1e-3)(x)


def _activate(x: Any) -> Any:
    return keras.layers.Activation("relu")(_normalize(x))
