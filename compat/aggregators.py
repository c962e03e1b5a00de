"""`tff.aggregators`."""

from ..learning.aggregators import (
    DifferentiallyPrivateFactory,
    MeanFactory,
    PrivateQuantileEstimationProcess,
    UnweightedMeanFactory,
    as_weighted_aggregator,
    clipping_factory,
    zeroing_factory,
)

__all__ = [
    "DifferentiallyPrivateFactory",
    "MeanFactory",
    "PrivateQuantileEstimationProcess",
    "UnweightedMeanFactory",
    "as_weighted_aggregator",
    "clipping_factory",
    "zeroing_factory",
]
