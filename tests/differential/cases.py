"""What is run under both TFF and fedsuite. Each part of a case is a function of the `tff` module.

To cover another algorithm, add a row to `CASES` with its `algorithm`, and record again.
"""

import dataclasses
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from . import records


class Problem(NamedTuple):
    """A model, and functions from a client's id to its training and evaluation batches."""

    model_fn: Callable[[], Any]
    train_batches: Callable[[str], tf.data.Dataset]
    eval_batches: Callable[[str], tf.data.Dataset]


# TFF does not export its `_from_datasets` factories: this is where they are.
_TFF_MODULES = {
    "autoencoder": "emnist.autoencoder_tasks",
    "character_prediction": "shakespeare.char_prediction_tasks",
    "character_recognition": "emnist.char_recognition_tasks",
    "image_classification": "cifar100.image_classification_tasks",
    "tag_prediction": "stackoverflow.tag_prediction_tasks",
    "word_prediction": "stackoverflow.word_prediction_tasks",
}


def _factory(tff, name):
    module = "fedsuite.tasks"
    if tff.__name__ == "tensorflow_federated":
        module = f"{tff.__name__}.python.simulation.baselines.{_TFF_MODULES[name]}"
    preposition = "with" if name == "image_classification" else "from"
    return getattr(importlib.import_module(module), f"create_{name}_task_{preposition}_datasets")


def task(name, clients, *, spec=(2, 3, 7, 1), **options):
    """A baseline task. By default batches cross epochs, and the largest client is cut short."""

    def build(tff):
        data = tff.simulation.datasets.TestClientData(clients)
        splits = {"train_data": data, "test_data": data}
        if _TFF_MODULES[name].startswith("stackoverflow"):
            splits["validation_data"] = data
        client_spec = tff.simulation.baselines.ClientSpec(*spec)
        made = _factory(tff, name)(client_spec, None, **options, **splits)
        train = data.preprocess(made.datasets.train_preprocess_fn)
        test = data.preprocess(made.datasets.eval_preprocess_fn)
        return Problem(
            made.model_fn, train.create_tf_dataset_for_client, test.create_tf_dataset_for_client
        )

    return build


def small_model(tff):
    """A user's own Keras model on a user's own `tf.data` pipelines."""
    clients = records.regression()

    def batches(client_id):
        return tf.data.Dataset.from_tensor_slices(clients[client_id]).batch(3)

    def model_fn():
        model = keras.Sequential(
            [
                keras.Input((3,), dtype="int64"),
                keras.layers.Embedding(12, 4),
                keras.layers.Flatten(),
                keras.layers.Dense(5, "tanh", kernel_regularizer=keras.regularizers.L2(0.01)),
                keras.layers.Dense(2),
            ]
        )
        return tff.learning.models.from_keras_model(
            model,
            keras.losses.MeanSquaredError(),
            batches("a").element_spec,
            metrics=[keras.metrics.MeanAbsoluteError()],
        )

    return Problem(model_fn, batches, batches)


def algorithm(builder, *optimizers, **options):
    """`tff.learning.algorithms.<builder>`; an optimizer is given as `(name, *arguments)`."""

    def build(tff, model_fn):
        made = [
            getattr(tff.learning.optimizers, f"build_{name}")(*arguments)
            for name, *arguments in optimizers
        ]
        return getattr(tff.learning.algorithms, builder)(model_fn, *made, **options)

    return build


def fed_avg(*optimizers):
    return algorithm("build_weighted_fed_avg", *optimizers)


@dataclasses.dataclass(frozen=True)
class Case:
    """One comparison.

    Attributes:
        problem: From `tff` to a `Problem`.
        algorithm: From `tff` and a `model_fn` to a learning process; None trains nothing.
        cohorts: The clients of each round.
        rounds_only: Leaves out the batches, forward passes and evaluation another case covers.
        seeded_model: The model's own initial weights are seeded, and are compared too.
        kernel_scale: Multiplies the generated kernels.
        vectors: From a bias or scale as the model makes it, and noise in (-1, 1), to the one used.
        tolerance: The largest relative error of any tensor.
    """

    problem: Callable[[Any], Problem]
    algorithm: Callable[[Any, Callable[[], Any]], Any] | None = None
    cohorts: tuple[tuple[str, ...], ...] = (("a", "b", "c"), ("c", "b"), ("b", "a"))
    rounds_only: bool = False
    seeded_model: bool = False
    kernel_scale: float = 1.0
    vectors: Callable[[np.ndarray, np.ndarray], np.ndarray] = lambda own, noise: own + 0.1 * noise
    tolerance: float = 1e-5


