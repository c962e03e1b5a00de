"""What holds for all five kinds of preprocessing."""

import math

import numpy as np
import pytest
import tensorflow as tf

from fedsuite import preprocessing
from fedsuite.baselines import ClientSpec, densify
from support.batches import indexed, record_dataset, slices, streamed

RNG = np.random.default_rng(0)
TEXTS = ["a b", "", "c c é a b a b c a", " b", "unknown"]
POSTS = {"tokens": TEXTS, "title": TEXTS[::-1], "tags": ["a|b", "", "b|b", "z", "a"]}
LABELS = np.arange(5, dtype=np.int32)
DIGITS = {"pixels": RNG.random((5, 28, 28), np.float32), "label": LABELS}
IMAGES = {"image": RNG.integers(256, size=(5, 32, 32, 3), dtype=np.uint8), "label": LABELS}
KINDS = {
    "characters": (preprocessing.char_prediction, {"sequence_length": 4}, {"snippets": TEXTS}),
    "words": (preprocessing.word_prediction, {"vocab": ["a", "b"], "sequence_length": 4}, POSTS),
    "tags": (preprocessing.tag_prediction, {"word_vocab": ["a", "c"], "tag_vocab": ["b"]}, POSTS),
    "digits": (preprocessing.emnist, {}, DIGITS),
    "autoencoder": (preprocessing.emnist, {"emnist_task": "autoencoder"}, DIGITS),
    "images": (preprocessing.image_classification, {"crop_shape": (5, 7, 3)}, IMAGES),
}
each_kind = pytest.mark.parametrize("kind", KINDS)


def make(kind, spec, **extra):
    module, options, fields = KINDS[kind]
    return module.create_preprocess_fn(spec, **{**options, **extra}), fields


def one_record_one_row(kind, spec):
    extra = {"sequence_length": 14} if kind == "characters" else {}
    preprocess, fields = make(kind, spec, **extra)
    return preprocess, slices(**{name: values[:1] for name, values in fields.items()})


@each_kind
@pytest.mark.parametrize(
    ("num_epochs", "batch_size"), [(1, 1), (4, 2), (9, 3), (12, 1), (3, 5), (7, 2)]
)
def test_batches_cross_epochs_and_the_short_one_is_kept(kind, num_epochs, batch_size):
    preprocess, records = one_record_one_row(kind, ClientSpec(num_epochs, batch_size))
    assert len(streamed(preprocess(records))) == math.ceil(num_epochs / batch_size)


@each_kind
@pytest.mark.parametrize("max_elements", [1, 3, 10, 18])
@pytest.mark.parametrize(("num_epochs", "copies"), [(10, 1), (1, 10)])
def test_max_elements_counts_records_over_all_epochs(kind, max_elements, num_epochs, copies):
    preprocess, records = one_record_one_row(kind, ClientSpec(num_epochs, 1, max_elements))
    assert len(streamed(preprocess(records.repeat(copies)))) == min(10, max_elements)


@each_kind
@pytest.mark.parametrize("limits", [(1, 2, None), (3, 4, 12), (2, 100, 3)])
def test_the_engine_reads_the_batches_that_tf_data_does(kind, limits):
    preprocess, fields = make(kind, ClientSpec(*limits, shuffle_buffer_size=1))
    dataset = preprocess(record_dataset(**fields))
    plain = preprocess(slices(**fields))
    assert dataset.element_spec == plain.element_spec
    assert all(spec.shape[0] is None for spec in plain.element_spec)
    expected = tf.nest.flatten(streamed(plain))
    for batches in (streamed(dataset), indexed(dataset), indexed(plain)):
        for found, wanted in zip(tf.nest.flatten(batches), expected, strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("kind", "extra"), [*((kind, {}) for kind in KINDS), ("images", {"distort_image": True})]
)
def test_no_records_give_no_rows(kind, extra):
    preprocess, fields = make(kind, ClientSpec(2, 3), **extra)
    full = record_dataset(**fields)
    empty = preprocess(type(full)("nobody", full.element_spec, [full.parts[0].slice(0, 0)]))
    assert streamed(empty) == []
    rows, order = empty.rows_and_order(np.random.default_rng(0))
    assert len(order) == 0
    batch = densify(preprocess.finish(rows, tf.constant([1, 2], tf.int64)))
    for part, spec in zip(batch, empty.element_spec, strict=True):
        assert part.shape == [0, *spec.shape[1:]]


def test_default_shuffle_buffers():
    sizes = [make(kind, ClientSpec(1, 1))[0].shuffle_buffer_size for kind in KINDS]
    assert sizes == [50, 1000, 1000, 418, 418, 500]
