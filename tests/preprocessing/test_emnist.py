import numpy as np
import pytest
import tensorflow as tf

from fedsuite.baselines import ClientSpec
from fedsuite.preprocessing import emnist
from support.batches import slices, streamed

SPEC = ClientSpec(1, 20, shuffle_buffer_size=1)
PIXELS = np.stack([np.zeros((28, 28)), np.random.default_rng(0).random((28, 28))]).astype("float32")
RECORDS = {"pixels": PIXELS, "label": np.array([0, 61], np.int32)}


def test_recognition_keeps_the_pixels_and_the_int32_label():
    dataset = emnist.create_preprocess_fn(SPEC)(slices(**RECORDS))
    assert dataset.element_spec == (
        tf.TensorSpec([None, 28, 28, 1]),
        tf.TensorSpec([None], "int32"),
    )
    [(x, y)] = streamed(dataset)
    np.testing.assert_array_equal(x[..., 0], PIXELS)
    np.testing.assert_array_equal(y, [0, 61])


def test_the_autoencoder_inverts_and_flattens():
    dataset = emnist.create_preprocess_fn(SPEC, emnist_task="autoencoder")(slices(**RECORDS))
    assert dataset.element_spec == (tf.TensorSpec([None, 784]),) * 2
    [(x, y)] = streamed(dataset)
    np.testing.assert_array_equal(x, [np.ones(784), 1 - PIXELS[1].ravel()])
    np.testing.assert_array_equal(y, x)


def test_unknown_task():
    message = r'emnist_task must be one of "character_recognition" or "autoencoder"\.'
    with pytest.raises(ValueError, match=message):
        emnist.create_preprocess_fn(SPEC, emnist_task="bad_task")
