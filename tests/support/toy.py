"""A linear regression small enough to train by hand, and the same in NumPy."""

from collections import OrderedDict

import keras
import numpy as np
import tensorflow as tf

from fedsuite.baselines import ClientSpec, Pipeline
from fedsuite.datasets import RecordDataset, Records
from fedsuite.models import from_keras_model

FEATURES = 3
RECORD_SPEC = OrderedDict(x=tf.TensorSpec([FEATURES], tf.float32), y=tf.TensorSpec([1], tf.float32))
BATCH_SPEC = (tf.TensorSpec([None, FEATURES], tf.float32), tf.TensorSpec([None, 1], tf.float32))
BATCH_SIZE = 4
SIZES = (9, 4, 1, 14, 6, 3, 37)


def pipeline(epochs=1, shuffle=1):
    spec = ClientSpec(epochs, BATCH_SIZE, shuffle_buffer_size=shuffle)
    return Pipeline(spec, 1, lambda records: (records["x"], records["y"]))


IN_ORDER = pipeline()


def wrap(*layers, metrics=()):
    model = keras.Sequential([keras.Input((FEATURES,)), *layers])
    return from_keras_model(model, keras.losses.MeanSquaredError(), BATCH_SPEC, metrics=metrics)


def model_fn():
    return wrap(keras.layers.Dense(1), metrics=[keras.metrics.MeanAbsoluteError()])


def arrays(sizes=SIZES, seed=0):
    """`{client id: (x, y)}`; every client has a slope of its own."""
    rng = np.random.default_rng(seed)
    clients = {}
    for number, size in enumerate(sizes):
        x = rng.normal(size=(size, FEATURES)).astype(np.float32)
        y = x @ rng.normal(1, 0.5, (FEATURES, 1)) + rng.normal()
        clients[f"c{number}"] = x, y.astype(np.float32)
    return clients


def dataset(client_id, x, y, preprocess=IN_ORDER):
    records = Records(len(x), lambda: OrderedDict(x=x, y=y))
    return preprocess(RecordDataset(client_id, RECORD_SPEC, [records]))


def datasets(clients=None, preprocess=IN_ORDER):
    clients = arrays() if clients is None else clients
    return [dataset(name, x, y, preprocess) for name, (x, y) in clients.items()]


def empty_client():
    return dataset("empty", np.zeros((0, FEATURES), "f4"), np.zeros((0, 1), "f4"))


def non_finite_client():
    return dataset("broken", np.full((5, FEATURES), np.nan, "f4"), np.ones((5, 1), "f4"))


def flat(weights):
    """The trainable weights of a state or of `ModelWeights`, as one float64 vector."""
    weights = getattr(weights, "global_model_weights", weights)
    return np.concatenate([np.ravel(weight) for weight in weights.trainable]).astype(np.float64)


def batches(x, y):
    return [(x[i : i + BATCH_SIZE], y[i : i + BATCH_SIZE]) for i in range(0, len(x), BATCH_SIZE)]


def residuals(w, x, y):
    return x @ w[:-1] + w[-1] - y[:, 0]


def loss(w, x, y):
    return np.mean(residuals(w, x, y) ** 2)


def gradient(w, x, y):
    return 2 * np.c_[x, np.ones(len(x))].T @ residuals(w, x, y) / len(x)


def local_sgd(w, x, y, rate):
    for batch in batches(x, y):
        w = w - rate * gradient(w, *batch)
    return w


def run(process, cohort, rounds=1, state=None):
    """The state and the metrics after some rounds on one cohort."""
    state = process.initialize() if state is None else state
    for _ in range(rounds):
        state, metrics = process.next(state, cohort)
    return state, metrics
