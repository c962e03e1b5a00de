"""An experiment's task, process and scoring, with no files involved."""

from __future__ import annotations

import time
from typing import Any

import keras

from ..learning import Evaluator, LearningAlgorithmState, build_process
from ..learning.privacy import Sampling
from ..mesh import place
from .aggregator_catalog import build_aggregator, with_solved_noise
from .experiment import Experiment
from .metrics_file import Row, flatten
from .process_catalog import build_algorithm
from .sampling import build_uniform_sampling_fn, next_cohort
from .scoring import Scorer
from .task_catalog import Settings, build_task


class Trainer:
    """Everything that a round needs. `step` depends on nothing but the state it is given.

    Attributes:
        experiment: Resolved, and with the noise that a target epsilon comes to.
        evaluate: From a state to its metrics on the test data.
    """

    def __init__(self, experiment: Experiment) -> None:
        settings: Settings = experiment.resolved()
        self.placement = place(settings.devices)  # First: joining a cluster precedes all else.
        keras.utils.set_random_seed(settings.seed)
        self.task, self.data = build_task(settings)
        self._clients = self.task.datasets.preprocessed_train_data
        ids, size = self._clients.client_ids, settings.clients_per_round
        if size > len(ids):
            raise ValueError(
                f"clients_per_round is {size}, but {self.data.description} has only {len(ids)} "
                "training clients. Ask for fewer."
            )
        self._sampling = Sampling(settings.client_sampling, len(ids), size)
        self._as_tff_samples = build_uniform_sampling_fn(ids, random_seed=settings.seed)
        self.experiment = settings = with_solved_noise(settings, self._sampling)
        aggregator = build_aggregator(settings, self._sampling)
        algorithm = build_algorithm(settings, self.task, aggregator)
        options: dict[str, Any] = {"seed": settings.seed, "devices": self.placement}
        self.process = build_process(self.task.model_fn, algorithm, **options)
        self.evaluator = Evaluator(self.task.model_fn, **options)
        self.evaluate = Scorer(
            self.task.datasets,
            self.evaluator,
            self.process,
            settings.max_eval_examples,
            self.data.shares_clients,
        )

    def step(self, state: LearningAlgorithmState) -> tuple[LearningAlgorithmState, Row]:
        """The next state, and its round's row of `metrics.csv` apart from evaluation."""
        began = time.perf_counter()
        datasets = map(self._clients.create_tf_dataset_for_client, self.cohort_after(state))
        state, metrics = self.process.next(state, datasets)
        row = {"round": state.round_num, "seconds": round(time.perf_counter() - began, 4)}
        return state, row | flatten(metrics.pop("client_work")) | flatten(metrics)

    def cohort_after(self, state: LearningAlgorithmState) -> list[str]:
        if self._sampling.kind == "uniform" and not state.privacy:
            return self._as_tff_samples(state.round_num + 1, self.experiment.clients_per_round)
        return next_cohort(self._sampling, state, self._clients.client_ids)

    def keras_model(self, state: LearningAlgorithmState) -> keras.Model:
        model = self.evaluator.setup.model
        state.global_model_weights.assign_weights_to(model)
        return model.keras_model
