import keras
import numpy as np
import pytest
import tensorflow as tf

from fedsuite.baselines import BaselineTask, BaselineTaskDatasets
from fedsuite.datasets import ClientData, TestClientData
from fedsuite.models import from_keras_model
from support.batches import streamed

CLIENTS = TestClientData({f"c{i}": {"i": [10 * i, 10 * i + 1, 10 * i + 2]} for i in range(12)})
CENTRAL = tf.data.Dataset.from_tensor_slices({"i": [1, 2, 3]})


def in_pairs(dataset):
    return dataset.map(lambda record: record["i"]).batch(2)


def test_splits_stay_raw_and_read_only():
    datasets = BaselineTaskDatasets(CLIENTS, CENTRAL, CLIENTS, in_pairs)
    assert datasets.train_data is datasets.validation_data is CLIENTS
    assert (datasets.train_preprocess_fn, datasets.eval_preprocess_fn) == (in_pairs, None)
    assert datasets.element_type_structure == tf.TensorSpec([None], tf.int32)
    assert BaselineTaskDatasets(CLIENTS, CENTRAL).element_type_structure == CENTRAL.element_spec
    with pytest.raises(AttributeError):
        datasets.test_data = CLIENTS


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (
            {"train_preprocess_fn": 1},
            ValueError,
            r"The train_preprocess_fn must be None or callable\.",
        ),
        (
            {"eval_preprocess_fn": 1},
            ValueError,
            r"The eval_preprocess_fn must be None or callable\.",
        ),
        ({"validation_data": CENTRAL.batch(1)}, ValueError, "same element type as the test data"),
        ({"train_data": CENTRAL}, TypeError, "train_data must be a ClientData"),
        ({"test_data": None}, TypeError, "test_data must be a ClientData or"),
        ({"validation_data": [1]}, TypeError, "validation_data must be a ClientData or"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        BaselineTaskDatasets(**{"train_data": CLIENTS, "test_data": CLIENTS, **options})


@pytest.mark.parametrize(("size", "replace"), [(0, False), (5, False), (12, False), (30, True)])
def test_sampled_clients_are_numpys_draw_preprocessed_and_labelled(size, replace):
    sample = BaselineTaskDatasets(CLIENTS, CLIENTS, None, in_pairs).sample_train_clients
    expected = np.random.RandomState(4).choice(CLIENTS.client_ids, size, replace).tolist()
    clients = sample(size, replace, random_seed=4)
    assert [client.client_id for client in clients] == expected
    for name, client in zip(expected[:2], clients, strict=False):
        first = 10 * int(name[1:])
        assert [b.tolist() for b in streamed(client)] == [[first, first + 1], [first + 2]]


def test_unseeded_samples_differ_and_follow_the_global_seed():
    def two_samples():
        keras.utils.set_random_seed(1)
        sample = BaselineTaskDatasets(CLIENTS, CLIENTS).sample_train_clients
        return [[client.client_id for client in sample(6)] for _ in range(2)]

    first, second = two_samples()
    assert first != second
    assert two_samples() == [first, second]


def test_sampling_a_large_population_touches_only_the_drawn_clients():
    asked = []
    data = ClientData.from_clients_and_tf_fn(
        map(str, range(350_000)), lambda client_id: asked.append(client_id) or CENTRAL
    )
    datasets = BaselineTaskDatasets(data, CENTRAL)
    asked.clear()
    datasets.sample_train_clients(3, random_seed=0)
    assert asked == np.random.RandomState(0).choice(data.client_ids, 3, replace=False).tolist()


@pytest.mark.parametrize(
    ("size", "message"),
    [(13, "Failed to sample 13 clients from population of size 12"), (-1, "must not be negative")],
)
def test_impossible_sample_sizes(size, message):
    with pytest.raises(ValueError, match=message):
        BaselineTaskDatasets(CLIENTS, CLIENTS).sample_train_clients(size)


def test_centralized_batches_span_clients_in_a_stable_order():
    datasets = BaselineTaskDatasets(CLIENTS, CLIENTS, eval_preprocess_fn=in_pairs)
    first, again = (np.array(streamed(datasets.get_centralized_test_data())) for _ in range(2))
    assert first.shape == (18, 2)
    assert sorted(first.ravel()) == [10 * i + j for i in range(12) for j in range(3)]
    np.testing.assert_array_equal(first, again)
    assert BaselineTaskDatasets(CLIENTS, CENTRAL).get_centralized_test_data() is CENTRAL


def test_summary():
    lines = []
    BaselineTaskDatasets(CLIENTS, CENTRAL, CLIENTS, in_pairs).summary(lines.append)
    assert lines == [
        "Split      |Dataset Type |Number of Clients |",
        "=============================================",
        "Train      |Federated    |12                |",
        "Test       |Centralized  |N/A               |",
        "Validation |Federated    |12                |",
        "_____________________________________________",
        "Train Preprocess Function: True",
        "Eval Preprocess Function: False",
    ]


def model_fn(width=1):
    spec = (tf.TensorSpec([None, width]), tf.TensorSpec([None, 1]))
    return from_keras_model(keras.Sequential([keras.layers.Dense(1)]), keras.losses.Huber(), spec)


def test_a_task_checks_that_its_parts_fit():
    data = TestClientData({"a": ([[1.0]], [[2.0]])})
    datasets = BaselineTaskDatasets(data, data, None, lambda dataset: dataset.batch(2))
    with pytest.raises(AttributeError):
        BaselineTask(datasets, model_fn).model_fn = None
    with pytest.raises(ValueError, match="The model takes batches of"):
        BaselineTask(datasets, lambda: model_fn(width=2))
    for arguments, message in [
        ((data, model_fn), "datasets must be a BaselineTaskDatasets"),
        ((datasets, None), "model_fn must be callable"),
        ((datasets, keras.Sequential), "model_fn must return a VariableModel"),
    ]:
        with pytest.raises(TypeError, match=message):
            BaselineTask(*arguments)
