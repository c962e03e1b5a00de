"""Runs an aggregator on the rows of a matrix, without a model or the engine."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from fedsuite.engine import derive_seed, specs_of
from fedsuite.learning.aggregators import Contribution, Received


class Round(NamedTuple):
    value: np.ndarray
    metrics: Any
    state: Any
    memories: list


def message(row):
    """A row as a column, a scalar and a vector, so that nothing can rely on one tensor."""
    row, half = np.asarray(row, np.float32), len(row) // 2
    return [tf.constant(part) for part in (row[:half, None], row[half], row[half + 1 :])]


def specs(size):
    return specs_of(message(np.zeros(size)))


def aggregate(aggregator, rows, weights=None, *, after=None, has_data=None, seed=0, **received):
    """One round, which goes on from the `Round` given as `after`."""
    types, shared_seed = specs(len(rows[0])), tf.constant(derive_seed(seed))
    state = after.state if after else aggregator.init(types)
    sent = []
    for number, row in enumerate(rows):
        contribution = Contribution(
            message(row),
            tf.constant(1.0 if weights is None else float(weights[number])),
            after.memories[number] if after else aggregator.init_memory(types),
            tf.constant(derive_seed(seed, number)),
            shared_seed,
            tf.constant(1.0 if has_data is None else float(has_data[number])),
        )
        sent.append(aggregator.encode(state, contribution))
    reduce = tf.stack if aggregator.stacks else tf.add_n
    value, extras = tf.nest.map_structure(lambda *each: reduce(each), *(s[:2] for s in sent))
    result = aggregator.decode(state, Received(value, extras, types, shared_seed, **received))
    assert specs_of(list(result.value)) == types
    flat = np.concatenate([np.ravel(part) for part in result.value]).astype(np.float64)
    metrics = tf.nest.map_structure(lambda tensor: tensor.numpy(), result.metrics)
    return Round(flat, metrics, result.state, [each.memory for each in sent])


def random_rows(count, size=11, seed=0):
    """Rows of very different norms."""
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(count, size)) * rng.lognormal(size=(count, 1))).astype(np.float32)
