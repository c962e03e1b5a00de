"""Rows of features, with a class or a number each."""

from typing import Any

import tensorflow as tf

from ..baselines import ClientSpec, Pipeline
from .checks import Field

FIELDS = {"x": Field("number", (None,)), "y": Field("number")}
DEFAULT_SHUFFLE_BUFFER_SIZE = 1_000_000  # tables are often sorted, so whole clients are shuffled


def create_preprocess_fn(
    preprocess_spec: ClientSpec,
    regression: bool = False,
    num_parallel_calls: int | None = tf.data.AUTOTUNE,
) -> Pipeline:
    """Batches of float32 `x`, with `y` as classes `[batch]` or float32 numbers `[batch, 1]`."""

    def encode(records: Any) -> tuple[tf.Tensor, tf.Tensor]:
        y = tf.cast(records["y"], tf.float32)[:, None] if regression else records["y"]
        return tf.cast(records["x"], tf.float32), y

    return Pipeline(
        preprocess_spec, DEFAULT_SHUFFLE_BUFFER_SIZE, encode, num_parallel_calls=num_parallel_calls
    )
