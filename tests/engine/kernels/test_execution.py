import pytest
import tensorflow as tf

from fedsuite.engine import Traced
from fedsuite.engine.execution import call_options, calling_with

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
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda: ["the one CPU"])
    options = call_options(traced.concrete.graph)
    assert bool(options.executor_type) == in_order
    with calling_with(options):
        assert traced(1.0) == 16
    monkeypatch.setenv("FEDSUITE_KERNELS", "0")
    assert call_options(traced.concrete.graph) is None
