"""Ways to combine the clients' messages."""

from .aggregator import Aggregator, Contribution, Decoded, Encoded, Received
from .mean import MeanFactory, UnweightedMeanFactory

__all__ = [
    "Aggregator",
    "Contribution",
    "Decoded",
    "Encoded",
    "MeanFactory",
    "Received",
    "UnweightedMeanFactory",
]
