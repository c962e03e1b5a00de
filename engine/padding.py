"""Batches of fixed shape, and the proof that a model does not notice the padding."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from ..baselines import densify
from ..models import ModelWeights
from .pure_model import BatchData, PureModel


def check_fixed_shape(input_spec: Any) -> None:
    for spec in tf.nest.flatten(input_spec):
        fixed = isinstance(spec, tf.TensorSpec) and spec.shape[1:].is_fully_defined()
        if not fixed or spec.dtype == tf.string:
            raise ValueError(
                "Accelerators need batches of dense numbers whose shape is fixed apart from the "
                f"number of rows, but the model takes {spec}. Pad them, or run on the CPU."
            )


def pad_rows(data: BatchData, size: int) -> BatchData:
    """Fills the batch up with copies of its last row: unlike zeros, those cannot make a NaN."""
    parts = densify((data.x, data.y, list(data.lookups)))
    count = tf.shape(tf.nest.flatten(data.y)[0])[0]
    rows = tf.range(size)
    padded = tf.nest.map_structure(lambda t: tf.gather(t, tf.minimum(rows, count - 1)), parts)
    return BatchData(*padded, row_weights=tf.cast(rows < count, tf.float32))


def check_padding_is_ignored(model: PureModel, weights: ModelWeights, data: BatchData) -> None:
    """Refuses a model whose results on two rows of `data` change when they are padded."""
    two_rows = BatchData(*tf.nest.map_structure(lambda tensor: tensor[:2], data[:3]))

    def results(batch: BatchData) -> dict[str, Any]:
        outputs = model(weights, batch, tf.zeros([2], tf.int64), training=True)
        return {
            "outputs": tf.nest.map_structure(lambda tensor: tensor[:2], outputs.predictions),
            "loss": outputs.loss,
            "non-trainable weights": outputs.non_trainable,
            **{f"metric {name!r}": totals for name, totals in outputs.metrics.items()},
        }

    plain, padded = results(two_rows), results(pad_rows(two_rows, 7))
    for name in plain:
        for a, b in zip(tf.nest.flatten(plain[name]), tf.nest.flatten(padded[name]), strict=True):
            tolerance = 1e-3 * np.abs(np.nan_to_num(a)).max(initial=0) + 1e-6
            if not np.allclose(a, b, rtol=0, atol=tolerance, equal_nan=True):
                raise ValueError(
                    f"Accelerators pad short batches, and padding changes this model's {name}: "
                    "a layer or a loss mixes the rows of a batch, or a metric ignores "
                    "`sample_weight`. Run it on the CPU."
                )
