"""Where a compiled loop cannot serve, Keras's own layer does."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras.layers import LSTM, Conv2D, Dense, MaxPooling2D, Reshape, TimeDistributed

from fedsuite.engine import Batch, PureModel, Traced, loops
from fedsuite.engine.pure_model import BatchData
from fedsuite.models import ModelWeights
from support.kernels import Comparison, chain, op_types_behind, regression

LOOP = "FedsuiteLoop"


def pooled_lstm():
    return chain((4, 4, 2), Conv2D(3, 1), MaxPooling2D(), Reshape((4, 3)), LSTM(3, unroll=True))


def gradient_of(pure, weights, batch):
    seed = tf.constant([1, 2], tf.int64)
    return Batch(BatchData(*batch), tf.constant(0), seed, pure).gradient(weights).values


def test_a_gradient_can_be_differentiated_again():
    keras_model = pooled_lstm()
    batch = regression(keras_model, 3)
    model = Comparison(keras_model, batch).model
    pure = PureModel(model)

    def curvature(weights, gradient):
        with tf.GradientTape() as tape:
            tape.watch(weights)
            size = sum(tf.nn.l2_loss(each) for each in gradient())
        return tape.gradient(size, weights)

    def ours(weights, batch):
        return curvature(weights.trainable, lambda: gradient_of(pure, weights, batch))

    def stock_gradient():
        with tf.GradientTape() as tape:
            loss = model.forward_pass(tf.nest.map_structure(tf.constant, batch)).loss
        return tape.gradient(loss, variables)

    variables = [each.value for each in model.trainable_variables]
    arguments = ModelWeights([each.numpy() for each in variables], []), batch
    found = Traced(ours, *arguments)(*arguments)
    for each, expected in zip(found, curvature(variables, stock_gradient), strict=True):
        np.testing.assert_allclose(each, expected, atol=1e-5 * np.abs(expected).max())


class WithSlope(keras.layers.Layer):
    """Its model's output, plus the size of that output's gradient."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def call(self, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = self.model(x)
        return y + tf.nn.l2_loss(tape.gradient(y, x))


@pytest.mark.parametrize(
    "make",
    [
        lambda: chain((4, 4, 2), WithSlope(pooled_lstm())),
        lambda: chain((3, 4, 4, 2), TimeDistributed(pooled_lstm()), TimeDistributed(Dense(2))),
    ],
    ids=["a tape inside", "time distributed"],
)
def test_layers_that_transform_other_layers(make):
    model = make()
    Comparison(model, regression(model, 1)).check(regression(model, 3))


@pytest.mark.parametrize(("on_cpu", "available"), [(True, True), (False, True), (True, False)])
def test_loops_need_a_cpu_and_tensorflows_c_interface(monkeypatch, on_cpu, available):
    monkeypatch.setattr(loops, "available", lambda: available)
    keras_model = pooled_lstm()
    batch = regression(keras_model, 3)
    pure = PureModel(Comparison(keras_model, batch).model, on_cpu=on_cpu)
    traced = Traced(lambda *both: gradient_of(pure, *both), pure.weight_specs, batch)
    used = LOOP in op_types_behind(traced.concrete.outputs)
    assert used == (on_cpu and available)
