"""`tff.learning`."""

from .. import learning as _learning
from .. import models as _models
from .namespace import pick as _pick

ClientWeighting = _learning.ClientWeighting

algorithms = _pick(
    _learning.algorithms, "build_fed_eval build_unweighted_fed_avg build_weighted_fed_avg"
)
optimizers = _pick(
    _learning.optimizers,
    "Optimizer build_adagrad build_adam build_adamw build_rmsprop build_sgdm build_yogi "
    "schedule_learning_rate",
)
models = _pick(_models, "BatchOutput ModelWeights VariableModel from_keras_model")
metrics = _pick(_models, "NumBatchesCounter NumExamplesCounter")
templates = _pick(_learning, "LearningAlgorithmState LearningProcess LearningProcessOutput")
