"""An experiment's task, process and scoring, with no files involved."""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Iterator
from typing import Any

import keras

from ..baselines import BaselineTask
from ..datasets import ClientData, FederatedData, ReadAhead
from ..learning import Evaluator, LearningAlgorithmState, build_process
from ..learning.privacy import Sampling
from ..mesh import Placement, place
from .aggregator_catalog import build_aggregator, with_solved_noise
from .experiment import Experiment
from .metrics_file import Row, flatten
from .process_catalog import build_algorithm
from .sampling import build_uniform_sampling_fn, draw_cohort, next_cohort, sampling_key
from .scoring import Scorer
from .task_catalog import Settings, build_task

Loaded = tuple[Placement, BaselineTask, FederatedData]


def load(settings: Settings) -> Loaded:
    placement = place(settings.devices)  # First: joining a cluster precedes all else.
    keras.utils.set_random_seed(settings.seed)
    return placement, *build_task(settings)


def is_score(column: str) -> bool:
    """Whether a column of `metrics.csv` is one that only evaluation rounds fill."""
    return column.startswith(("eval/", "validation/", "eval_train/"))


class Trainer:
    """Everything that a round needs. `step` depends on nothing but the state it is given.

    Attributes:
        experiment: Resolved, and with the noise that a target epsilon comes to.
    """

    def __init__(self, experiment: Experiment, loaded: Loaded | None = None) -> None:
        settings: Settings = experiment.resolved()
        self.placement, self.task, self.data = loaded or load(settings)
        if settings.held_out_share:
            self.task, self.data = _holding_out(self.task, self.data, settings.held_out_share)
        self._clients = self.task.datasets.preprocessed_train_data
        ids, size = self._clients.client_ids, settings.clients_per_round
        if size > len(ids):
            raise ValueError(
                f"clients_per_round is {size}, but {self.data.description} has only {len(ids)} "
                "training clients. Ask for fewer."
            )
        self._sampling = Sampling(settings.client_sampling, len(ids), size)
        self._as_tff_samples = build_uniform_sampling_fn(ids, random_seed=settings.seed)
        self._read_ahead = ReadAhead(self.task.datasets.train_data)
        self.experiment = settings = with_solved_noise(settings, self._sampling)
        aggregator = build_aggregator(settings, self._sampling)
        algorithm = build_algorithm(settings, self.task, aggregator)
        options: dict[str, Any] = {"seed": settings.seed, "devices": self.placement}
        self.process = build_process(self.task.model_fn, algorithm, **options)
        self.evaluator = Evaluator(self.task.model_fn, **options)
        datasets = self.task.datasets
        splits = {"eval": datasets.test_data, "validation": datasets.validation_data}
        splits["eval_train"] = datasets.train_data if settings.eval_on_train else None
        self._scorers = {
            name: self.scorer(records, settings.max_eval_examples, name == "eval_train")
            for name, records in splits.items()
            if records is not None
        }

    def scorer(self, records: Any, max_examples: int, is_train: bool) -> Scorer:
        own_models, shared = (
            self.process.evaluate_personalized,
            is_train or self.data.shares_clients,
        )
        return Scorer(self.task.datasets, records, self.evaluator, max_examples, own_models, shared)

    def scores(self, state: LearningAlgorithmState) -> Row:
        """The columns of `metrics.csv` that an evaluation round adds."""
        return flatten({name: scorer(state) for name, scorer in self._scorers.items()})

    def step(self, state: LearningAlgorithmState) -> tuple[LearningAlgorithmState, Row]:
        """The next state, and its round's row of `metrics.csv` apart from evaluation."""
        began = time.perf_counter()
        datasets = map(self._clients.create_tf_dataset_for_client, self.cohort_after(state))
        if state.round_num + 2 <= self.experiment.total_rounds:
            self._read_ahead(self._cohort_after_next(state))
        state, metrics = self.process.next(state, datasets)
        row = {"round": state.round_num, "seconds": round(time.perf_counter() - began, 4)}
        return state, row | flatten(metrics.pop("client_work")) | flatten(metrics)

    def cohort_after(self, state: LearningAlgorithmState) -> list[str]:
        if self._sampling.kind == "uniform" and not state.privacy:
            return self._as_tff_samples(state.round_num + 1, self.experiment.clients_per_round)
        return next_cohort(self._sampling, state, self._clients.client_ids)

    def _cohort_after_next(self, state: LearningAlgorithmState) -> Iterator[str]:
        """A generator, so that the thread that reads them also draws them."""
        ids, round_num = self._clients.client_ids, state.round_num + 2
        if self._sampling.kind == "uniform" and not state.privacy:
            yield from self._as_tff_samples(round_num, self.experiment.clients_per_round)
        else:
            yield from (ids[k] for k in draw_cohort(self._sampling, sampling_key(state), round_num))

    def keras_model(self, state: LearningAlgorithmState) -> keras.Model:
        model = self.evaluator.setup.model
        state.global_model_weights.assign_weights_to(model)
        return model.keras_model


def _holding_out(
    task: BaselineTask, data: FederatedData, share: float
) -> tuple[BaselineTask, FederatedData]:
    """The same clients whatever the seed, so that all runs are validated alike."""
    if task.datasets.validation_data is not None:
        raise ValueError(f"{data.description} has a validation split; leave held_out_share out.")
    population = len(data.train.client_ids)
    count = max(1, round(share * population))
    if count >= population:
        raise ValueError(f"held_out_share leaves none of the {population} clients to train.")
    train, held_out = ClientData.train_test_client_split(task.datasets.train_data, count, seed=0)
    datasets = dataclasses.replace(task.datasets, train_data=train, validation_data=held_out)
    data = dataclasses.replace(data, train=train, validation=held_out)
    return dataclasses.replace(task, datasets=datasets), data
