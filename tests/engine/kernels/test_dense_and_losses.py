import keras
import numpy as np
import pytest
import tensorflow as tf
from keras.layers import LSTM, Dense, Embedding
from keras.losses import SparseCategoricalCrossentropy

from fedsuite.baselines import MaskedCategoricalAccuracy
from fedsuite.engine import kernels
from fedsuite.mesh import find_tables
from support.kernels import Comparison, chain, regression, token_rows

VOCABULARY = 6


def language_model(**head):
    keras.utils.set_random_seed(0)
    tokens = keras.Input((None,), dtype="int64")
    lstm = LSTM(4, return_sequences=True)
    lstm.supports_masking = True
    x = lstm(Embedding(VOCABULARY, 3)(tokens), mask=tokens != 0)
    return keras.Model(tokens, Dense(VOCABULARY, **head)(Dense(5, "tanh")(x)))


def text(seed, rows, length):
    rng = np.random.default_rng(seed)
    return token_rows(rng, rows, length, VOCABULARY), token_rows(rng, rows, length, VOCABULARY)


@pytest.mark.parametrize(
    ("head", "options", "once_a_token"),
    [
        ({}, {"from_logits": True}, True),
        ({"use_bias": False}, {"from_logits": True, "reduction": "sum"}, True),
        ({}, {"from_logits": True, "ignore_class": 0}, False),
        ({"activation": "softmax"}, {}, False),
        ({"activation": lambda x: tf.cumsum(x, axis=1)}, {"from_logits": True}, False),
    ],
)
def test_a_language_models_loss_and_accuracy(head, options, once_a_token):
    metrics = [MaskedCategoricalAccuracy([0, 2]), MaskedCategoricalAccuracy(name="unmasked")]
    loss = SparseCategoricalCrossentropy(**options)
    comparison = Comparison(language_model(**head), text(0, 1, 1), loss, metrics, any_length=True)
    assert ("SparseSoftmaxCrossEntropyWithLogits" not in comparison.op_types) == once_a_token
    for seed, shape in enumerate([(1, 2), (8, 7), (3, 12)]):
        comparison.check(text(seed, *shape))


def test_extreme_logits_and_labels_out_of_range():
    model = language_model()
    x, y = text(0, 4, 5)
    comparison = Comparison(model, (x, y), SparseCategoricalCrossentropy(from_logits=True))
    model.layers[-1].bias.assign([900, -900, 0, 0, 899, 0])
    comparison.check((x, y), 1e-4)
    for label in (-1, VOCABULARY):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"valid range of \[0, 6\)"):
            comparison.ours((x, np.full_like(y, label)))


@pytest.mark.parametrize(
    ("shape", "options"),
    [((7,), {}), ((7,), {"use_bias": False}), ((7,), {"lora_rank": 2}), ((2, 7), {})],
    ids=str,
)
def test_dense_layers(shape, options):
    model = chain(shape, Dense(9, "relu"), Dense(3, "sigmoid", **options), Dense(1))
    comparison = Comparison(model, regression(model, 1))
    for rows in (1, 5):
        comparison.check(regression(model, rows))


@pytest.mark.parametrize("share", [0, 0.4])
def test_sparse_bags_in_any_order(share):
    rng = np.random.default_rng(0)
    model = chain((9,), Dense(4, use_bias=False))
    bags = (rng.random((5, 9)) * (rng.random((5, 9)) < share)).astype(np.float32)
    entries = rng.permutation(np.argwhere(bags))
    entries = np.concatenate([entries, entries])  # A word may be listed twice.
    lookup = tf.SparseTensor(entries, bags[tuple(entries.T)] / 2, bags.shape)
    rows, upstream = (tf.constant(rng.normal(size=(n, 4)), tf.float32) for n in (9, 5))
    with tf.GradientTape() as tape:
        tape.watch(rows)
        outputs = kernels.table_lookup(find_tables(model, [0])[0], rows, lookup).replacement(None)
    np.testing.assert_allclose(outputs, bags @ rows.numpy(), atol=1e-6)
    gradient = tape.gradient(outputs, rows, upstream)
    np.testing.assert_allclose(gradient, bags.T @ upstream.numpy(), atol=1e-6)
