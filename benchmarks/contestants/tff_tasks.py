"""TFF's factories that take one's own data, gathered from the modules that `tff` does not export.

Its public ones would download the official data, or use a 60-word vocabulary.
"""

import importlib
from typing import Any

_MODULES = (
    "cifar100.image_classification_tasks",
    "emnist.autoencoder_tasks",
    "emnist.char_recognition_tasks",
    "shakespeare.char_prediction_tasks",
    "stackoverflow.tag_prediction_tasks",
    "stackoverflow.word_prediction_tasks",
)


def __getattr__(name: str) -> Any:
    for path in _MODULES:
        module = importlib.import_module(f"tensorflow_federated.python.simulation.baselines.{path}")
        if name.endswith("_datasets") and hasattr(module, name):
            return getattr(module, name)
    raise AttributeError(name)
