import collections

import numpy as np
import pytest
import tensorflow as tf

from fedsuite.baselines import ClientSpec
from fedsuite.preprocessing import image_classification
from support.batches import joined, slices, streamed

IMAGE = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)


def standardized(image):
    return (image - image.mean()) / max(image.std(), image.size**-0.5)


def crops(image, crop_shape, *, distort=False, epochs=1, batch_size=50):
    spec = ClientSpec(epochs, batch_size, shuffle_buffer_size=1)
    preprocess = image_classification.create_preprocess_fn(spec, crop_shape, distort)
    dataset = preprocess(slices(image=[image], label=np.array([7], np.int64)))
    assert dataset.element_spec == (
        tf.TensorSpec([None, *crop_shape]),
        tf.TensorSpec([None], "int64"),
    )
    x, y = joined(streamed(dataset))
    assert set(y) == {7}
    return x


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((32, 32, 3), IMAGE),
        ((24, 5, 3), IMAGE[4:28, 13:18]),
        ((35, 1, 3), np.pad(IMAGE[:, 15:16], [(1, 2), (0, 0), (0, 0)])),
    ],
)
def test_central_crop(shape, expected):
    np.testing.assert_allclose(crops(IMAGE, shape)[0], standardized(expected), atol=1e-5)


def test_a_nearly_flat_image_is_not_blown_up():
    faint = np.zeros((32, 32, 3), np.uint8)
    faint[0, 0, 0] = 1
    np.testing.assert_allclose(crops(faint, (32, 32, 3))[0], standardized(faint), atol=1e-4)


@pytest.mark.parametrize("batch_size", [1, 600])
def test_distortion_is_uniform_over_offsets_and_mirroring_for_every_use(batch_size):
    tf.random.set_seed(0)
    image = IMAGE[:4, :5]
    windows = [image[top : top + 3, left : left + 3] for top in range(2) for left in range(3)]
    choices = np.array([standardized(w[:, ::step]) for w in windows for step in (1, -1)])
    found = crops(image, (3, 3, 3), distort=True, epochs=600, batch_size=batch_size)
    distances = np.abs(found[:, None] - choices).max(axis=(2, 3, 4))
    assert distances.min(axis=1).max() < 1e-5
    counts = collections.Counter(distances.argmin(axis=1))
    assert len(counts) == 12
    assert all(25 <= count <= 75 for count in counts.values())


def test_distortion_pads_an_image_smaller_than_the_crop():
    [found] = crops(IMAGE[:2, :1], (5, 1, 3), distort=True)
    expected = np.pad(IMAGE[:2, :1], [(1, 2), (0, 0), (0, 0)])
    np.testing.assert_allclose(found, standardized(expected), atol=1e-5)


def test_distortion_depends_on_the_seed_alone():
    finish = image_classification.create_preprocess_fn(ClientSpec(1, 1), (24, 24, 3), True).finish
    rows = tf.constant([IMAGE] * 4), tf.range(4)
    first, again, other = (finish(rows, tf.constant([0, n], tf.int64))[0] for n in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("shape", "error", "message"),
    [
        (32, TypeError, r"Argument crop_shape must be an iterable\."),
        ((32, 32), ValueError, r"must have length 3, corresponding to a tensor of shape \[height"),
        ((0, 32, 3), ValueError, "crop_height must be a positive integer"),
    ],
)
def test_bad_crop_shape(shape, error, message):
    with pytest.raises(error, match=message):
        image_classification.create_preprocess_fn(ClientSpec(1, 1), shape)
