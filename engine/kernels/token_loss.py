"""Cross-entropy and accuracy that read each distinct row of a sequence model's logits once."""

import functools
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ...baselines import MaskedCategoricalAccuracy
from .. import loops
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
    rows, peaks, count = entries[..., 0], tf.reduce_max(logits, axis=1), tf.shape(logits)[0]
    (totals,) = loops.run(_sum_exponentials, [logits, peaks], [count])
    gaps = tf.gather(peaks, rows) - tf.gather_nd(logits, entries)

    def gradient(upstream: Any) -> tuple[tf.Tensor, None]:
        listed, upstream = tf.reshape(entries, [-1, 2]), tf.reshape(upstream, [-1])
        scales = tf.math.unsorted_segment_sum(upstream, listed[:, 0], count) / totals
        inputs = [logits, peaks, scales, listed, upstream]
        return loops.run(_gradient, inputs, [count, logits.shape[1]])[0], None

    return gaps + tf.gather(tf.math.log(totals), rows), gradient


@loops.helper
def _sum_exponentials(logits: Any, peaks: Any, totals: Any) -> None:
    for row in range(len(logits)):
        totals[row] = _sum_of(logits[row], peaks[row])


@loops.summing
def _sum_of(logits: Any, peak: Any) -> Any:
    total = np.float32(0)
    for column in range(len(logits)):
        total += loops.exp(logits[column] - peak)
    return total


@loops.helper
def _gradient(logits: Any, peaks: Any, scales: Any, entries: Any, upstream: Any, out: Any) -> None:
    for row in range(len(logits)):
        peak, scale = peaks[row], scales[row]
        for column in range(logits.shape[1]):
            out[row, column] = scale * loops.exp(logits[row, column] - peak)
    for index in range(len(entries)):
        out[entries[index, 0], entries[index, 1]] -= upstream[index]


def _count_hits(metric: Any, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
    if not (repeats := repeats_in(y_pred)):
        return type(metric).update_state(metric, y_true, y_pred, sample_weight)
    logits = repeats.rows
    (best,) = loops.run(_find_peaks, [logits, tf.reduce_max(logits, axis=1)], [tf.shape(logits)[0]])
    guesses = tf.gather(tf.cast(best, tf.int32), repeats.chosen)
    return metric.add_guesses(y_true, guesses, sample_weight)


@loops.helper
def _find_peaks(logits: Any, peaks: Any, columns: Any) -> None:
    """`argmax`, which can stop at the peak: the likeliest tokens have the lowest ids."""
    for row in range(len(logits)):
        column = 0
        while column < logits.shape[1] - 1 and logits[row, column] < peaks[row]:
            column += 1
        columns[row] = column