def _recognition(model_id, only_digits=False, **options):
    clients = records.emnist(10 if only_digits else 62)
    return task(
        "character_recognition", clients, model_id=model_id, only_digits=only_digits, **options
    )


def _clear_of_zero(own, noise):
    """Normalisation scales near 0.03 and offsets of 0.1 or -0.1: few ReLU inputs are near 0.

    Among a ResNet's millions, some otherwise lie within rounding of 0. Their slopes are then 0 in
    one implementation and 1 in another, which moves a weight's change by several percent.
    """
    return np.where(own == 1, 0.03 * (1 + 0.1 * noise), 0.1 * np.sign(noise))


def _small(training, **options):
    return Case(small_model, training, rounds_only=True, **options)


_TAGS = task(
    "tag_prediction", records.stackoverflow(), word_vocab=records.WORDS, tag_vocab=records.TAGS
)
_SGD = ("sgdm", 0.1)
_OPTIMIZERS = {
    "momentum": ("sgdm", 0.1, 0.9),
    "adagrad": ("adagrad", 0.1),
    "adam": ("adam", 0.02),
    "yogi": ("yogi", 0.02),
}

CASES = {
    "emnist_2nn": Case(_recognition("2nn"), fed_avg(("sgdm", 0.02))),
    "emnist_2nn_debug_seed": Case(
        _recognition("2nn", only_digits=True, spec=(2, 3, None, 3), debug_seed=7),
        fed_avg(("sgdm", 0.02)),
        seeded_model=True,
    ),
    "emnist_2nn_clipped_probabilities": Case(_recognition("2nn"), kernel_scale=3.0),
    "emnist_cnn": Case(_recognition("cnn"), fed_avg(("sgdm", 0.01))),
    "emnist_cnn_dropout": Case(_recognition("cnn_dropout", debug_seed=1), seeded_model=True),
    "emnist_autoencoder": Case(
        task("autoencoder", records.emnist(62)), fed_avg(("sgdm", 8.0)), kernel_scale=4.0
    ),
    "shakespeare": Case(
        task("character_prediction", records.shakespeare(), sequence_length=8),
        fed_avg(("sgdm", 0.5)),
        kernel_scale=1.5,
    ),
    "stackoverflow_word": Case(
        task(
            "word_prediction",
            records.stackoverflow(),
            sequence_length=6,
            vocab=records.WORDS,
            num_out_of_vocab_buckets=3,
        ),
        fed_avg(("sgdm", 0.2)),
    ),
    "stackoverflow_tag": Case(_TAGS, fed_avg(("sgdm", 2.0))),
    "stackoverflow_tag_momentum_adagrad": Case(
        _TAGS, fed_avg(("sgdm", 2.0, 0.9), ("adagrad", 0.5)), rounds_only=True
    ),
    "cifar100_resnet18": Case(
        task(
            "image_classification",
            records.cifar(),
            spec=(1, 3, None, 1),
            model_id="resnet18",
            crop_height=24,
            crop_width=24,
            distort_train_images=False,
        ),
        fed_avg(("sgdm", 0.2)),
        vectors=_clear_of_zero,
        tolerance=1e-4,
    ),
    "weighted": Case(small_model, fed_avg(_SGD)),
    "unweighted": _small(algorithm("build_unweighted_fed_avg", _SGD)),
    **{f"client_{name}": _small(fed_avg(each)) for name, each in _OPTIMIZERS.items()},
    **{f"server_{name}": _small(fed_avg(_SGD, each)) for name, each in _OPTIMIZERS.items()},
    "non_finite_and_empty_clients": _small(
        fed_avg(_SGD), cohorts=(("a", "nan", "c"), ("empty", "b"), ("inf", "c", "empty"))
    ),
    "no_usable_client": _small(
        fed_avg(_SGD, _OPTIMIZERS["adam"]), cohorts=(("a", "b"), ("nan", "empty"), ("c",))
    ),
    "unweighted_empty_client": _small(
        algorithm("build_unweighted_fed_avg", _SGD),
        cohorts=(("a", "empty"), ("b", "c"), ("empty", "c", "a")),
    ),
}
