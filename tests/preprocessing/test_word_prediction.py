import gc

import numpy as np
import pytest
import tensorflow as tf

from fedsuite.baselines import ClientSpec
from fedsuite.preprocessing import word_prediction
from support.batches import joined, slices, streamed

VOCAB = ["one", "must"]


def dataset(sentences, length, buckets=1):
    spec = ClientSpec(1, 32, max_elements=1000, shuffle_buffer_size=1)
    preprocess = word_prediction.create_preprocess_fn(spec, VOCAB, length, buckets)
    return preprocess(slices(tokens=sentences))


def rows(sentences, length, buckets=1):
    x, y = joined(streamed(dataset(sentences, length, buckets)))
    np.testing.assert_array_equal(x[:, 1:], y[:, :-1])
    return np.hstack([x, y[:, -1:]]).tolist()


@pytest.mark.parametrize(("length", "buckets"), [(1, 1), (10, 1), (100, 3)])
def test_element_spec(length, buckets):
    spec = tf.TensorSpec([None, length], tf.int64)
    assert dataset(["one must imagine"], length, buckets).element_spec == (spec, spec)


def test_ids_with_one_bucket():
    assert rows(["one must imagine"], 6) == [[4, 1, 2, 3, 5, 0, 0]]


def test_ids_with_three_buckets():
    [[*start, unknown, end, pad, _]] = rows(["one must imagine"], 6, buckets=3)
    assert (start, end, pad) == ([6, 1, 2], 7, 0)
    assert unknown in (3, 4, 5)
    assert word_prediction.get_special_tokens(2, 3) == (0, [3, 4, 5], 6, 7)


@pytest.mark.parametrize(
    ("sentence", "row"),
    [
        ("", [4, 3, 5, 0, 0]),
        (" one ", [4, 3, 1, 3, 5]),
        ("one\tmust One", [4, 3, 3, 5, 0]),
        ("one must one must", [4, 1, 2, 1, 2]),
        ("one must one must one must", [4, 1, 2, 1, 2]),
    ],
)
def test_awkward_sentences(sentence, row):
    assert rows([sentence], 4) == [row]


def test_random_sentences_match_a_plain_python_tokeniser():
    rng = np.random.default_rng(0)
    pieces = [*VOCAB, "", "é", "x", "yy", "zzz"]
    ids = dict(zip(pieces, 3 + tf.strings.to_hash_bucket_fast(pieces, 5).numpy(), strict=True))
    ids.update(one=1, must=2)
    sentences = [" ".join(rng.choice(pieces, size)) for size in rng.integers(10, size=200)]
    expected = [[8, *map(ids.get, s.split(" ")), 9, *[0] * 6][:7] for s in sentences]
    assert rows(sentences, 6, buckets=5) == expected


def test_a_dataset_outlives_the_function_that_made_it():
    kept = dataset(["one"], 2)
    gc.collect()
    assert streamed(kept)[0][0].tolist() == [[4, 1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vocab": []}, r"vocab must be non-empty\."),
        ({"vocab": ["a", "b", b"a"]}, "vocab lists 'a' 2 times"),
        ({"sequence_length": 0}, r"sequence_length must be a positive integer\."),
        ({"sequence_length": -1}, r"sequence_length must be a positive integer\."),
        ({"num_out_of_vocab_buckets": 0}, r"num_out_of_vocab_buckets must be a positive integer\."),
        ({"num_out_of_vocab_buckets": -1}, "num_out_of_vocab_buckets must be a positive integer"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        word_prediction.create_preprocess_fn(ClientSpec(1, 1), **{"vocab": ["A"], **options})


def test_a_file_name_is_not_taken_for_a_vocabulary_of_letters():
    with pytest.raises(TypeError, match="vocab must be a list of words"):
        word_prediction.create_preprocess_fn(ClientSpec(1, 1), "words.tx")
