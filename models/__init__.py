"""Plain Keras models, and the wrapper that adds a loss, metrics and `forward_pass`."""

from .counters import Counter, NumBatchesCounter, NumExamplesCounter
from .keras_model import KerasModel, from_keras_model
from .variable_model import BatchOutput, ModelWeights, VariableModel

__all__ = [
    "BatchOutput",
    "Counter",
    "KerasModel",
    "ModelWeights",
    "NumBatchesCounter",
    "NumExamplesCounter",
    "VariableModel",
    "from_keras_model",
]
