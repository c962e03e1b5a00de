"""L2 penalties whose gradient takes one pass over a weight instead of three."""

import functools
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from .patching import Call, Patch


def weight_decay(call: Call) -> Iterator[Patch]:
    model = call.model.keras_model
    yield Patch(model, "_get_regularization_losses", functools.partial(_penalties, model))


def _penalties(model: Any) -> list[tf.Tensor]:
    return [
        _penalty(weight.regularizer, tf.convert_to_tensor(weight))
        for weight in model.trainable_weights
        if weight.regularizer is not None
    ]


def _penalty(regularizer: Any, weight: tf.Tensor) -> tf.Tensor:
    if type(regularizer) is keras.regularizers.L2:
        return 2 * regularizer.l2 * tf.nn.l2_loss(weight)
    return regularizer(weight)
