"""What training needs of a model, and a model's weights as a value."""

from __future__ import annotations

import abc
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf


class BatchOutput(NamedTuple):
    """The loss to differentiate (regularisation included), the outputs and the row count."""

    loss: tf.Tensor
    predictions: Any
    num_examples: tf.Tensor


class VariableModel(abc.ABC):
    """A model with its loss, its metrics and the type of its batches. See `from_keras_model`."""

    @property
    @abc.abstractmethod
    def trainable_variables(self) -> Sequence[Any]: ...

    @property
    @abc.abstractmethod
    def non_trainable_variables(self) -> Sequence[Any]: ...

    @property
    @abc.abstractmethod
    def local_variables(self) -> Sequence[Any]:
        """The metrics' running totals."""

    @property
    @abc.abstractmethod
    def input_spec(self) -> Any: ...

    @abc.abstractmethod
    def forward_pass(self, batch_input: Any, training: bool = True) -> BatchOutput:
        """Runs the model and its loss on a batch, and updates the metrics."""

    @abc.abstractmethod
    def predict_on_batch(self, x: Any, training: bool = True) -> Any:
        """The model's output; the metrics stay as they are."""

    @abc.abstractmethod
    def report_local_unfinalized_metrics(self) -> OrderedDict[str, list[tf.Tensor]]:
        """Each metric's totals, which can be summed over clients."""

    @abc.abstractmethod
    def metric_finalizers(self) -> OrderedDict[str, Callable[[Sequence[Any]], Any]]:
        """For each metric, the function from its totals to its value."""

    @abc.abstractmethod
    def reset_metrics(self) -> None: ...


class ModelWeights(NamedTuple):
    """A model's weights, as two lists in the model's order."""

    trainable: Sequence[Any]
    non_trainable: Sequence[Any]

    @classmethod
    def from_model(cls, model: Any) -> ModelWeights:
        """The variables of a `VariableModel` or of a bare Keras model."""
        if isinstance(model, VariableModel):
            return cls(list(model.trainable_variables), list(model.non_trainable_variables))
        # Not `non_trainable_variables`: in Keras 3 those include dropout's random state.
        return cls(list(model.trainable_weights), list(model.non_trainable_weights))

    def assign_weights_to(self, model: Any) -> None:
        """Copies these weights into a `VariableModel` or a bare Keras model."""
        variables = ModelWeights.from_model(model)
        self.check_fits(variables)
        for targets, values in zip(variables, self, strict=True):
            for variable, value in zip(targets, values, strict=True):
                variable.assign(value)

    def convert_variables_to_arrays(self) -> ModelWeights:
        return ModelWeights(*([np.array(value) for value in values] for values in self))

    def check_fits(self, expected: ModelWeights) -> None:
        """Raises a `ValueError` that names the first difference in number or shape."""
        for kind, ours, theirs in zip(self._fields, self, expected, strict=True):
            if len(ours) != len(theirs):
                raise ValueError(f"The model has {len(theirs)} {kind} weights, found {len(ours)}.")
            for index, (value, target) in enumerate(zip(ours, theirs, strict=True)):
                found, wanted = tuple(np.shape(value)), tuple(target.shape)
                if found != wanted:
                    raise ValueError(
                        f"The model's {kind} weight {index} has shape {wanted}, found {found}."
                    )
