import collections

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from fedsuite import mesh


def ids(name=None):
    return keras.Input([5], dtype="int32", name=name)


def applied(function, x=None):
    x = ids() if x is None else x
    return keras.Model(x, function(x))


def facts(tables):
    return [
        (t.name, t.weight_index, t.input_index, t.kind, t.vocabulary_size, t.dimension)
        for t in tables
    ]


def test_sequential_embedding():
    embedding = layers.Embedding(11, 3, mask_zero=True, name="words")
    model = keras.Sequential([ids(), embedding, layers.Dense(2)])
    (table,) = mesh.find_tables(model)
    assert facts([table]) == [("words", 0, 0, "ids", 11, 3)]
    assert table.layer is embedding


def test_a_dense_layer_is_a_table_only_on_a_bag():
    model = keras.Sequential([keras.Input([9]), layers.Dense(4, name="tags"), layers.Dense(2)])
    assert mesh.find_tables(model) == []
    assert facts(mesh.find_tables(model, [0])) == [("tags", 0, 0, "bag", 9, 4)]


@pytest.mark.parametrize("declare", [dict, collections.OrderedDict, lambda d: list(d.values())])
@pytest.mark.parametrize("extra", [{}, {"aside": np.zeros((1, 5), "int32")}])
def test_only_the_rows_that_the_named_input_holds_get_a_gradient(declare, extra):
    inputs = {"words": ids("words"), "bag": keras.Input([9], name="bag"), "chars": ids("chars")}
    parts = [layers.Flatten()(layers.Embedding(9, 2)(inputs[key])) for key in ("words", "chars")]
    parts.append(layers.Dense(3)(inputs["bag"]))
    model = keras.Model(declare(inputs), layers.Concatenate()(parts))
    x = {"words": [[1, 1, 2, 2, 2]], "bag": np.eye(9, dtype="float32")[[7]], "chars": [[4] * 5]}
    x = {key: tf.constant(value) for key, value in (x | extra).items()}
    with tf.GradientTape() as tape:
        output = model(x)
    gradients = tape.gradient(output, model.trainable_weights)

    spec = tf.nest.map_structure(tf.TensorSpec.from_tensor, x)
    tables = mesh.find_tables(model, [sorted(x).index("bag")], spec)
    assert len(tables) == 3
    for table in tables:
        fed = tf.nest.flatten(x)[table.input_index].numpy()
        gradient = tf.convert_to_tensor(gradients[table.weight_index]).numpy()
        rows = np.unique(fed) if table.kind == "ids" else np.flatnonzero(fed)
        assert np.flatnonzero(gradient.any(axis=1)).tolist() == rows.tolist()


class Scaled(layers.Embedding):
    pass


class Tied(layers.Layer):
    def __init__(self, embedding):
        super().__init__()
        self.embedding = embedding

    def call(self, x):
        return x @ keras.ops.transpose(self.embedding.embeddings)


class Shifted(keras.Sequential):
    def call(self, x):
        return super().call(x + 1)


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.embedding = layers.Embedding(9, 2)
        self(np.zeros((1, 5), "int32"))

    def call(self, x):
        return self.embedding(x)


def with_embedding(function):
    embedding = layers.Embedding(9, 2)
    return applied(lambda x: function(embedding, x))


def on_bag(function, shape=(9,)):
    return applied(function, keras.Input(shape))


INEXACT = {
    "frozen": lambda: applied(layers.Embedding(9, 2, trainable=False)),
    "regularized": lambda: applied(layers.Embedding(9, 2, embeddings_regularizer="l2")),
    "constrained": lambda: applied(layers.Embedding(9, 2, embeddings_constraint="unit_norm")),
    "low rank": lambda: applied(layers.Embedding(9, 2, lora_rank=1)),
    "subclassed layer": lambda: applied(Scaled(9, 2)),
    "fed indirectly": lambda: with_embedding(lambda e, x: e(x + 1)),
    "called twice": lambda: with_embedding(lambda e, x: e(x) + e(x + 1)),
    "tied softmax": lambda: with_embedding(lambda e, x: Tied(e)(e(x))),
    "nested model": lambda: with_embedding(lambda e, x: keras.Sequential([e])(x)),
    "own call": lambda: Shifted([ids(), layers.Embedding(9, 2)]),
    "subclassed model": Subclassed,
    "not built": lambda: keras.Sequential([layers.Embedding(9, 2)]),
    "regularized kernel": lambda: on_bag(layers.Dense(2, kernel_regularizer="l2")),
    "bag used again": lambda: on_bag(lambda x: layers.Dense(9)(x) + x),
    "bag as an output": lambda: on_bag(lambda x: [layers.Dense(2)(x), x]),
    "sequence of bags": lambda: on_bag(layers.Dense(2), (4, 9)),
}


@pytest.mark.parametrize("build", INEXACT.values(), ids=INEXACT)
def test_no_table_where_rows_may_not_be_exact(build):
    assert mesh.find_tables(build(), [0]) == []
