"""`tff.aggregators`."""

from ..learning.aggregators import MeanFactory, UnweightedMeanFactory

__all__ = ["MeanFactory", "UnweightedMeanFactory"]
