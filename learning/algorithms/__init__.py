"""The algorithms, a file each, with the builders that TFF has for them."""

from ..evaluation import build_fed_eval
from .fed_avg import build_unweighted_fed_avg, build_weighted_fed_avg, fed_avg

__all__ = ["build_fed_eval", "build_unweighted_fed_avg", "build_weighted_fed_avg", "fed_avg"]
