"""From an experiment's names to its data and its task."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

from .. import tasks
from ..baselines import BaselineTask, ClientSpec
from ..datasets import FederatedData, select
from ..datasets.cache_folder import sampled_digest
from ..datasets.federated_data import fingerprint_of
from .presets import is_custom, table

Settings = Any
"""A resolved `Experiment`: whatever applies to it is no longer None."""


class _Entry(NamedTuple):
    """What to ask the module of its kind of data for, and the task on what it gives."""

    data_options: Callable[[Settings], dict[str, Any]]
    build: Callable[[Settings, ClientSpec, FederatedData], BaselineTask]


def _fed_prox_options(experiment: Settings) -> dict[str, Any]:
    options = {"alpha": experiment.synthetic_alpha, "beta": experiment.synthetic_beta}
    if experiment.data == "synthetic":
        return options
    if set(options.values()) != {None}:
        raise ValueError(
            "synthetic_alpha and synthetic_beta have an effect on synthetic data only."
        )
    return {}


TASKS = {
    "emnist_character": _Entry(
        lambda e: {"only_digits": e.only_digits},
        lambda e, spec, data: tasks.create_character_recognition_task_from_datasets(
            spec, None, e.model, e.only_digits, data.train, data.test
        ),
    ),
    "emnist_autoencoder": _Entry(
        lambda e: {"only_digits": e.only_digits},
        lambda e, spec, data: tasks.create_autoencoder_task_from_datasets(
            spec, None, data.train, data.test
        ),
    ),
    "shakespeare_character": _Entry(
        lambda e: {},
        lambda e, spec, data: tasks.create_character_prediction_task_from_datasets(
            spec, None, e.sequence_length, data.train, data.test
        ),
    ),
    "stackoverflow_word": _Entry(
        lambda e: {"num_words": e.word_vocab_size},
        lambda e, spec, data: tasks.create_word_prediction_task_from_datasets(
            spec, None, e.sequence_length, data.words, 1, data.train, data.test, data.validation
        ),
    ),
    "stackoverflow_tag": _Entry(
        lambda e: {"num_words": e.word_vocab_size, "num_tags": e.tag_vocab_size},
        lambda e, spec, data: tasks.create_tag_prediction_task_from_datasets(
            spec, None, data.words, data.tags, data.train, data.test, data.validation
        ),
    ),
    "cifar100_image": _Entry(
        lambda e: {},
        lambda e, spec, data: tasks.create_image_classification_task_from_datasets(
            spec, None, e.model, e.crop_size, e.crop_size, e.distort_images, data.train, data.test
        ),
    ),
    "landmark": _Entry(
        lambda e: {},
        lambda e, spec, data: tasks.create_landmark_classification_task_from_datasets(
            spec, None, data.train, data.test
        ),
    ),
    "tabular": _Entry(
        _fed_prox_options,
        lambda e, spec, data: tasks.create_tabular_task_from_datasets(
            spec,
            None,
            e.model,
            len(data.label_names) or None,
            data.train,
            data.test,
            data.validation,
        ),
    ),
}


def build_task(experiment: Settings) -> tuple[BaselineTask, FederatedData]:
    """The task of a resolved experiment, and what is known of its data."""
    spec = ClientSpec(
        experiment.client_epochs_per_round,
        experiment.client_batch_size,
        experiment.max_elements_per_client,
    )
    if is_custom(experiment.task):
        return _custom_task(experiment, spec)
    entry, kind = TASKS[experiment.task], table("defaults")["data_kinds"][experiment.task]
    data = select(experiment, kind, **entry.data_options(experiment))
    return entry.build(experiment, spec, data), data


def _custom_task(experiment: Settings, spec: ClientSpec) -> tuple[BaselineTask, FederatedData]:
    """Calls `factory(spec)`, or `factory(spec, data)` if the experiment names data."""
    for name in experiment.given():
        raise ValueError(f"{experiment.task} reads its own data; leave {name} out.")
    module_name, _, factory_name = experiment.task.partition(":")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # An installed command does not look there by itself.
    try:
        factory = getattr(importlib.import_module(module_name), factory_name)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise ValueError(f"Cannot load the task {experiment.task}: {error}.") from error
    task = factory(spec) if experiment.data == "synthetic" else factory(spec, experiment.data)
    if not isinstance(task, BaselineTask):
        raise ValueError(f"{experiment.task} must return a BaselineTask, found {task!r}.")
    splits: Any = task.datasets  # its test data may be central
    train = splits.train_data
    first = train.create_tf_dataset_for_client(train.client_ids[0]).take(16)
    sample = [column for record in first.as_numpy_iterator() for column in tf.nest.flatten(record)]
    if Path(experiment.data).is_file():
        sample.append(sampled_digest(Path(experiment.data)))
    return task, FederatedData(
        train=train,
        test=splits.test_data,
        validation=splits.validation_data,
        description=f"the data of {experiment.task}",
        is_synthetic=False,
        fingerprint=fingerprint_of(list(train.client_ids), *sample),
    )
