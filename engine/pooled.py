"""One long dataset as cohorts of pieces for the lanes to share, and a cohort as one dataset."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..baselines import ArrayBatchDataset
from ..datasets import RecordDataset, check_ends
from .program import Job
from .seeds import numpy_generator

_BATCHES_A_PIECE = 8
_PIECES_A_COHORT = 64


def as_cohorts(dataset: tf.data.Dataset) -> Iterator[list[Any]]:
    """Lists of stand-in clients that hold exactly the dataset's batches between them."""
    if isinstance(dataset, ArrayBatchDataset) and dataset.pipeline.keeps_records_in_place:
        size = _BATCHES_A_PIECE * dataset.pipeline.spec.batch_size
        pieces = map(dataset.pipeline, dataset.records.split(size))
    else:
        check_ends(dataset)
        pieces = _lists_of(_BATCHES_A_PIECE, dataset)
    return _lists_of(_PIECES_A_COHORT, pieces)


def pool(jobs: Sequence[Job]) -> Any:
    """All that the jobs would read, shuffled together.

    Rows are mixed if one pipeline of ours made all the datasets; otherwise whole batches are.
    """
    jobs = sorted(jobs, key=lambda job: job.name)
    ours = [job.data for job in jobs if isinstance(job.data, ArrayBatchDataset)]
    if len(ours) == len(jobs) and len({data.encoder for data in ours}) == 1:
        return _Pooled(jobs)
    batches = []
    for job in jobs:
        if isinstance(job.data, tf.data.Dataset):
            check_ends(job.data)
        batches += _share_of(list(job.data), job)
    return [batches[index] for index in numpy_generator(jobs[0].seed).permutation(len(batches))]


class _Pooled(ArrayBatchDataset):
    def __init__(self, jobs: Sequence[Job]) -> None:
        first = jobs[0].data
        parts = [part for job in jobs for part in job.data.records.parts]
        super().__init__(RecordDataset(None, first.records.element_spec, parts), first.pipeline)
        self._jobs = jobs

    def estimate_rows(self, *, may_read: bool) -> float:
        return sum(job.data.estimate_rows(may_read=False) for job in self._jobs)

    def rows_and_order(self, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
        blocks, orders, count = [], [], 0
        for job in self._jobs:
            rows, order = job.data.rows_and_order(rng)
            blocks.append(rows)
            orders.append(count + _share_of(order, job))
            count += tf.nest.flatten(rows)[0].shape[0]
        rows = tf.nest.map_structure(lambda *columns: tf.concat(columns, 0), *blocks)
        return rows, rng.permutation(np.concatenate(orders))


def _share_of(items: Any, job: Job) -> Any:
    return items[: max(1, round(len(items) * job.work_share))]


def _lists_of(size: int, items: Iterable[Any]) -> Iterator[list[Any]]:
    remaining = iter(items)
    return iter(lambda: list(itertools.islice(remaining, size)), [])
