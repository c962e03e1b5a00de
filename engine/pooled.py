"""One long dataset as cohorts of pieces, so that every lane takes a share of it."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import tensorflow as tf

from ..baselines import BatchDataset

_BATCHES_A_PIECE = 8
_PIECES_A_COHORT = 64


def as_cohorts(dataset: tf.data.Dataset) -> Iterator[list[Any]]:
    """Lists of stand-in clients that hold exactly the dataset's batches between them."""
    if isinstance(dataset, BatchDataset) and dataset.pipeline.keeps_records_in_place:
        size = _BATCHES_A_PIECE * dataset.pipeline.spec.batch_size
        pieces = map(dataset.pipeline, dataset.records.split(size))
    elif dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise ValueError("The dataset never ends; give `repeat` a count.")
    else:
        pieces = _lists_of(_BATCHES_A_PIECE, dataset)
    return _lists_of(_PIECES_A_COHORT, pieces)


def _lists_of(size: int, items: Iterable[Any]) -> Iterator[list[Any]]:
    remaining = iter(items)
    return iter(lambda: list(itertools.islice(remaining, size)), [])
