"""Compares a step of the engine, kernels and all, with stock Keras run eagerly."""

import keras
import numpy as np
import tensorflow as tf

from fedsuite.engine import Batch, PureModel, Traced
from fedsuite.engine.pure_model import BatchData
from fedsuite.models import ModelWeights, from_keras_model


class Comparison:
    """A model with random weights, traced once for batches like `like` of any number of rows."""

    def __init__(self, keras_model, like, loss=None, metrics=(), any_length=False):
        def spec(array):
            free = 2 if any_length else 1
            return tf.TensorSpec([None] * free + list(array.shape[free:]), array.dtype)

        specs = tf.nest.map_structure(spec, like)
        loss = loss or keras.losses.MeanSquaredError()
        self.model = from_keras_model(keras_model, loss, specs, metrics=list(metrics))
        rng = np.random.default_rng(0)
        for weight in keras_model.trainable_weights:  # Zero biases and unit scales hide mistakes.
            spread = 0.3 if weight.ndim == 1 else 0.3 * np.std(weight.numpy())
            weight.assign_add(rng.normal(0, spread, weight.shape).astype(weight.dtype))
        pure = PureModel(self.model)

        def step(weights, batch):
            batch = Batch(BatchData(*batch), tf.constant(0), tf.constant([1, 2], tf.int64), pure)
            gradient = batch.gradient(weights)
            (outputs,) = batch.uses
            return gradient.loss, outputs.predictions, outputs.metrics, gradient.values

        self.step = Traced(step, pure.weight_specs, specs)

    @property
    def op_types(self):
        """Of the operations that the loss, the metrics and the gradient depend on."""
        loss, _, metrics, gradients = tf.nest.pack_sequence_as(
            self.step.output_specs, self.step.concrete.outputs
        )
        return op_types_behind((loss, metrics, gradients))

    def ours(self, batch):
        variables = ModelWeights.from_model(self.model)
        return self.step(ModelWeights(*([v.numpy() for v in each] for each in variables)), batch)

    def stock(self, batch):
        model = self.model
        model.reset_metrics()
        with tf.GradientTape() as tape:
            output = model.forward_pass(tf.nest.map_structure(tf.constant, batch))
        gradients = tape.gradient(
            output.loss, [v.value for v in model.trainable_variables], unconnected_gradients="zero"
        )
        gradients = [tf.convert_to_tensor(each) for each in gradients]
        return output.loss, output.predictions, model.report_local_unfinalized_metrics(), gradients

    def check(self, batch, tolerance=1e-5):
        """Loss, predictions, metrics and gradients agree, each relative to its largest entry."""
        pairs = zip(*map(tf.nest.flatten, (self.ours(batch), self.stock(batch))), strict=True)
        for ours, stock in pairs:
            ours, stock = np.asarray(ours, float), np.asarray(stock, float)
            assert ours.shape == stock.shape
            bound = tolerance * np.abs(stock).max(initial=0) + 1e-7
            np.testing.assert_allclose(ours, stock, rtol=0, atol=bound, equal_nan=False)


def op_types_behind(tensors):
    seen, waiting = set(), [tensor.op for tensor in tf.nest.flatten(tensors)]
    while waiting:
        if (op := waiting.pop()) not in seen:
            seen.add(op)
            waiting.extend(tensor.op for tensor in op.inputs)
    return {op.type for op in seen}


def chain(input_shape, *layers, dtype="float32"):
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input(input_shape, dtype=dtype), *layers])


def regression(keras_model, rows, seed=0):
    """A batch of normal inputs and targets."""
    rng = np.random.default_rng(seed)
    shapes = keras_model.input_shape, keras_model.output_shape
    return tuple(rng.normal(size=(rows, *shape[1:])).astype(np.float32) for shape in shapes)


def token_rows(rng, rows, length, vocabulary):
    """Ids with zeros at the end, at the start, in holes and throughout a row."""
    tokens = rng.integers(1, vocabulary, (rows, length))
    tokens[np.arange(length) >= rng.integers(0, length + 1, (rows, 1))] = 0
    tokens[rng.random((rows, length)) < 0.2] = 0
    return tokens
