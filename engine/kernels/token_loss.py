"""Cross-entropy and accuracy that read each distinct row of a sequence model's logits once."""

import functools
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from ...baselines import MaskedCategoricalAccuracy
from .origins import repeats_in
from .patching import Call, Patch

_PLAIN_LOSS = {"from_logits": True, "ignore_class": None, "axis": -1, "label_smoothing": 0}


def token_loss(call: Call) -> Iterator[Patch]:
    for loss in call.model.losses:
        if type(loss) is keras.losses.SparseCategoricalCrossentropy and all(
            loss._fn_kwargs.get(option, value) == value for option, value in _PLAIN_LOSS.items()
        ):
            yield Patch(loss, "call", functools.partial(_losses, loss))
    for metric in call.model.metrics:
        if type(metric) is MaskedCategoricalAccuracy:
            yield Patch(metric, "update_state", functools.partial(_count_hits, metric))


def _losses(loss: Any, y_true: Any, y_pred: Any) -> tf.Tensor:
    repeats = repeats_in(y_pred)
    if not repeats or not repeats.chosen.shape.is_compatible_with(y_true.shape):
        return type(loss).call(loss, y_true, y_pred)
    labels, num_classes = tf.cast(y_true, tf.int32), y_pred.shape[-1]
    in_range = tf.raw_ops.Assert(
        condition=tf.reduce_all((labels >= 0) & (labels < num_classes)),
        data=[f"a label is outside the valid range of [0, {num_classes})"],
    )
    with tf.control_dependencies([in_range]):
        entries = tf.stack([repeats.chosen, labels], axis=-1)
    return _cross_entropy(repeats.rows, entries)


@tf.custom_gradient
def _cross_entropy(logits: Any, entries: Any) -> Any:
    """`-log softmax(logits)[row, label]` for each `(row, label)` of `entries`."""
    rows = entries[..., 0]
    probabilities = tf.nn.softmax(logits)
    # The likeliest class gives the normaliser: its probability cannot underflow.
    gaps = tf.gather(tf.reduce_max(logits, axis=1), rows) - tf.gather_nd(logits, entries)
    losses = gaps - tf.gather(tf.math.log(tf.reduce_max(probabilities, axis=1)), rows)

    def gradient(upstream: Any) -> tuple[tf.Tensor, None]:
        weights = tf.math.unsorted_segment_sum(upstream, rows, tf.shape(logits)[0])
        return tf.tensor_scatter_nd_sub(probabilities * weights[:, None], entries, upstream), None

    return losses, gradient


def _count_hits(metric: Any, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
    if not (repeats := repeats_in(y_pred)):
        return type(metric).update_state(metric, y_true, y_pred, sample_weight)
    guesses = tf.gather(tf.argmax(repeats.rows, -1, tf.int32), repeats.chosen)
    return metric.add_guesses(y_true, guesses, sample_weight)
