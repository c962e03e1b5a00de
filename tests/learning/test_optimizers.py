import numpy as np
import pytest
import tensorflow as tf

from fedsuite.learning import optimizers

LR = 0.1


def adam(w, g, m, v, t, change=lambda g, v: g**2 - v, epsilon=1e-7, decay=0.0):
    m, v = 0.9 * m + 0.1 * g, v + 0.001 * change(g, v)
    unbiased = np.sqrt(1 - 0.999**t) / (1 - 0.9**t)
    return w - LR * (unbiased * m / (np.sqrt(v) + epsilon) + decay * w), m, v


def yogi(w, g, m, v, t):
    return adam(w, g, m, v, t, lambda g, v: -np.sign(v - g**2) * g**2, epsilon=1e-3)


def rmsprop(w, g, m, v, t):
    v = 0.9 * v + 0.1 * g**2
    return w - LR * g / (np.sqrt(v) + 1e-7), m, v


# The optimizer, its step `(w, g, m, v, t) -> (w, m, v)`, and the first `v`.
CASES = {
    "sgd": (optimizers.build_sgdm(LR), lambda w, g, m, v, t: (w - LR * g, m, v), 0),
    "momentum": (
        optimizers.build_sgdm(LR, 0.9),
        lambda w, g, m, v, t: (w - LR * (0.9 * m + g), 0.9 * m + g, v),
        0,
    ),
    "adagrad": (
        optimizers.build_adagrad(LR, epsilon=0.5),
        lambda w, g, m, v, t: (w - LR * g / np.sqrt(v + g**2 + 0.5), m, v + g**2),
        0.1,
    ),
    "fed_adagrad": (
        optimizers.build_adagrad(LR, 0.0, 0.5, epsilon_outside_root=True),
        lambda w, g, m, v, t: (w - LR * g / (np.sqrt(v + g**2) + 0.5), m, v + g**2),
        0,
    ),
    "rmsprop": (optimizers.build_rmsprop(LR), rmsprop, 0),
    "adam": (optimizers.build_adam(LR), adam, 0),
    "adamw": (optimizers.build_adamw(LR, weight_decay=0.3), lambda *a: adam(*a, decay=0.3), 0),
    "yogi": (optimizers.build_yogi(LR), yogi, 1e-6),
    "scheduled": (
        optimizers.schedule_learning_rate(optimizers.build_sgdm(7.0), lambda k: 1 / (1 + k)),
        lambda w, g, m, v, t: (w - g / t, m, v),
        0,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_steps_match_numpy(name):
    optimizer, step, v = CASES[name]
    rng = np.random.default_rng(0)
    w, m = rng.normal(size=5), 0
    weights = {"w": tf.constant(w, tf.float32)}
    state = optimizer.initialize({"w": tf.TensorSpec([5])})
    for t in range(1, 8):
        g = rng.normal(size=5) * 10.0 ** rng.integers(-2, 1)
        w, m, v = step(w, g, m, v, t)
        state, weights = optimizer.next(state, weights, {"w": tf.constant(g, tf.float32)})
        np.testing.assert_allclose(weights["w"], w, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_what_has_no_gradient_moves_only_as_declared(name):
    optimizer = CASES[name][0]
    weights = [tf.ones(2), tf.ones(2)]
    state = optimizer.initialize([tf.TensorSpec([2])] * 2)
    for _ in range(2):
        state, weights = optimizer.next(state, weights, [tf.constant([1.0, 0.0]), None])
    assert weights[0][0] < 1 and list(weights[1]) == [1, 1]
    assert bool(weights[0][1] == 1) == optimizer.keeps_untouched_rows


@pytest.mark.parametrize(
    ("build", "arguments", "named"),
    [
        (optimizers.build_sgdm, (-0.1,), "learning_rate"),
        (optimizers.build_sgdm, (0.1, 1.5), "momentum"),
        (optimizers.build_adam, (float("nan"),), "learning_rate"),
        (optimizers.build_rmsprop, (0.1, 0.9, -1.0), "epsilon"),
        (optimizers.build_adagrad, (0.1, -1.0), "preconditioner"),
    ],
)
def test_a_bad_hyperparameter_is_named(build, arguments, named):
    with pytest.raises(ValueError, match=named):
        build(*arguments)
