"""Optimizers, algorithms and aggregators: mathematics, with no devices or threads.

Everything in `algorithms` is also available from here.
"""

from ..engine import Batch, ClientPass, PassResult, fold_seed, random_uniform
from . import aggregators, algorithms, conditions, optimizers, passes, privacy, vectors
from .aggregators import dp_aggregator, robust_aggregator
from .algorithm import (
    Algorithm,
    Assignment,
    Client,
    ClientOutput,
    ClientWeighting,
    Cohort,
    Personalization,
    Server,
)
from .algorithms import *  # noqa: F403
from .client_memory import ClientMemory
from .evaluation import Evaluator
from .personalization import PersonalizedMetrics
from .process import LearningProcess, build_process
from .rounds import ClientUpdate
from .state import LearningAlgorithmState, LearningProcessOutput

__all__ = [
    "Algorithm",
    "Assignment",
    "Batch",
    "Client",
    "ClientMemory",
    "ClientOutput",
    "ClientPass",
    "ClientUpdate",
    "ClientWeighting",
    "Cohort",
    "Evaluator",
    "LearningAlgorithmState",
    "LearningProcess",
    "LearningProcessOutput",
    "PassResult",
    "Personalization",
    "PersonalizedMetrics",
    "Server",
    "aggregators",
    "algorithms",
    "build_process",
    "conditions",
    "dp_aggregator",
    "fold_seed",
    "optimizers",
    "passes",
    "privacy",
    "random_uniform",
    "robust_aggregator",
    "vectors",
]
__all__ += algorithms.__all__
