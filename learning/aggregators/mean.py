"""Weighted and plain means."""

import dataclasses
from collections import OrderedDict
from typing import Any

import tensorflow as tf

from .. import vectors
from .aggregator import Aggregator, Contribution, Decoded, Encoded, Received
from .checks import checked, only_none


def MeanFactory(
    value_sum_factory: None = None, weight_sum_factory: None = None, no_nan_division: bool = False
) -> Aggregator:
    """`sum(weight * value) / sum(weight)`; with `no_nan_division`, zero when there is no weight."""
    only_none(value_sum_factory=value_sum_factory, weight_sum_factory=weight_sum_factory)

    def encode(state: Any, contribution: Contribution) -> Encoded:
        return Encoded(vectors.scale(contribution.value, contribution.weight), contribution.weight)

    def decode(state: Any, received: Received) -> Decoded:
        weight = received.extras
        if no_nan_division:
            weight = tf.where(weight == 0, 1.0, weight)
        metrics = OrderedDict(mean_value=(), mean_weight=())
        return Decoded(vectors.divide(received.value, weight), metrics=metrics)

    return Aggregator(encode, decode, keeps_zero_rows=True)


def UnweightedMeanFactory(
    value_sum_factory: None = None, count_sum_factory: None = None
) -> Aggregator:
    """`sum(value) / number of clients`."""
    only_none(value_sum_factory=value_sum_factory, count_sum_factory=count_sum_factory)

    def encode(state: Any, contribution: Contribution) -> Encoded:
        return Encoded(contribution.value, tf.constant(1.0))

    def decode(state: Any, received: Received) -> Decoded:
        metrics = OrderedDict(mean_value=(), mean_count=())
        return Decoded(vectors.divide(received.value, received.extras), metrics=metrics)

    return Aggregator(encode, decode, weighted=False, keeps_zero_rows=True)


def as_weighted_aggregator(unweighted_aggregator: Aggregator) -> Aggregator:
    """The same aggregator, accepted by weighted algorithms. It still ignores the weights."""
    return dataclasses.replace(checked(unweighted_aggregator), weighted=True)


def or_mean(inner: Aggregator | None) -> Aggregator:
    return MeanFactory() if inner is None else checked(inner)
