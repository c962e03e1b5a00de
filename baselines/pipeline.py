"""Shuffle, repeat, take, convert and batch, for every kind of data.

A kind of data supplies only its conversion. That one conversion serves both readers: `tf.data`,
for whoever iterates a dataset, and the engine, which indexes a client's arrays.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ..datasets import RecordDataset
from .batch_dataset import ArrayBatchDataset, BatchDataset
from .client_spec import ClientSpec
from .traced import Traced, as_specified

_RECORDS_PER_ENCODING = 256


@dataclasses.dataclass(frozen=True, eq=False)
class Pipeline:
    """A function from a dataset of raw records to a dataset of `(x, y)` batches.

    Its functions are traced: they branch with `tf.cond`, not `if`.

    Attributes:
        spec: Epochs, batch size and limit.
        default_shuffle_buffer_size: Used where `spec` gives none.
        encode: Many records to their rows: a nest of dense or ragged tensors. It holds what is
            worth doing once for all epochs, such as tokenising, and draws nothing at random.
        finish: A batch of rows and a stateless seed to `(x, y)`. A `tf.SparseTensor` in the
            result (repeated indices add up) is dense to `tf.data` and stays sparse in the engine.
        rows_per_record: Many records to how many rows `encode` makes of each, if not one.
        debug_seed: Fixes the order to that of `tf.data`'s shuffle with this seed.
        num_parallel_calls: For `tf.data`'s `map`.
    """

    spec: ClientSpec
    default_shuffle_buffer_size: int
    encode: Callable[[Any], Any]
    finish: Callable[[Any, tf.Tensor], Any] = lambda rows, seed: rows
    rows_per_record: Callable[[Any], tf.Tensor] | None = None
    debug_seed: int | None = None
    num_parallel_calls: int | None = tf.data.AUTOTUNE
    _encoders: dict[str, _Encoder] = dataclasses.field(default_factory=dict, init=False, repr=False)

    def __call__(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        if isinstance(dataset, RecordDataset):
            return ArrayBatchDataset(dataset, self)
        if tf.executing_eagerly() and all(map(_stacks, tf.nest.flatten(dataset.element_spec))):
            return BatchDataset(dataset, self)
        return self.stream(dataset)

    @property
    def shuffle_buffer_size(self) -> int:
        return self.spec.shuffle_buffer_size or self.default_shuffle_buffer_size

    @property
    def keeps_records_in_place(self) -> bool:
        """Whether row `i` of the batches is always made from record `i`, for every record."""
        spec = self.spec
        in_order = (spec.num_epochs, spec.max_elements, self.shuffle_buffer_size) == (1, None, 1)
        return in_order and self.rows_per_record is None

    def stream(self, records: tf.data.Dataset) -> tf.data.Dataset:
        """The pipeline as `tf.data` operations."""
        parallel = {"num_parallel_calls": self.num_parallel_calls, "deterministic": True}
        records = self.schedule(records)
        if self.rows_per_record is None:
            rows = records.batch(self.spec.batch_size).map(_for_map(self.encode), **parallel)
        else:
            rows = records.batch(_RECORDS_PER_ENCODING).map(_for_map(self.encode), **parallel)
            rows = rows.unbatch().batch(self.spec.batch_size)
        seeds = tf.data.Dataset.random(self.debug_seed, rerandomize_each_iteration=True).batch(2)
        finish = _for_map(lambda pair: densify(self.finish(pair[0], tf.ensure_shape(pair[1], [2]))))
        return tf.data.Dataset.zip((rows, seeds)).map(finish, **parallel)

    def schedule(self, records: tf.data.Dataset, seed: int | None = None) -> tf.data.Dataset:
        """The records that a client uses, in their order."""
        if self.shuffle_buffer_size > 1:
            seed = seed if self.debug_seed is None else self.debug_seed
            records = records.shuffle(self.shuffle_buffer_size, seed=seed)
        records = records.repeat(self.spec.num_epochs)
        return records if self.spec.max_elements is None else records.take(self.spec.max_elements)

    def num_records_used(self, count: int) -> int:
        total = count * self.spec.num_epochs
        return min(total, self.spec.max_elements or total)

    def order(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """The positions of the records a client of `count` uses, as `stream` would visit them."""
        used = self.num_records_used(count)
        if used == 0:
            return np.zeros(0, np.int64)
        if self.debug_seed is not None:
            return next(iter(self.schedule(tf.data.Dataset.range(count)).batch(used))).numpy()
        epochs = [_shuffled(count, self.shuffle_buffer_size, rng) for _ in range(-(-used // count))]
        return np.concatenate(epochs)[:used]

    def encoder(self, record_spec: Any) -> _Encoder:
        key = repr(record_spec)
        if key not in self._encoders:
            self._encoders[key] = _Encoder(self, record_spec)
        return self._encoders[key]


class _Encoder:
    """A pipeline's conversion, traced once for one type of record."""

    def __init__(self, pipeline: Pipeline, record_spec: Any) -> None:
        columns = tf.nest.map_structure(
            lambda spec: tf.TensorSpec([None, *spec.shape], spec.dtype), record_spec
        )
        computes = []

        def encode(records: Any) -> Any:
            rows, given = pipeline.encode(records), set(map(id, tf.nest.flatten(records)))
            computes.extend(id(part) not in given for part in tf.nest.flatten(rows))
            return rows

        def pick(records: Any) -> Any:
            return as_specified(self.row_spec, pipeline.encode(records))

        traced = Traced(encode, columns)
        # Merely picking columns needs no graph, whose call costs as much as a small model's step.
        self.rows = traced if any(computes) else pick
        counter = pipeline.rows_per_record
        self._count: Any = counter and Traced(counter, columns)
        self.row_spec, seed = traced.output_specs, tf.TensorSpec([2], tf.int64)
        self.batch_spec = Traced(
            lambda rows, seed: densify(pipeline.finish(rows, seed)), self.row_spec, seed
        ).output_specs

    def rows_per_record(self, columns: Any) -> np.ndarray:
        return self._count(columns).numpy()


def densify(batch: Any) -> Any:
    """Replaces each `tf.SparseTensor` by a dense one, adding up repeated indices."""

    def dense(value: Any) -> tf.Tensor:
        if not isinstance(value, tf.SparseTensor):
            return value
        scattered = tf.scatter_nd(value.indices, value.values, value.dense_shape)
        return tf.ensure_shape(scattered, value.shape)

    return tf.nest.map_structure(dense, batch)


def _stacks(spec: tf.TypeSpec) -> bool:
    return isinstance(spec, tf.TensorSpec) and spec.shape.is_fully_defined()


def _for_map(function: Callable[[Any], Any]) -> Callable[..., Any]:
    """Traced as the engine traces it: on a whole tuple, and without AutoGraph."""
    return tf.autograph.experimental.do_not_convert(
        lambda *parts: function(parts[0] if len(parts) == 1 else parts)
    )


def _shuffled(count: int, buffer_size: int, rng: np.random.Generator) -> np.ndarray:
    """`range(count)` after a shuffle buffer: each output is drawn from the next `buffer_size`."""
    if buffer_size == 1:
        return np.arange(count)
    if count <= buffer_size:
        return rng.permutation(count)
    buffer = list(range(buffer_size))
    drawn = []
    slots = rng.integers(len(buffer), size=count - len(buffer)).tolist()
    for incoming, slot in enumerate(slots, start=len(buffer)):
        drawn.append(buffer[slot])
        buffer[slot] = incoming
    return np.concatenate([np.array(drawn, np.int64), rng.permutation(buffer)])
