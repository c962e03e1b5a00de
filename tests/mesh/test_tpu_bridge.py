"""A strategy on our assignment passes TensorFlow's TPU bridge, and that check can fail."""

import pytest
import tensorflow as tf

from fedsuite import mesh
from support import tpu


def lower(on_replica):
    strategy = tpu.stub_strategy()

    @tf.function
    def step(x):
        return mesh.gather(strategy, strategy.run(on_replica, (x,)))

    function = step.get_concrete_function(tf.TensorSpec([3]))
    return function, tpu.assert_passes_bridge(function, strategy)


def test_a_compiled_loop_is_lowered_and_gathered():
    @tf.function(jit_compile=True)
    def descend(x):
        for _ in tf.range(3):
            x -= tf.gradients(tf.tanh(x), x)[0]
        return x

    function, (hlo,) = lower(lambda x: descend(x))
    assert function.output_shapes == [4, 3]
    assert "hlo.while" in hlo
    assert "hlo.tanh" in hlo


@pytest.mark.parametrize(
    ("on_replica", "cause"),
    [
        (lambda x: tf.strings.to_number(tf.strings.as_string(x)), "AsString"),
        (lambda x: tf.numpy_function(abs, [x], tf.float32), "PyFunc"),
        (lambda x: tf.fill([tf.cast(x[0], tf.int32)], 1.0), "compile-time constant"),
    ],
)
def test_what_a_tpu_cannot_run_is_refused(on_replica, cause):
    with pytest.raises(AssertionError, match=cause):
        lower(on_replica)


def test_a_function_that_never_uses_the_tpu_is_refused():
    function = tf.function(tf.tanh).get_concrete_function(tf.TensorSpec([3]))
    with pytest.raises(AssertionError, match="nothing on the TPU"):
        tpu.assert_passes_bridge(function, tpu.stub_strategy())


def test_an_assignment_that_only_python_accepts_is_refused():
    resolver = tpu.StubResolver()
    twice = tf.tpu.experimental.DeviceAssignment(
        tf.tpu.experimental.Topology(resolver.topology), [[[0, 0, 0, 0]], [[0, 0, 0, 0]]]
    )
    strategy = tf.distribute.TPUStrategy(resolver, experimental_device_assignment=twice)

    @tf.function
    def step(x):
        return strategy.run(tf.tanh, (x,))

    with pytest.raises(AssertionError, match="duplicate device coordinate"):
        tpu.assert_passes_bridge(step.get_concrete_function(tf.TensorSpec([3])), strategy)
