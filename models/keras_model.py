"""The wrapper that adds a loss, metrics and `forward_pass` to a plain Keras model."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from ..mesh import layer_repr
from .counters import NumBatchesCounter, NumExamplesCounter
from .variable_model import BatchOutput, ModelWeights, VariableModel


def from_keras_model(
    keras_model: keras.Model,
    loss: keras.losses.Loss | Sequence[keras.losses.Loss],
    input_spec: Any,
    loss_weights: Sequence[float] | None = None,
    metrics: Sequence[Any] | None = None,
) -> KerasModel:
    """Wraps an uncompiled Keras model for federated training.

    Args:
        keras_model: Any Keras model. One that is not built yet is built from `input_spec`.
        loss: A Keras loss, or a list with one for each output.
        input_spec: The type of a batch: `(x, y)`, or a mapping with the keys `x` and `y`.
        loss_weights: What each loss of the list is multiplied by.
        metrics: Keras metrics, or functions that make them. `loss`, `num_examples` and
            `num_batches` are added.
    """
    if not isinstance(keras_model, keras.Model):
        raise TypeError(f"keras_model must be a keras.Model, found {type(keras_model)}.")
    if getattr(keras_model, "compiled", False) or getattr(keras_model, "_is_compiled", False):
        raise ValueError("`keras_model` must not be compiled")
    losses, weights = _checked_losses(keras_model, loss, loss_weights)
    return KerasModel(
        keras_model, losses, weights, _checked_spec(input_spec), _checked_metrics(metrics or [])
    )


class KerasModel(VariableModel):
    """What `from_keras_model` returns."""

    def __init__(
        self,
        keras_model: keras.Model,
        losses: Sequence[keras.losses.Loss],
        loss_weights: Sequence[float],
        input_spec: Any,
        metrics: Sequence[keras.metrics.Metric],
    ) -> None:
        self.keras_model = keras_model
        self.losses = losses
        self.loss_weights = loss_weights
        self._input_spec = input_spec
        self._mean_loss = keras.metrics.Mean(name="loss")
        names = {metric.name for metric in metrics}
        counters = [c for c in (NumExamplesCounter(), NumBatchesCounter()) if c.name not in names]
        self.own_metrics = list(metrics)
        self.metrics = [*metrics, self._mean_loss, *counters]
        if not keras_model.built:
            x_spec, _ = self.split(input_spec)
            keras_model(tf.nest.map_structure(_placeholder, x_spec))

    def __repr__(self) -> str:
        metrics = ", ".join(metric.name for metric in self.metrics)
        losses = ", ".join(type(loss).__name__ for loss in self.losses)
        return f"KerasModel(loss: {losses}; metrics: {metrics}) of {layer_repr(self.keras_model)}"

    @property
    def trainable_variables(self) -> Sequence[Any]:
        return ModelWeights.from_model(self.keras_model).trainable

    @property
    def non_trainable_variables(self) -> Sequence[Any]:
        return ModelWeights.from_model(self.keras_model).non_trainable

    @property
    def local_variables(self) -> Sequence[Any]:
        return [variable for metric in self.metrics for variable in metric.variables]

    @property
    def input_spec(self) -> Any:
        return self._input_spec

    @staticmethod
    def split(batch: Any) -> tuple[Any, Any]:
        """The inputs and the labels of a batch."""
        x, y = (batch["x"], batch["y"]) if isinstance(batch, Mapping) else batch
        return x, y

    def predict_on_batch(self, x: Any, training: bool = True) -> Any:
        return self.keras_model(x, training=training)

    def forward_pass(
        self, batch_input: Any, training: bool = True, *, row_weights: tf.Tensor | None = None
    ) -> BatchOutput:
        """Runs the model and its loss on a batch, and updates the metrics.

        `row_weights` is 0 for rows that only pad the batch to a fixed size, and 1 for the rest.
        """
        x, y = self.split(batch_input)
        # A copy sheds the mask and the cached logits that Keras attaches to outputs. Losses
        # would use both, and TFF's see neither.
        predictions = tf.nest.map_structure(tf.identity, self.predict_on_batch(x, training))
        first = tf.nest.flatten(predictions)[0]
        if row_weights is None:
            count, weighting = tf.shape(first)[0], {}
        else:
            count = tf.cast(tf.reduce_sum(row_weights), tf.int32)
            weighting = {"sample_weight": _per_row(row_weights, first.shape.rank - 1)}
        loss = self._loss(y, predictions, row_weights)
        for metric in self.metrics:
            if metric is self._mean_loss:
                metric.update_state(loss, sample_weight=tf.cast(count, loss.dtype))
            else:
                metric.update_state(y, predictions, **weighting)
        return BatchOutput(sum(self.keras_model.losses, loss), predictions, count)

    def _loss(self, y: Any, predictions: Any, row_weights: tf.Tensor | None) -> tf.Tensor:
        pairs = [(y, predictions)]
        if len(self.losses) > 1:
            pairs = zip(tf.nest.flatten(y), tf.nest.flatten(predictions), strict=True)
        terms = [
            weight * (loss(*pair) if row_weights is None else _unpadded(loss, *pair, row_weights))
            for loss, weight, pair in zip(self.losses, self.loss_weights, pairs, strict=True)
        ]
        return tf.add_n(terms)

    def report_local_unfinalized_metrics(self) -> OrderedDict[str, list[tf.Tensor]]:
        return OrderedDict(
            (metric.name, [tf.identity(variable) for variable in metric.variables])
            for metric in self.metrics
        )

    def metric_finalizers(self) -> OrderedDict[str, Callable[[Sequence[Any]], Any]]:
        return OrderedDict((m.name, functools.partial(_finalize, m)) for m in self.metrics)

    def reset_metrics(self) -> None:
        for metric in self.metrics:
            metric.reset_state()


def _finalize(metric: keras.metrics.Metric, totals: Sequence[Any]) -> Any:
    def load(values: Sequence[Any]) -> None:
        for variable, value in zip(metric.variables, values, strict=True):
            variable.assign(value)

    own_totals = [tf.identity(variable) for variable in metric.variables]
    load(totals)
    result = tf.nest.map_structure(tf.identity, metric.result())
    load(own_totals)
    return result


def _per_row(row_weights: tf.Tensor, rank: int) -> tf.Tensor:
    return tf.reshape(row_weights, [-1] + [1] * (rank - 1))


def _unpadded(loss: keras.losses.Loss, y: Any, predictions: Any, rows: tf.Tensor) -> tf.Tensor:
    """The loss that the batch would have without its padding rows."""
    values = loss.call(tf.cast(y, predictions.dtype), predictions)
    values *= _per_row(tf.cast(rows, values.dtype), values.shape.rank)
    if loss.reduction == "sum":
        return tf.reduce_sum(values)
    real_share = tf.cast(tf.reduce_mean(rows), values.dtype)
    return tf.math.divide_no_nan(tf.reduce_mean(values), real_share)


def _placeholder(spec: tf.TensorSpec) -> Any:
    return keras.Input(shape=tuple(spec.shape[1:]), dtype=spec.dtype.name)


def _checked_losses(
    keras_model: keras.Model, loss: Any, loss_weights: Sequence[float] | None
) -> tuple[list[keras.losses.Loss], list[float]]:
    is_list = isinstance(loss, list | tuple)
    losses = list(loss) if is_list else [loss]
    for each in losses:
        if not isinstance(each, keras.losses.Loss):
            raise TypeError(f"loss must be a keras.losses.Loss or a list of them, found {each!r}.")
    if not is_list and loss_weights is not None:
        raise ValueError("`loss_weights` cannot be used if `loss` is not a list.")
    outputs = getattr(keras_model, "outputs", None)
    if is_list and outputs and len(outputs) != len(losses):
        raise ValueError(
            f"A list of losses needs one for each output: the model has {len(outputs)} outputs, "
            f"found {len(losses)} losses."
        )
    weights = [1.0] * len(losses) if loss_weights is None else [float(w) for w in loss_weights]
    if len(weights) != len(losses):
        raise ValueError(f"Found {len(weights)} loss_weights for {len(losses)} losses.")
    return losses, weights


def _checked_spec(input_spec: Any) -> Any:
    if not isinstance(input_spec, Mapping | Sequence):
        raise TypeError(f"input_spec must be a pair or a mapping, found {input_spec!r}.")
    if len(input_spec) != 2 or (isinstance(input_spec, Mapping) and set(input_spec) != {"x", "y"}):
        raise ValueError(
            "input_spec must have exactly two parts, (x, y) or a mapping with the keys 'x' and "
            f"'y', found {input_spec!r}."
        )
    for spec in tf.nest.flatten(input_spec):
        if not isinstance(spec, tf.TypeSpec):
            raise TypeError(f"input_spec must hold tf.TensorSpec values, found {spec!r}.")
    return input_spec


def _checked_metrics(metrics: Sequence[Any]) -> list[keras.metrics.Metric]:
    if not isinstance(metrics, list | tuple):
        raise TypeError(f"metrics must be a list, found {metrics!r}.")
    made = [isinstance(metric, keras.metrics.Metric) for metric in metrics]
    if not all(made):
        if any(made) or not all(callable(metric) for metric in metrics):
            raise TypeError("metrics must be all Keras metrics, or all functions that make one.")
        return _checked_metrics([make() for make in metrics])
    names = ["loss", *(metric.name for metric in metrics)]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"Two metrics are named {name!r}; give each its own `name`.")
    return list(metrics)
