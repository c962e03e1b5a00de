"""Clipping and zeroing of updates whose norm is too large (Sun et al., 2019)."""

import math
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .. import vectors
from .aggregator import Aggregator, Contribution, Decoded, Encoded, Received
from .chain import wrap
from .checks import only_none, positive
from .mean import MeanFactory, UnweightedMeanFactory
from .quantile import PrivateQuantileEstimationProcess

Bound = float | PrivateQuantileEstimationProcess

ZEROING_BOUND = PrivateQuantileEstimationProcess(10.0, 0.98, math.log(10), 2.0, 1.0)
CLIPPING_BOUND = PrivateQuantileEstimationProcess(1.0, 0.8, 0.2)


def clipping_factory(
    clipping_norm: Bound, inner_agg_factory: Aggregator, clipped_count_sum_factory: None = None
) -> Aggregator:
    """`value * min(1, bound / norm)`, for the Euclidean norm over all tensors."""
    only_none(clipped_count_sum_factory=clipped_count_sum_factory)
    return _bounded("clipping", "clipped", clipping_norm, inner_agg_factory, 2.0, tf.divide)


def zeroing_factory(
    zeroing_norm: Bound,
    inner_agg_factory: Aggregator,
    norm_order: float = math.inf,
    zeroed_count_sum_factory: None = None,
) -> Aggregator:
    """Zeros in place of a value whose norm is above the bound. The client keeps its weight."""
    only_none(zeroed_count_sum_factory=zeroed_count_sum_factory)
    if norm_order not in (1, 2, math.inf):
        raise ValueError(f"`norm_order` must be 1.0, 2.0 or inf, found {norm_order}.")
    return _bounded(
        "zeroing", "zeroed", zeroing_norm, inner_agg_factory, norm_order, lambda bound, norm: 0.0
    )


def robust_aggregator(
    *, zeroing: bool = True, clipping: bool = True, weighted: bool = True
) -> Aggregator:
    """Zeroes updates far above the 98th percentile, clips to the 80th, and takes the mean."""
    aggregator = MeanFactory() if weighted else UnweightedMeanFactory()
    if clipping:
        aggregator = clipping_factory(CLIPPING_BOUND, aggregator)
    return zeroing_factory(ZEROING_BOUND, aggregator) if zeroing else aggregator


def _bounded(
    name: str,
    done: str,
    bound: Bound,
    inner: Aggregator,
    order: float,
    factor: Callable[[tf.Tensor, tf.Tensor], Any],
) -> Aggregator:
    """Multiplies a value above the bound by `factor(bound, norm)`."""
    if not isinstance(bound, PrivateQuantileEstimationProcess):
        positive(**{f"{name}_norm": bound})
        bound = PrivateQuantileEstimationProcess.fixed(bound)
    process = bound

    def encode(estimate: tf.Tensor, contribution: Contribution) -> Encoded:
        limit, norm = process.report(estimate), vectors.norm(contribution.value, order)
        value = vectors.scale(contribution.value, tf.where(norm > limit, factor(limit, norm), 1.0))
        return Encoded(value, tf.cast(tf.stack([norm > limit, norm <= estimate, True]), tf.float32))

    def decode(estimate: tf.Tensor, received: Received, inner_metrics: Any) -> Decoded:
        above, below, count = tf.unstack(received.extras)
        metrics = OrderedDict({name: inner_metrics, f"{name}_norm": process.report(estimate)})
        metrics[f"{done}_count"] = tf.cast(above, tf.int32)
        state = process.moved(estimate, below / count) if process.adapts else estimate
        return Decoded(received.value, state, metrics)

    return wrap(
        inner,
        encode,
        decode,
        init=lambda specs: process.initialize(),
        keeps_zero_rows=True,
        keeps_privacy=not process.adapts,
    )
