"""Defaults and checks that the builders share."""

import math
import numbers

import numpy as np
import tensorflow as tf

from ...engine import specs_of
from ..aggregators import Aggregator, Contribution, MeanFactory, UnweightedMeanFactory
from ..algorithm import ClientWeighting


def weighted(aggregator: Aggregator | None) -> Aggregator:
    if aggregator is not None and not checked_aggregator(aggregator).weighted:
        raise TypeError(
            "This aggregator ignores the clients' weights: use the unweighted form of the "
            "algorithm, such as `build_unweighted_fed_avg`."
        )
    return aggregator or MeanFactory()


def unweighted(aggregator: Aggregator | None) -> Aggregator:
    if aggregator is not None and checked_aggregator(aggregator).weighted:
        raise TypeError(
            "This aggregator weights the clients: use the weighted form of the algorithm, such as "
            "`build_weighted_fed_avg`, or build it on `UnweightedMeanFactory()`."
        )
    return aggregator or UnweightedMeanFactory()


def checked_aggregator(aggregator: object) -> Aggregator:
    if not isinstance(aggregator, Aggregator):
        raise TypeError(f"Expected an aggregator such as `MeanFactory()`, found {aggregator!r}.")
    return aggregator


def not_private(aggregator: Aggregator, algorithm: str, reason: str) -> Aggregator:
    if checked_aggregator(aggregator).private:
        raise ValueError(
            f"{algorithm} cannot be used with a private aggregator: {reason}. Use FedAvg, FedProx "
            "or FedSGD."
        )
    return aggregator


def heeds_weights(aggregator: Aggregator) -> bool:
    """Tries two weights, since `as_weighted_aggregator` passes for weighted and ignores them."""
    value, seed = [tf.ones(4)], tf.zeros([2], tf.int64)
    state, memory = aggregator.init(specs_of(value)), aggregator.init_memory(specs_of(value))
    light, heavy = (
        tf.nest.flatten(aggregator.encode(state, Contribution(value, weight, memory, seed, seed)))
        for weight in (tf.constant(1.0), tf.constant(2.0))
    )
    return aggregator.weighted and not all(map(np.array_equal, light, heavy))


def mean_like(aggregator: Aggregator) -> Aggregator:
    """A plain mean that weights the clients if `aggregator` does."""
    return MeanFactory() if aggregator.weighted else UnweightedMeanFactory()


def nonnegative(name: str, value: float) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= value < math.inf:
        raise ValueError(f"{name} must be a nonnegative float, found {value}")
    return float(value)


def positive_integer(name: str, value: int) -> int:
    if not isinstance(value, numbers.Integral) or value < 1:
        raise ValueError(f"{name} must be a positive integer, found {value}")
    return int(value)


def weighting_or(
    weighting: ClientWeighting | None, default: ClientWeighting = ClientWeighting.NUM_EXAMPLES
) -> ClientWeighting:
    return default if weighting is None else ClientWeighting(weighting)
