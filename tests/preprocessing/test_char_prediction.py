import numpy as np
import pytest
import tensorflow as tf

from fedsuite.baselines import ClientSpec
from fedsuite.preprocessing import char_prediction
from support.batches import joined, slices, streamed

PAD, OOV, BOS, EOS = 0, 87, 88, 89


def batches(snippets, sequence_length, num_epochs=1, batch_size=100):
    spec = ClientSpec(num_epochs, batch_size, shuffle_buffer_size=1)
    preprocess = char_prediction.create_preprocess_fn(spec, sequence_length)
    return streamed(preprocess(slices(snippets=snippets)))


def test_special_tokens_follow_the_86_characters():
    assert char_prediction.get_special_tokens() == (PAD, OOV, BOS, EOS)
    assert len(set(char_prediction.CHAR_VOCAB)) == 86
    assert char_prediction.VOCAB_LENGTH == 90


def test_rows_of_two_snippets_are_batched_across_epochs():
    short = [BOS, 64, 14, 25, 45, 66, 4, 4, 65, 5, EOS]
    head = [BOS, 1, 66, 43, 43, 65, 46, 65, 45, 5, 14]
    tail = [25, 45, 66, 4, 4, 65, 5, EOS, PAD, PAD, PAD]
    expected = np.array([[short, head], [tail, short], [head, tail]])
    found = batches(["a snippet", "different snippet"], 10, num_epochs=2, batch_size=2)
    np.testing.assert_array_equal([x for x, _ in found], expected[..., :-1])
    np.testing.assert_array_equal([y for _, y in found], expected[..., 1:])


@pytest.mark.parametrize(
    ("snippet", "rows"),
    [
        ("", [[BOS, EOS, PAD, PAD]]),
        ("é", [[BOS, OOV, OOV, EOS]]),
        ("dhl", [[BOS, 1, 2, 3], [EOS, PAD, PAD, PAD]]),
        ("\x00\r", [[BOS, OOV, 86, EOS]]),
    ],
)
def test_awkward_snippets(snippet, rows):
    x, y = joined(batches([snippet], 3))
    np.testing.assert_array_equal(np.hstack([x, y[:, -1:]]), rows)


@pytest.mark.parametrize("length", [1, 7, 80])
def test_random_bytes_match_a_plain_python_tokeniser(length):
    rng = np.random.default_rng(length)
    snippets = [rng.bytes(size) for size in rng.integers(1, 200, size=300)]
    ids = {ord(c): i for i, c in enumerate(char_prediction.CHAR_VOCAB, start=1)}
    tokens = []
    for snippet in snippets:
        tokens += [BOS, *(ids.get(byte, OOV) for byte in snippet), EOS]
        tokens += [PAD] * (-len(tokens) % (length + 1))
    rows = np.reshape(tokens, (-1, length + 1))
    x, y = joined(batches(snippets, length))
    np.testing.assert_array_equal(x, rows[:, :-1])
    np.testing.assert_array_equal(y, rows[:, 1:])


def test_rows_are_80_int64_by_default():
    dataset = char_prediction.create_preprocess_fn(ClientSpec(1, 1))(slices(snippets=["a"]))
    assert dataset.element_spec == (tf.TensorSpec([None, 80], tf.int64),) * 2


@pytest.mark.parametrize("length", [0, -1, 2.5, "3"])
def test_bad_sequence_length(length):
    with pytest.raises(ValueError, match=r"sequence_length must be a positive integer\."):
        char_prediction.create_preprocess_fn(ClientSpec(1, 1), length)
