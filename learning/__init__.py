"""Optimizers, algorithms and aggregators: mathematics, with no devices or threads.

Every `build_*` function of `algorithms` is also available from here.
"""

from ..engine import Batch, ClientPass, PassResult, fold_seed, random_uniform
from . import aggregators, algorithms, optimizers, passes, vectors
from .algorithm import Algorithm, Assignment, Client, ClientOutput, ClientWeighting, Cohort, Server
from .algorithms import build_fed_eval, build_unweighted_fed_avg, build_weighted_fed_avg
from .evaluation import Evaluator
from .process import LearningProcess, build_process
from .rounds import ClientUpdate
from .state import LearningAlgorithmState, LearningProcessOutput

__all__ = [
    "Algorithm",
    "Assignment",
    "Batch",
    "Client",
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
    "Server",
    "aggregators",
    "algorithms",
    "build_fed_eval",
    "build_process",
    "build_unweighted_fed_avg",
    "build_weighted_fed_avg",
    "fold_seed",
    "optimizers",
    "passes",
    "random_uniform",
    "vectors",
]
