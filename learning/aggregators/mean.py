"""Weighted and plain means."""

from collections import OrderedDict
from typing import Any

import tensorflow as tf

from .. import vectors
from .aggregator import Aggregator, Contribution, Decoded, Encoded, Received


def MeanFactory(no_nan_division: bool = False) -> Aggregator:
    """`sum(weight * value) / sum(weight)`; with `no_nan_division`, zero when there is no weight."""

    def encode(state: Any, contribution: Contribution) -> Encoded:
        return Encoded(vectors.scale(contribution.value, contribution.weight), contribution.weight)

    def decode(state: Any, received: Received) -> Decoded:
        weight = received.extras
        if no_nan_division:
            weight = tf.where(weight == 0, 1.0, weight)
        metrics = OrderedDict(mean_value=(), mean_weight=())
        return Decoded(vectors.divide(received.value, weight), metrics=metrics)

    return Aggregator(encode, decode, keeps_zero_rows=True)


def UnweightedMeanFactory() -> Aggregator:
    """`sum(value) / number of clients`."""

    def encode(state: Any, contribution: Contribution) -> Encoded:
        return Encoded(contribution.value, tf.constant(1.0))

    def decode(state: Any, received: Received) -> Decoded:
        metrics = OrderedDict(mean_value=(), mean_count=())
        return Decoded(vectors.divide(received.value, received.extras), metrics=metrics)

    return Aggregator(encode, decode, weighted=False, keeps_zero_rows=True)
