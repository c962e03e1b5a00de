"""The six tasks with their real models, on seven small, uneven synthetic clients."""

import functools
from unittest import mock

import numpy as np

from fedsuite import datasets, learning, tasks
from fedsuite.baselines import ClientSpec
from fedsuite.engine.fixed_shapes import FixedShapes

from . import tpu

SPEC = ClientSpec(num_epochs=1, batch_size=4)
NUM_CLIENTS = 7


def _uneven(clients, sizes):
    return datasets.TestClientData(
        {
            name: next(
                clients.create_tf_dataset_for_client(name).repeat().batch(size).as_numpy_iterator()
            )
            for name, size in zip(clients.client_ids, sizes, strict=True)
        }
    )


def _emnist():
    data = datasets.emnist.synthetic(NUM_CLIENTS, mean_examples=9)
    return data.train, data.test


def _characters():
    data = datasets.shakespeare.synthetic(NUM_CLIENTS, mean_examples=3)
    train = _uneven(data.train, sizes=[1, 1, 2, 1, 3, 2, 1])
    return tasks.create_character_prediction_task_from_datasets(SPEC, None, 20, train, data.test)


def _posts():
    return datasets.stackoverflow.synthetic(NUM_CLIENTS, num_words=1500, mean_examples=12)


def _words():
    data = _posts()
    return tasks.create_word_prediction_task_from_datasets(
        SPEC, None, 6, data.words, 1, data.train, data.test, None
    )


def _tags():
    data = _posts()
    return tasks.create_tag_prediction_task_from_datasets(
        SPEC, None, data.words, data.tags, data.train, data.test, None
    )


def _images():
    data = datasets.cifar100.synthetic(NUM_CLIENTS, mean_examples=7)
    uneven = _uneven(data.train, sizes=range(1, 8))
    return tasks.create_image_classification_task_from_datasets(
        SPEC, None, "resnet18", 12, 12, True, uneven, data.test
    )


_BUILDERS = {
    "emnist_character": lambda: tasks.create_character_recognition_task_from_datasets(
        SPEC, None, "cnn_dropout", False, *_emnist()
    ),
    "emnist_autoencoder": lambda: tasks.create_autoencoder_task_from_datasets(
        SPEC, None, *_emnist()
    ),
    "shakespeare_character": _characters,
    "stackoverflow_word": _words,
    "stackoverflow_tag": _tags,
    "cifar100_image": _images,
}
NAMES = list(_BUILDERS)
_RATES = {"emnist_autoencoder": 10.0, "emnist_character": 0.02, "cifar100_image": 0.002}


@functools.cache
def task(name):
    return _BUILDERS[name]()


def two_rounds(name, devices):
    """How far two rounds of FedAvg move each weight, and the second round's metrics."""
    optimizer = learning.optimizers.build_sgdm(_RATES.get(name, 0.5))
    process = learning.build_weighted_fed_avg(
        task(name).model_fn, optimizer, seed=0, devices=devices
    )
    cohort = task(name).datasets.sample_train_clients(NUM_CLIENTS, random_seed=0)
    assert len({client.records.count for client in cohort}) > 2
    first = process.initialize()
    last, metrics = process.next(process.next(first, cohort).state, cohort)
    pairs = zip(
        last.global_model_weights.trainable, first.global_model_weights.trainable, strict=True
    )
    return np.concatenate([np.ravel(b - a) for b, a in pairs]), metrics["client_work"]["train"]


@functools.cache
def on_one_lane(name):
    return two_rounds(name, "cpu:1")


def assert_close(name, moved):
    """Returns the error of the weights' change, relative to that change on one lane."""
    expected, _ = on_one_lane(name)
    error = np.linalg.norm(moved - expected) / np.linalg.norm(expected)
    assert error < 1e-3
    return error


def assert_like_one_lane(name, devices):
    moved, metrics = two_rounds(name, devices)
    expected = on_one_lane(name)[1]
    np.testing.assert_allclose(list(metrics.values()), list(expected.values()), rtol=1e-4)
    return assert_close(name, moved)


def compiled_shapes_while(run):
    """Each `FixedShapes` that the engine compiles during `run()`."""
    replicated = FixedShapes.replicated
    with mock.patch.object(FixedShapes, "replicated", autospec=True, side_effect=replicated) as spy:
        run()
    return [call.args[0] for call in spy.call_args_list]


def assert_passes_tpu_bridge(shapes):
    """Traces the very program that ran, under a `TPUStrategy`, and lowers it."""
    strategy = tpu.stub_strategy()
    function = shapes.replicated(strategy).get_concrete_function(*shapes.argument_specs)
    tpu.assert_passes_bridge(function, strategy)
