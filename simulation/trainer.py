"""An experiment's task, process and evaluation, with no files involved."""

from __future__ import annotations

import functools
import time
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from ..datasets import ClientData, RecordDataset
from ..learning import Evaluator, LearningAlgorithmState, build_process
from ..mesh import place
from .experiment import Experiment
from .metrics_file import Row, flatten
from .process_catalog import build_algorithm
from .sampling import build_uniform_sampling_fn
from .task_catalog import Settings, build_task


class Trainer:
    """Everything that a round needs. `step` depends on nothing but the state it is given."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment.resolved()
        settings: Settings = self.experiment
        self.placement = place(settings.devices)  # First: joining a cluster precedes all else.
        algorithm = build_algorithm(settings)
        keras.utils.set_random_seed(settings.seed)
        self.task, self.data = build_task(settings)
        self._clients = self.task.datasets.preprocessed_train_data
        if settings.clients_per_round > len(self._clients.client_ids):
            raise ValueError(
                f"clients_per_round is {settings.clients_per_round}, but {self.data.description} "
                f"has only {len(self._clients.client_ids)} training clients. Ask for fewer."
            )
        self._options: dict[str, Any] = {"seed": settings.seed, "devices": self.placement}
        self.process = build_process(self.task.model_fn, algorithm, **self._options)
        self._sample = build_uniform_sampling_fn(self._clients.client_ids, False, settings.seed)

    def step(self, state: LearningAlgorithmState) -> tuple[LearningAlgorithmState, Row]:
        """The next state, and its round's row of `metrics.csv` apart from evaluation."""
        began, settings = time.perf_counter(), self.experiment
        ids = self._sample(state.round_num + 1, settings.clients_per_round)
        datasets = map(self._clients.create_tf_dataset_for_client, ids)
        state, metrics = self.process.next(state, datasets)
        row = {"round": state.round_num, "seconds": round(time.perf_counter() - began, 4)}
        return state, row | flatten(metrics.pop("client_work")) | flatten(metrics)

    def evaluate(self, state: LearningAlgorithmState) -> Mapping[str, Any]:
        return self.evaluator.centralized(state.global_model_weights, self._test_batches)

    def keras_model(self, state: LearningAlgorithmState) -> keras.Model:
        model = self.evaluator.setup.model
        state.global_model_weights.assign_weights_to(model)
        return model.keras_model

    @functools.cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator(self.task.model_fn, **self._options)

    @functools.cached_property
    def _test_batches(self) -> tf.data.Dataset:
        datasets, settings = self.task.datasets, self.experiment
        records = datasets.test_data
        if isinstance(records, ClientData):
            records = records.create_tf_dataset_from_all_clients(seed=0)
        if isinstance(records, RecordDataset):
            records = records.head(settings.max_eval_examples)
        else:
            records = records.take(settings.max_eval_examples)
        preprocess = datasets.eval_preprocess_fn
        return records if preprocess is None else preprocess(records)
