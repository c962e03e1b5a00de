"""`tff.learning`."""

import enum

from .. import learning as _learning
from .. import models as _models
from .namespace import pick as _pick
from .namespace import refuse as __getattr__  # noqa: F401

ClientWeighting = _learning.ClientWeighting
LoopImplementation = enum.Enum("LoopImplementation", "DATASET_ITERATOR DATASET_REDUCE")
dp_aggregator = _learning.dp_aggregator
robust_aggregator = _learning.robust_aggregator

algorithms = _pick(
    _learning.algorithms,
    "build_fed_eval build_fed_sgd build_mime_lite_with_optimizer_schedule "
    "build_unweighted_fed_avg build_unweighted_fed_prox build_unweighted_mime_lite "
    "build_weighted_fed_avg build_weighted_fed_avg_with_optimizer_schedule "
    "build_weighted_fed_prox build_weighted_mime_lite",
)
optimizers = _pick(
    _learning.optimizers,
    "Optimizer build_adagrad build_adam build_adamw build_rmsprop build_sgdm build_yogi "
    "schedule_learning_rate",
)
models = _pick(_models, "BatchOutput ModelWeights VariableModel from_keras_model")
metrics = _pick(_models, "NumBatchesCounter NumExamplesCounter")
templates = _pick(_learning, "LearningAlgorithmState LearningProcess LearningProcessOutput")
