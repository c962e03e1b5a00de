"""The accelerator path's recurrent loop and convolution, against stock Keras."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from fedsuite.engine import kernels
from fedsuite.engine.kernels.compiled_convolution import compiled_convolution
from fedsuite.engine.kernels.compiled_rnn import compiled_rnn
from fedsuite.models import from_keras_model

layers = keras.layers


def assert_same_with(kernel, layer, x, **arguments):
    def outputs_and_gradients():
        with tf.GradientTape() as tape:
            tape.watch(x)
            outputs = tf.nest.flatten(layer(x, **arguments))
            loss = sum(tf.reduce_sum(tf.sin(output + 1)) for output in outputs)
        return [*outputs, *tape.gradient(loss, [x, *layer.trainable_weights])]

    expected = outputs_and_gradients()
    holder = keras.Model()
    holder.layer, holder.built = layer, True
    model = from_keras_model(holder, keras.losses.Huber(), (tf.TensorSpec([]),) * 2)
    patches = list(kernel(kernels.Call(model, None, None, True, compiled=True, vectorized=True)))
    assert patches
    with kernels.patched(patches):
        found = tf.function(outputs_and_gradients, autograph=False)()
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-5)


@pytest.mark.parametrize(
    ("make_layer", "masked"),
    [
        (lambda: layers.LSTM(3, return_sequences=True), True),
        (lambda: layers.LSTM(3, return_state=True, go_backwards=True), True),
        (lambda: layers.GRU(2, return_sequences=True, return_state=True), False),
        (lambda: layers.Bidirectional(layers.SimpleRNN(2, return_sequences=True)), True),
    ],
)
def test_the_recurrent_loop(make_layer, masked):
    rng = np.random.default_rng(0)
    mask = tf.constant(rng.random((4, 6)) < 0.6) if masked else None
    x = tf.constant(rng.normal(size=(4, 6, 5)), tf.float32)
    assert_same_with(compiled_rnn, make_layer(), x, mask=mask)


@pytest.mark.parametrize("seed", range(8))
def test_the_convolution(seed):
    rng = np.random.default_rng(seed)
    size, strides = rng.integers(1, 5, 2).tolist(), rng.integers(1, 4, 2).tolist()
    layer = layers.Conv2D(3, size, strides, ["same", "valid"][seed % 2], activation="tanh")
    x = tf.constant(rng.normal(size=(2, *rng.integers(4, 9, 2), 2)), tf.float32)
    assert_same_with(compiled_convolution, layer, x)
