import numpy as np
import pytest
import tensorflow as tf

from fedsuite import datasets, tasks
from fedsuite.baselines import ClientSpec
from fedsuite.preprocessing import landmark
from support.data_files import arrays, sizes

IN_ORDER = ClientSpec(1, 4, shuffle_buffer_size=1)


def test_fed_prox_data_follows_its_recipe():
    data = datasets.tabular.synthetic(400, beta=3)
    train, test = sizes(data.train), sizes(data.test)
    np.testing.assert_array_equal(train, (train + test) * 9 // 10)
    assert np.median(train + test - 50) == pytest.approx(np.exp(4), rel=0.3)
    x = [arrays(data.train, client)["x"] for client in data.train.client_ids[:100]]
    variances = np.mean([rows.var(0, ddof=1) for rows in x], axis=0)
    np.testing.assert_allclose(variances, np.arange(1, 61) ** -1.2, rtol=0.1)
    assert np.std([rows.mean() for rows in x]) == pytest.approx(3, rel=0.2)


@pytest.mark.parametrize(("model_id", "y"), [("logistic", [0, 2]), ("mlp", [0.5, 7.0])])
def test_the_tabular_loss_is_cross_entropy_or_squared_error(model_id, y):
    data = datasets.TestClientData({"a": {"x": [[1.0, 2.0], [3.0, -1.0]], "y": y}})
    num_classes = 3 if model_id == "logistic" else None
    task = tasks.create_tabular_task_from_datasets(
        IN_ORDER, None, model_id, num_classes, data, data
    )
    output = task.model_fn().forward_pass(next(iter(task.datasets.get_centralized_test_data())))
    z = output.predictions.numpy()
    losses = np.log(np.exp(z).sum(1)) - z[[0, 1], y] if num_classes else (z[:, 0] - y) ** 2
    assert output.loss.numpy() == pytest.approx(losses.mean(), rel=1e-5)


def crops(images, is_training):
    flat = tf.RaggedTensor.from_row_lengths(
        np.concatenate(images, axis=None), [image.size for image in images]
    )
    shapes = [image.shape for image in images]
    records = tf.data.Dataset.from_tensor_slices((flat, shapes)).map(
        lambda pixels, shape: {
            "image/decoded": tf.ensure_shape(tf.reshape(pixels, shape), [None, None, 3]),
            "class": tf.constant([5], tf.int64),
        }
    )
    preprocess = landmark.create_preprocess_fn(
        ClientSpec(1, 99, None, 1), is_training, debug_seed=1
    )
    [(x, y)] = preprocess(records).as_numpy_iterator()
    assert y.tolist() == [[5]] * len(images)
    return (x + 1) * 255 / 2


def test_landmarks_are_cropped_and_only_small_ones_resized():
    large = np.random.default_rng(0).integers(256, size=(129, 132, 3), dtype=np.uint8)
    x = crops([large, large[:40, :60]], is_training=False)
    np.testing.assert_allclose(x[0], large[:128, 2:130], atol=1e-3)
    np.testing.assert_allclose(x[1], tf.image.resize(large[:40, 10:50], [128, 128]), atol=1e-3)
    windows = [large[top : top + 128, 2:130][:, ::step] for top in (0, 1) for step in (1, -1)]
    drawn = crops([large[:, 2:130]] * 16, is_training=True).round()
    assert {[(crop == w).all() for w in windows].index(True) for crop in drawn} == {0, 1, 2, 3}


def test_the_landmark_model_has_tffs_size():
    task = tasks.create_landmark_classification_task(IN_ORDER, use_synthetic_data=True)
    model = task.model_fn().keras_model
    assert (model.count_params(), len(model.weights)) == (4_821_740, 158)
    x, y = next(iter(task.datasets.get_centralized_test_data()))
    assert (x.shape, y.shape) == ((64, 128, 128, 3), (64, 1))
