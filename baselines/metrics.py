"""The tasks' own metrics: totals that add up over batches and clients.

Each takes a `sample_weight` with one value a row (`[B]` or `[B, 1]`) or one a label.
"""

from collections.abc import Iterable
from typing import Any

import keras
import tensorflow as tf

from ..models import Counter


class NumTokensCounter(Counter):
    """Counts the targets that are not among `masked_tokens`."""

    def __init__(
        self,
        masked_tokens: Iterable[int] | None = None,
        name: str = "num_tokens",
        dtype: Any = "int64",
    ) -> None:
        super().__init__(name, dtype)
        self.masked_tokens = _token_ids(masked_tokens)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        self.add(_total(_unmasked(y_true, self.masked_tokens), sample_weight, "float32"))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "masked_tokens": self.masked_tokens}


class _Ratio(keras.metrics.Metric):
    """The share of counted labels that are hits, pooled over batches; 0 if none is counted."""

    def __init__(self, name: str, dtype: Any = None) -> None:
        super().__init__(name=name, dtype=dtype)
        self.total = self.add_weight(name="total", shape=(), initializer="zeros")
        self.count = self.add_weight(name="count", shape=(), initializer="zeros")

    def add(self, hits: tf.Tensor, counted: tf.Tensor, sample_weight: Any) -> None:
        self.total.assign_add(_total(hits, sample_weight, self.dtype))
        self.count.assign_add(_total(counted, sample_weight, self.dtype))

    def result(self) -> tf.Tensor:
        return tf.math.divide_no_nan(tf.identity(self.total), tf.identity(self.count))


class MaskedCategoricalAccuracy(_Ratio):
    """Accuracy over the targets not among `masked_tokens`. A masked class can still be guessed."""

    def __init__(
        self, masked_tokens: Iterable[int] | None = None, name: str = "accuracy", dtype: Any = None
    ) -> None:
        super().__init__(name, dtype)
        self.masked_tokens = _token_ids(masked_tokens)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        self.add_guesses(y_true, tf.argmax(y_pred, -1, tf.int32), sample_weight)

    def add_guesses(self, y_true: Any, guesses: tf.Tensor, sample_weight: Any) -> None:
        targets = tf.cast(y_true, tf.int32)
        counted = _unmasked(targets, self.masked_tokens)
        # Not `==`, which compares identities in the graphs that TFF builds.
        hits = tf.equal(tf.reshape(guesses, tf.shape(targets)), targets)
        self.add(counted & hits, counted, sample_weight)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "masked_tokens": self.masked_tokens}


class Precision(_Ratio):
    """The share of the labels scored above 0.5 that are non-zero."""

    def __init__(self, name: str = "precision", dtype: Any = None) -> None:
        super().__init__(name, dtype)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        predicted = tf.greater(y_pred, 0.5)
        self.add(predicted & tf.not_equal(y_true, 0), predicted, sample_weight)


class RecallAtK(_Ratio):
    """The share of non-zero labels among their row's `k` best scores; ties go to lower indices."""

    def __init__(self, k: int, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(name or f"recall_at_{k}", dtype)
        self.k = k

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        positives = tf.not_equal(y_true, 0)
        if sample_weight is not None:
            positives = _weighted(positives, sample_weight, self.dtype)
        best = tf.math.top_k(y_pred, min(self.k, positives.shape[-1] or self.k)).indices
        self.add(tf.gather(positives, best, batch_dims=1), positives, None)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "k": self.k}


def _token_ids(tokens: Iterable[int] | None) -> tuple[int, ...]:
    return () if tokens is None else tuple(int(token) for token in tokens)


def _unmasked(targets: Any, masked_tokens: Iterable[int]) -> tf.Tensor:
    masked = tf.constant(list(masked_tokens), tf.int32)
    return tf.reduce_all(tf.not_equal(tf.cast(targets, tf.int32)[..., None], masked), axis=-1)


def _weighted(flags: tf.Tensor, sample_weight: Any, dtype: Any) -> tf.Tensor:
    """`flags` as a matrix with a row for each example, times their weights."""
    by_row = [tf.shape(flags)[0], -1]
    values = tf.cast(flags, dtype)
    if values.shape.rank != 2:
        values = tf.reshape(values, by_row)
    weighted = values * tf.reshape(tf.cast(sample_weight, dtype), by_row)
    return tf.ensure_shape(weighted, values.shape)


def _total(flags: tf.Tensor, sample_weight: Any, dtype: Any) -> tf.Tensor:
    if sample_weight is None:
        return tf.reduce_sum(tf.cast(flags, dtype))
    return tf.reduce_sum(_weighted(flags, sample_weight, dtype))
