"""The EMNIST classifiers and autoencoder of Reddi et al., "Adaptive Federated Optimization"."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import keras

from .model_id import ModelId
from .stack import stack

IMAGE_SHAPE = (28, 28)
NUM_PIXELS = 784


class CharacterRecognitionModel(ModelId):
    """The classifiers that the character recognition task offers."""

    CNN_DROPOUT = "cnn_dropout"
    CNN = "cnn"
    TWO_LAYER_DNN = "2nn"


def create_character_recognition_model(
    model_id: str | CharacterRecognitionModel, num_classes: int, debug_seed: int | None = None
) -> keras.Model:
    """A classifier from 28x28x1 images to class probabilities.

    With a `debug_seed`, the k-th kernel (from 1) is drawn with the seed `debug_seed + k`.
    """
    model_id = CharacterRecognitionModel(model_id)
    seeds = itertools.repeat(None) if debug_seed is None else itertools.count(debug_seed + 1)

    def weighted(layer: Any, *args: Any, activation: str = "relu", **kwargs: Any) -> Any:
        initializer = keras.initializers.GlorotUniform(seed=next(seeds))
        return layer(*args, activation=activation, kernel_initializer=initializer, **kwargs)

    body = _BODIES[model_id](weighted)
    head = weighted(keras.layers.Dense, num_classes, activation="softmax")
    return stack(f"emnist_{model_id.value}", (*IMAGE_SHAPE, 1), [*body, head])


_BODIES: dict[CharacterRecognitionModel, Callable[[Callable[..., Any]], Sequence[Any]]] = {
    CharacterRecognitionModel.CNN_DROPOUT: lambda weighted: [
        weighted(keras.layers.Conv2D, 32, 3),
        weighted(keras.layers.Conv2D, 64, 3),
        keras.layers.MaxPooling2D(2),
        keras.layers.Dropout(0.25),
        keras.layers.Flatten(),
        weighted(keras.layers.Dense, 128),
        keras.layers.Dropout(0.5),
    ],
    CharacterRecognitionModel.CNN: lambda weighted: [
        weighted(keras.layers.Conv2D, 32, 5, padding="same"),
        keras.layers.MaxPooling2D(2),
        weighted(keras.layers.Conv2D, 64, 5, padding="same"),
        keras.layers.MaxPooling2D(2),
        keras.layers.Flatten(),
        weighted(keras.layers.Dense, 512),
    ],
    CharacterRecognitionModel.TWO_LAYER_DNN: lambda weighted: [
        keras.layers.Flatten(),
        weighted(keras.layers.Dense, 200),
        weighted(keras.layers.Dense, 200),
    ],
}


def create_autoencoder_model() -> keras.Model:
    """A dense autoencoder of flattened images, with a linear code of 30 units."""
    encoder = [keras.layers.Dense(units, "sigmoid") for units in (1000, 500, 250)]
    code = keras.layers.Dense(30)
    decoder = [keras.layers.Dense(units, "sigmoid") for units in (250, 500, 1000, NUM_PIXELS)]
    return stack("emnist_autoencoder", (NUM_PIXELS,), [*encoder, code, *decoder])
