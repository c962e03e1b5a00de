"""Metrics that count."""

from typing import Any

import keras
import tensorflow as tf


class Counter(keras.metrics.Metric):
    """An int64 total. Subclasses say what a batch adds to it."""

    def __init__(self, name: str, dtype: Any = "int64") -> None:
        super().__init__(name=name, dtype=dtype)
        self.total = self.add_weight(name="total", shape=(), initializer="zeros", dtype=dtype)

    def add(self, amount: Any) -> None:
        self.total.assign_add(tf.cast(amount, self.total.dtype))

    def result(self) -> tf.Tensor:
        return tf.identity(self.total)


class NumExamplesCounter(Counter):
    """Counts rows, leaving out those whose `sample_weight` is zero."""

    def __init__(self, name: str = "num_examples", dtype: Any = "int64") -> None:
        super().__init__(name, dtype)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        if sample_weight is None:
            self.add(tf.shape(tf.nest.flatten(y_pred)[0])[0])
        else:
            self.add(tf.math.count_nonzero(sample_weight))


class NumBatchesCounter(Counter):
    """Counts batches, leaving out one whose `sample_weight` is all zeros."""

    def __init__(self, name: str = "num_batches", dtype: Any = "int64") -> None:
        super().__init__(name, dtype)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        self.add(1 if sample_weight is None else tf.math.count_nonzero(sample_weight) > 0)
