import keras
import numpy as np
import pytest
import tensorflow as tf

from fedsuite import learning, models
from fedsuite.engine import Traced, execution
from fedsuite.engine.execution import call_options, calling_with
from support.kernels import chain, regression

_doubled = tf.function(lambda x: 2 * x)


def _in_a_loop(body):
    def loop(x):
        return tf.while_loop(lambda x: x < 10, lambda x: (body(x),), (x,))[0]

    return loop


@pytest.mark.parametrize(
    ("body", "in_order"),
    [
        (lambda x: 2 * x, True),
        (_doubled, False),
        (lambda x: tf.cond(x > 0, lambda: 2 * x, lambda: x), False),
        (lambda x: tf.switch_case(tf.cast(x > 0, tf.int32), [lambda: x, lambda: 2 * x]), False),
    ],
    ids=["plain", "call", "cond", "case"],
)
def test_only_graphs_that_never_wait_for_the_pool_run_in_order(body, in_order, monkeypatch):
    traced = Traced(_in_a_loop(_in_a_loop(body)), tf.TensorSpec([]))
    monkeypatch.setattr(execution, "_has_one_device", lambda: True)
    options = call_options(traced.concrete.graph)
    assert bool(options.executor_type) == in_order
    with calling_with(options):
        assert traced(1.0) == 16
    monkeypatch.setenv("FEDSUITE_KERNELS", "0")
    assert call_options(traced.concrete.graph) is None


def test_rounds_run_in_order_agree_with_stock_keras(monkeypatch):
    def network():
        return chain((4, 3), keras.layers.LSTM(5), keras.layers.Dense(2))

    def model_fn():
        specs = tf.TensorSpec([None, 4, 3]), tf.TensorSpec([None, 2])
        return models.from_keras_model(network(), keras.losses.MeanSquaredError(), specs)

    def train():
        process = learning.build_weighted_fed_avg(
            model_fn, learning.optimizers.build_sgdm(0.5), devices="cpu:1", seed=0
        )
        state = process.initialize()
        for _ in range(2):
            state, _ = process.next(state, clients)
        return process.get_model_weights(state).trainable

    clients = [[regression(network(), rows, seed) for rows in (3, 1)] for seed in range(2)]
    monkeypatch.setattr(execution, "_has_one_device", lambda: True)
    ours = train()
    monkeypatch.setenv("FEDSUITE_KERNELS", "0")
    for found, expected in zip(ours, train(), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)
