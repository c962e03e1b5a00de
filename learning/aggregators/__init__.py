"""Ways to combine the clients' messages. They chain by wrapping an inner aggregator.

`aggregator` says what one is. `wrap` and `stacking` make new ones from a few lines.
"""

from .aggregator import Aggregator, Contribution, Decoded, Encoded, Received
from .bounds import clipping_factory, robust_aggregator, zeroing_factory
from .chain import wrap
from .krum import krum, multi_krum
from .mean import MeanFactory, UnweightedMeanFactory, as_weighted_aggregator
from .medians import coordinate_median, geometric_median, trimmed_mean
from .private import DifferentiallyPrivateFactory, dp_aggregator
from .quantile import PrivateQuantileEstimationProcess
from .quantization import stochastic_quantization
from .secure_sum import simulated_secure_sum
from .sparsification import top_k
from .stacked import Updates, stacking

__all__ = [
    "Aggregator",
    "Contribution",
    "Decoded",
    "DifferentiallyPrivateFactory",
    "Encoded",
    "MeanFactory",
    "PrivateQuantileEstimationProcess",
    "Received",
    "UnweightedMeanFactory",
    "Updates",
    "as_weighted_aggregator",
    "clipping_factory",
    "coordinate_median",
    "dp_aggregator",
    "geometric_median",
    "krum",
    "multi_krum",
    "robust_aggregator",
    "simulated_secure_sum",
    "stacking",
    "stochastic_quantization",
    "top_k",
    "trimmed_mean",
    "wrap",
    "zeroing_factory",
]
