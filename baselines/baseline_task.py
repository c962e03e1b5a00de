"""A task: federated data, and the model that trains on it."""

import dataclasses
import random
from collections.abc import Callable

from ..models import VariableModel
from .task_datasets import BaselineTaskDatasets


@dataclasses.dataclass(frozen=True, eq=False)
class BaselineTask:
    """Data and a model that are known to fit each other.

    Attributes:
        datasets: The raw splits and their preprocessing.
        model_fn: Makes a fresh model, with new weights, on each call.
    """

    datasets: BaselineTaskDatasets
    model_fn: Callable[[], VariableModel]

    def __post_init__(self) -> None:
        if not isinstance(self.datasets, BaselineTaskDatasets):
            raise TypeError(
                f"datasets must be a BaselineTaskDatasets, found {type(self.datasets)}."
            )
        if not callable(self.model_fn):
            raise TypeError(f"model_fn must be callable, found {type(self.model_fn)}.")
        model = self.model_fn()
        if not isinstance(model, VariableModel):
            raise TypeError(
                f"model_fn must return a VariableModel, found {type(model)}. "
                "Wrap a Keras model with `from_keras_model`."
            )
        if model.input_spec != self.datasets.element_type_structure:
            raise ValueError(
                f"The model takes batches of {model.input_spec}, but the preprocessed training "
                f"data has {self.datasets.element_type_structure}."
            )

    def __repr__(self) -> str:
        lines = ["BaselineTask"]
        self.datasets.summary(lines.append)
        outer = random.getstate()  # Printing a task must not change later unseeded draws.
        lines.append(repr(self.model_fn()))
        random.setstate(outer)
        return "\n".join(lines)
