"""Handwritten characters, for classifying or for reconstructing."""

from typing import Any

import tensorflow as tf

from ..baselines import ClientSpec, Pipeline
from ..models.emnist import IMAGE_SHAPE, NUM_PIXELS
from .checks import Field

AUTOENCODER_FIELDS = {"pixels": Field("float", IMAGE_SHAPE)}
FIELDS = {**AUTOENCODER_FIELDS, "label": Field("integer")}
MAX_CLIENT_DATASET_SIZE = 418


def create_preprocess_fn(
    preprocess_spec: ClientSpec,
    emnist_task: str = "character_recognition",
    num_parallel_calls: int | None = tf.data.AUTOTUNE,
    debug_seed: int | None = None,
) -> Pipeline:
    """Batches of `(x, y)` from `pixels` (28x28, with 1.0 as the background) and `label`.

    For `character_recognition`, `x` is the pixels as `[batch, 28, 28, 1]` and `y` the label. For
    `autoencoder`, both are `1 - pixels` as `[batch, 784]`. `debug_seed` fixes the shuffle.
    """
    if emnist_task not in _CONVERSIONS:
        raise ValueError(
            'emnist_task must be one of "character_recognition" or "autoencoder". '
            f"Found {emnist_task!r}."
        )
    encode, finish = _CONVERSIONS[emnist_task]
    return Pipeline(
        preprocess_spec,
        MAX_CLIENT_DATASET_SIZE,
        encode,
        finish,
        debug_seed=debug_seed,
        num_parallel_calls=num_parallel_calls,
    )


def _shaped(pixels: Any, *shape: int) -> tf.Tensor:
    return tf.reshape(tf.cast(pixels, tf.float32), [-1, *shape])


_CONVERSIONS = {
    "character_recognition": (
        lambda records: (records["pixels"], records["label"]),
        lambda rows, seed: (_shaped(rows[0], *IMAGE_SHAPE, 1), rows[1]),
    ),
    "autoencoder": (
        lambda records: records["pixels"],
        lambda pixels, seed: (1 - _shaped(pixels, NUM_PIXELS),) * 2,
    ),
}
