"""Plain Keras models, and the wrapper that adds a loss, metrics and `forward_pass`."""

from .counters import Counter, NumBatchesCounter, NumExamplesCounter
from .emnist import (
    CharacterRecognitionModel,
    create_autoencoder_model,
    create_character_recognition_model,
)
from .keras_model import KerasModel, from_keras_model
from .logistic import create_logistic_regression_model
from .mobilenet import create_mobilenet_v2
from .recurrent import create_character_model, create_word_model
from .resnet import ResnetModel, create_resnet
from .tabular import TabularModel, create_tabular_model
from .variable_model import BatchOutput, ModelWeights, VariableModel

__all__ = [
    "BatchOutput",
    "CharacterRecognitionModel",
    "Counter",
    "KerasModel",
    "ModelWeights",
    "NumBatchesCounter",
    "NumExamplesCounter",
    "ResnetModel",
    "TabularModel",
    "VariableModel",
    "create_autoencoder_model",
    "create_character_model",
    "create_character_recognition_model",
    "create_logistic_regression_model",
    "create_mobilenet_v2",
    "create_resnet",
    "create_tabular_model",
    "create_word_model",
    "from_keras_model",
]
