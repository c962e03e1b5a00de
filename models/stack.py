"""Layers applied one after another."""

from collections.abc import Sequence
from typing import Any

import keras


def stack(name: str, input_shape: Sequence[int], layers: Sequence[Any]) -> keras.Model:
    """A functional model of `layers`, on float32 rows of `input_shape`."""
    outputs = inputs = keras.Input(shape=tuple(input_shape))
    for layer in layers:
        outputs = layer(outputs)
    return keras.Model(inputs, outputs, name=name)
