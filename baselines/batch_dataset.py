"""What a `Pipeline` returns: real `tf.data` datasets, from which the engine takes arrays."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from ..datasets import ClientDataset, RecordDataset, read_once, take_rows

if TYPE_CHECKING:
    from .pipeline import Pipeline

_ALL_RECORDS = 2**62


class BatchDataset(ClientDataset):
    """Any dataset of records and the pipeline that batches them, kept apart for the engine."""

    def __init__(self, records: Any, pipeline: Pipeline) -> None:
        self.records = records
        self.pipeline = pipeline
        self.encoder = pipeline.encoder(records.element_spec)
        build = functools.partial(pipeline.stream, records)
        super().__init__(getattr(records, "client_id", None), self.encoder.batch_spec, build)

    def estimate_rows(self, *, may_read: bool) -> float:
        """The rows a round will process, or 1 if the records do not know their number."""
        return self.pipeline.num_records_used(max(1, int(self.records.cardinality())))

    def rows_and_order(self, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
        """The encoded rows, and the positions in them that make up the batches, end to end."""
        columns, order = self._records_and_order(rng)
        if self.pipeline.rows_per_record is not None:
            counts = self.encoder.rows_per_record(columns)
            order = _ranges(np.cumsum(counts)[order] - counts[order], counts[order])
        return self.encoder.rows(columns), order

    def _records_and_order(self, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
        used = self.pipeline.schedule(self.records, int(rng.integers(1, 2**31 - 1)))
        columns = next(read_once(used.batch(_ALL_RECORDS)), None)
        if columns is None:
            columns = tf.nest.map_structure(
                lambda spec: tf.zeros([0, *spec.shape], spec.dtype), self.records.element_spec
            )
        return columns, np.arange(len(tf.nest.flatten(columns)[0]))


class ArrayBatchDataset(BatchDataset):
    """Over a `RecordDataset`, which gives its arrays without `tf.data`."""

    records: RecordDataset

    def estimate_rows(self, *, may_read: bool) -> float:
        """Text has to be read to know how many rows it makes."""
        used = self.pipeline.num_records_used(self.records.count)
        if used and may_read and self.pipeline.rows_per_record is not None:
            return used * float(np.mean(self.encoder.rows_per_record(self.records.read())))
        return used

    def _records_and_order(self, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
        columns = self.records.read()
        order = self.pipeline.order(self.records.count, rng)
        if len(order) < self.records.count:
            used, order = np.unique(order, return_inverse=True)
            columns = take_rows(columns, used)
        return columns, order


def _ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`range(start, start + length)` for each pair, end to end."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
