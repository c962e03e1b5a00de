"""Fetching only a client's rows gives what training on the whole table gives."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

from fedsuite import engine, learning, mesh
from fedsuite.learning.optimizers import build_adam, build_adamw, build_sgdm
from fedsuite.models import from_keras_model
from support import small_tasks, toy

VOCABULARY = 40
SPEC = (tf.TensorSpec([None, 3], tf.int64), tf.TensorSpec([None], tf.int64))


class Tied(keras.layers.Layer):
    """Reads the embedding's table behind the graph's back."""

    def __init__(self, embedding):
        super().__init__()
        self.table = lambda: embedding.embeddings

    def call(self, inputs):
        return keras.ops.matmul(inputs, keras.ops.transpose(self.table()))


def model_fn(head="dense", **embedding_options):
    ids = keras.Input((3,), dtype="int64")
    embedding = keras.layers.Embedding(VOCABULARY, 4, **embedding_options)
    last = Tied(embedding) if head == "tied" else keras.layers.Dense(VOCABULARY)
    model = keras.Model(ids, last(keras.layers.GlobalAveragePooling1D()(embedding(ids))))
    return from_keras_model(model, keras.losses.SparseCategoricalCrossentropy(True), SPEC)


def clients():
    rng = np.random.default_rng(0)
    return [
        [(rng.integers(low, low + 6, (n, 3)), rng.integers(0, VOCABULARY, n)) for n in sizes]
        for low, sizes in [(0, [4, 4, 2]), (3, [1]), (20, [4, 3]), (34, [2]), (9, [])]
    ]


def by_stock_keras(make_model, first, optimizer):
    """FedAvg's round with variables, a tape and whole tables."""
    model, ends, weights = make_model(), [], []
    for batches in clients():
        first.assign_weights_to(model)
        state = optimizer.initialize(engine.specs_of(list(first.trainable)))
        for batch in batches:
            with tf.GradientTape() as tape:
                loss = model.forward_pass(engine.as_tensors(batch)).loss
            gradients = engine.as_tensors(tape.gradient(loss, model.trainable_variables))
            state, stepped = optimizer.next(state, list(model.trainable_variables), gradients)
            first._replace(trainable=stepped).assign_weights_to(model)
        ends.append(toy.flat(first.from_model(model)))
        weights.append(sum(len(y) for _, y in batches))
    return np.average(ends, axis=0, weights=weights)


@pytest.mark.parametrize(
    ("make_model", "optimizer", "by_rows"),
    [
        (model_fn, build_sgdm(0.5, 0.9), True),
        (functools.partial(model_fn, mask_zero=True), build_adam(0.01, epsilon=1e-3), True),
        (model_fn, build_adamw(0.01, epsilon=1e-3, weight_decay=1.0), False),
        (functools.partial(model_fn, "tied"), build_sgdm(0.5), False),
        (functools.partial(model_fn, embeddings_regularizer="l2"), build_sgdm(0.5), False),
    ],
    ids=["momentum", "adam", "weight decay", "tied", "regularized"],
)
def test_rows_are_fetched_only_where_that_is_exact(make_model, optimizer, by_rows, monkeypatch):
    fetched, fetch = [], mesh.ShardedTable.fetch
    monkeypatch.setattr(
        mesh.ShardedTable, "fetch", lambda self, ids: fetched.append(len(ids)) or fetch(self, ids)
    )
    strategy = tf.distribute.MirroredStrategy([f"CPU:{index}" for index in range(3)])
    process = learning.build_weighted_fed_avg(make_model, optimizer, seed=0, devices=strategy)
    first = process.initialize()
    expected = by_stock_keras(make_model, first.global_model_weights, optimizer)
    state, _ = process.next(first, clients())
    np.testing.assert_allclose(toy.flat(state), expected, atol=2e-6)
    assert len(fetched) == (5 if by_rows else 0) and max(fetched, default=0) <= 7


def test_an_id_outside_the_table_is_blamed_on_its_client():
    process = learning.build_weighted_fed_avg(model_fn, build_sgdm())
    good = clients()[0]
    with pytest.raises(ValueError, match=r"Client #1 .* the id 40, but layer .* takes 0 to 39"):
        process.next(process.initialize(), [good, [(np.full((1, 3), 40), np.zeros(1, int))]])
    with pytest.raises(ValueError, match=r"Client #1 does not fit the model: .*label value of 99"):
        process.next(process.initialize(), [good, [(np.ones((1, 3), int), np.full(1, 99))]])


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("shakespeare_character", ["ids"]),
        ("stackoverflow_word", ["ids"]),
        ("stackoverflow_tag", ["bag"]),
        ("emnist_autoencoder", []),
    ],
)
def test_the_text_tasks_have_a_table_each(name, kinds):
    task = small_tasks.task(name)
    (client,) = task.datasets.sample_train_clients(1, random_seed=0)
    assert [table.kind for table in engine.tables_of(task.model_fn(), client)] == kinds
