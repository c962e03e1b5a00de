import numpy as np
import pytest
import tensorflow as tf

from fedsuite.baselines import ClientSpec
from fedsuite.preprocessing import tag_prediction
from support.batches import joined, slices, streamed

WORDS, TAGS = ["A", "B", "C"], ["A", "B"]


def preprocess():
    return tag_prediction.create_preprocess_fn(ClientSpec(1, 8, shuffle_buffer_size=1), WORDS, TAGS)


@pytest.mark.parametrize(
    ("tokens", "title", "tags", "x", "y"),
    [
        ("A D", "C", "B|D", [0.5, 0, 0.5], [0, 1]),
        ("A \t\n A", "B A", "A|A|B", [0.75, 0.25, 0], [2, 1]),
        ("A\u00a0B a", "C", "A| B", [0, 0, 1], [1, 0]),
        ("D", "E", "D", [0, 0, 0], [0, 0]),
        ("", "", "", [0, 0, 0], [0, 0]),
    ],
)
def test_one_post(tokens, title, tags, x, y):
    dataset = preprocess()(slices(tokens=[tokens], title=[title], tags=[tags]))
    assert dataset.element_spec == (tf.TensorSpec([None, 3]), tf.TensorSpec([None, 2]))
    [(found_x, found_y)] = streamed(dataset)
    np.testing.assert_allclose(found_x, [x], rtol=1e-6)
    np.testing.assert_array_equal(found_y, [y])


def test_random_posts_match_plain_python_counts():
    rng = np.random.default_rng(0)

    def texts(separator):
        sizes = rng.integers(6, size=100)
        return [separator.join(rng.choice([*WORDS, "D", ""], size)) for size in sizes]

    tokens, title, tags = texts(" "), texts("  "), texts("|")
    x, y = joined(streamed(preprocess()(slices(tokens=tokens, title=title, tags=tags))))
    posts = [f"{a} {b}".split() for a, b in zip(tokens, title, strict=True)]
    counts = np.array([[post.count(word) for word in WORDS] for post in posts])
    np.testing.assert_allclose(x, counts / np.maximum(counts.sum(1, keepdims=True), 1), rtol=1e-6)
    np.testing.assert_array_equal(y, [[t.split("|").count(tag) for tag in TAGS] for t in tags])


def test_the_bag_of_words_stays_sparse_with_a_known_width():
    pipeline = preprocess()

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def bag(text):
        rows = pipeline.encode({"tokens": text, "title": text, "tags": text})
        x, _ = pipeline.finish(rows, tf.zeros([2], tf.int64))
        assert isinstance(x, tf.SparseTensor)
        assert x.shape.as_list() == [None, 3]
        return x.indices

    assert bag(["C D", "D"]).numpy().tolist() == [[0, 2], [0, 2]]


@pytest.mark.parametrize(
    ("words", "tags", "message"),
    [
        ([], ["B"], r"word_vocab must be non-empty\."),
        (["A"], [], r"tag_vocab must be non-empty\."),
        (["A"], ["B", "B"], "tag_vocab lists 'B' 2 times"),
    ],
)
def test_bad_vocabularies(words, tags, message):
    with pytest.raises(ValueError, match=message):
        tag_prediction.create_preprocess_fn(ClientSpec(1, 1), word_vocab=words, tag_vocab=tags)
