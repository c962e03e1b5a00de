import keras
import numpy as np
import pytest
from keras.layers import LSTM, Bidirectional, Embedding

from support.kernels import Comparison, chain, regression, token_rows

PACKING = "Cumsum"


@pytest.mark.filterwarnings("ignore:.*mask")
@pytest.mark.parametrize(
    "make",
    [
        lambda: LSTM(5, return_sequences=True),
        lambda: LSTM(64, use_bias=False),
        lambda: LSTM(3, return_sequences=True, zero_output_for_mask=True),
        lambda: Bidirectional(LSTM(3, return_sequences=True)),
    ],
    ids=["sequences", "last output, wide", "zeros where masked", "bidirectional"],
)
def test_agrees_with_keras_under_any_mask(make):
    model = chain((None,), Embedding(9, 4, mask_zero=True), make(), dtype="int64")
    rng = np.random.default_rng(0)

    def batch(tokens):
        return tokens, rng.normal(size=model(tokens).shape).astype(np.float32)

    sequences = len(model.output_shape) == 3
    comparison = Comparison(model, batch(token_rows(rng, 2, 6, 9)), any_length=sequences)
    assert PACKING in comparison.op_types
    for rows, length in [(1, 1), (1, 6), (7, 6), (4, 9)]:
        comparison.check(batch(token_rows(rng, rows, length if sequences else 6, 9)))
    comparison.check(batch(np.zeros((2, 6), np.int64)))


@pytest.mark.parametrize(
    ("options", "packed"),
    [
        ({}, True),
        ({"go_backwards": True}, False),
        ({"activation": "relu"}, False),
        ({"recurrent_activation": "hard_sigmoid"}, False),
        ({"dtype": "float64"}, False),
    ],
    ids=str,
)
def test_agrees_with_keras_without_a_mask(options, packed):
    model = chain((4, 3), LSTM(5, return_sequences=True, **options))
    comparison = Comparison(model, regression(model, 1))
    assert (PACKING in comparison.op_types) == packed
    comparison.check(regression(model, 3))


def test_dropout_inside_is_left_to_keras():
    model = chain((4, 3), LSTM(5, dropout=0.5))
    assert PACKING not in Comparison(model, regression(model, 1)).op_types


def test_an_initial_state_is_used():
    inputs = keras.Input((4, 3))
    _, *state = LSTM(5, return_state=True)(inputs)
    model = keras.Model(inputs, LSTM(5)(inputs, initial_state=state))
    Comparison(model, regression(model, 1)).check(regression(model, 3))
