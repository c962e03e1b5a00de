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
from .namespace import refuse as __getattr__  # noqa: F401

__all__ = [
    "DifferentiallyPrivateFactory",
    "MeanFactory",
    "PrivateQuantileEstimationProcess",
    "UnweightedMeanFactory",
    "as_weighted_aggregator",
    "clipping_factory",
    "zeroing_factory",
]
