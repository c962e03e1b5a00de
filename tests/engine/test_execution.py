import ctypes
import sys
import threading

import keras
import numpy as np
import pytest
import tensorflow as tf

from fedsuite import learning, models
from fedsuite.engine.execution import LaneFunction
from fedsuite.engine.lane_thread import LaneThread
from support.kernels import chain, regression

_doubled = tf.function(lambda x: 2 * x)


def _lane_function(function, cpu=True):
    return LaneFunction(function, tf.TensorSpec([]), results=tf.TensorSpec(None), cpu=cpu)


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
    function = _lane_function(_in_a_loop(_in_a_loop(body)))
    assert function.in_order == in_order
    assert function(1.0) == 16
    monkeypatch.setenv("FEDSUITE_KERNELS", "0")
    assert not _lane_function(body).in_order


@pytest.mark.parametrize("cpu", [True, False])
def test_operations_run_on_the_calling_thread_and_see_what_they_captured(cpu):
    variable, constant, threads = tf.Variable(3.0), tf.constant([1.0, 2.0]), []

    def note_thread(x):
        threads.append(threading.get_ident())
        return x

    def function(x):
        return tf.numpy_function(note_thread, [x], tf.float32) * variable + constant

    traced = _lane_function(function, cpu)
    variable.assign(4.0)
    np.testing.assert_array_equal(traced(2.0), [9, 10])
    assert (threads == [threading.get_ident()]) == cpu


@pytest.mark.skipif(sys.platform != "linux", reason="asks TensorFlow's C++ library by its name")
def test_a_lane_limits_its_own_operations_unless_the_process_has_chosen(monkeypatch):
    library = ctypes.CDLL(f"{tf.sysconfig.get_lib()}/libtensorflow_framework.so.2")
    limit, lane = library._ZN10tensorflow26GetPerThreadMaxParallelismEv, LaneThread()
    unlimited = limit()
    assert lane.submit(limit, 3).result() == unlimited
    monkeypatch.setattr(tf.config.threading, "get_intra_op_parallelism_threads", lambda: 0)
    assert [lane.submit(limit, cores).result() for cores in (3, 1, 3)] == [3, 1, 3]
    with pytest.raises(ZeroDivisionError):
        lane.submit(lambda: 1 / 0, 1).result()
    assert (lane.submit(limit, 1).result(), limit()) == (1, unlimited)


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
    ours = train()
    monkeypatch.setenv("FEDSUITE_KERNELS", "0")
    for found, expected in zip(ours, train(), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)
