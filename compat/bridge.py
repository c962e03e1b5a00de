"""Hands a task to real TensorFlow Federated, in an environment that has it."""

import importlib
from typing import Any

import tensorflow as tf

from ..baselines import BaselineTask
from ..datasets import ClientData


def to_tff(task: BaselineTask) -> Any:
    """The same task as a `tff.simulation.baselines.BaselineTask`, for TFF's own runtime."""
    try:
        tff: Any = importlib.import_module("tensorflow_federated")
    except ImportError as error:
        raise ImportError(
            "`to_tff` needs real TensorFlow Federated, which only installs in an environment of "
            "its own. See docs/migration.md."
        ) from error
    ours = task.datasets
    datasets = tff.simulation.baselines.BaselineTaskDatasets(
        *(_split(tff, each) for each in (ours.train_data, ours.test_data, ours.validation_data)),
        ours.train_preprocess_fn,
        ours.eval_preprocess_fn,
    )

    def model_fn() -> Any:
        model: Any = task.model_fn()
        several = len(model.losses) > 1
        return tff.learning.models.from_keras_model(
            model.keras_model,
            model.losses if several else model.losses[0],
            datasets.element_type_structure,
            model.loss_weights if several else None,
            model.own_metrics,
        )

    return tff.simulation.baselines.BaselineTask(datasets, model_fn)


def _split(tff: Any, split: Any) -> Any:
    if not isinstance(split, ClientData):
        return split

    class Clients(tff.simulation.datasets.ClientData):
        """Each client's records go to TFF as constants, so any of our sources will do."""

        client_ids = property(lambda self: split.client_ids)
        element_type_structure = property(lambda self: split.element_type_structure)
        serializable_dataset_fn = property(lambda self: split.serializable_dataset_fn)

        def create_tf_dataset_for_client(self, client_id: str) -> tf.data.Dataset:
            return split.create_tf_dataset_for_client(client_id)

        def create_tf_dataset_from_all_clients(self, seed: int | None = None) -> tf.data.Dataset:
            return split.create_tf_dataset_from_all_clients(seed)

    return Clients()
