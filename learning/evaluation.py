"""Evaluation: over clients, for each client, or on one pooled dataset."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import Any, Unpack

import tensorflow as tf

from ..engine import (
    Batch,
    ClientPass,
    ClientProgram,
    Job,
    PassResult,
    Report,
    Runner,
    add,
    as_cohorts,
)
from ..models import ModelWeights
from .client_memory import ClientMemory
from .cohort import as_clients, client_seeds, names_of
from .process import LearningProcess, fitted_weights
from .setup import ModelFn, SetupOptions, set_up, to_numpy
from .state import LearningAlgorithmState, LearningProcessOutput


def _step(weights: ModelWeights, state: tuple[()], batch: Batch) -> tuple[()]:
    batch.evaluate(weights)
    return state


def _finish(weights: ModelWeights, result: PassResult) -> Report:
    return Report(tf.constant(True), result.metrics, {}, result.metrics)


_PROGRAM = ClientProgram(
    lambda weights, shared, own, seed: weights, [ClientPass(lambda weights: (), _step)], _finish
)


class Evaluator:
    """Scores weights, with `training=False`, on preprocessed datasets."""

    def __init__(self, model_fn: ModelFn, **options: Unpack[SetupOptions]) -> None:
        self.setup = set_up(model_fn, **options)
        self._runner = Runner(self.setup.model, _PROGRAM, self.setup.placement)

    def centralized(self, weights: ModelWeights, dataset: tf.data.Dataset) -> OrderedDict[str, Any]:
        """The metrics over one dataset, such as `get_centralized_test_data()`, of any size."""
        weights = fitted_weights(weights, self.setup.first_weights)
        totals = (self.totals(weights, cohort) for cohort in as_cohorts(dataset))
        return self.finalize(functools.reduce(add, totals, self.setup.pure_model.no_metrics()))

    def per_client(
        self, weights: ModelWeights, client_data: Iterable[Any]
    ) -> list[OrderedDict[str, Any]]:
        """Each client's own metrics, in the order given."""
        totals: dict[int, Any] = {}
        weights = fitted_weights(weights, self.setup.first_weights)
        self._runner.run(weights, (), self._jobs(as_clients(client_data)), totals.__setitem__)
        return [self.finalize(totals[place]) for place in sorted(totals)]

    def totals(self, weights: ModelWeights, clients: Sequence[Any]) -> Any:
        return self._runner.run(weights, (), self._jobs(clients)).sums

    def finalize(self, totals: Any) -> OrderedDict[str, Any]:
        return to_numpy(self.setup.finalize(totals))

    def _jobs(self, clients: Sequence[Any]) -> list[Job]:
        names = names_of(clients)
        # The same draws every time, so that scores of different rounds are of the same examples.
        return list(map(Job, names, clients, client_seeds(self.setup.seed, 0, names)))


def build_fed_eval(
    model_fn: ModelFn, *, metrics_aggregation_process: None = None, **options: Unpack[SetupOptions]
) -> LearningProcess:
    """Federated evaluation. Load weights with `set_model_weights`; totals add up across rounds."""
    if metrics_aggregation_process is not None:
        raise ValueError("`metrics_aggregation_process` must be None: totals are summed.")
    evaluator = Evaluator(model_fn, **options)
    setup = evaluator.setup

    def initialize() -> LearningAlgorithmState:
        totals = setup.pure_model.no_metrics()
        return LearningAlgorithmState(
            setup.first_weights, (), totals, (), (), 0, setup.seed, ClientMemory()
        )

    def run_round(state: LearningAlgorithmState, clients: list[Any]) -> LearningProcessOutput:
        current = evaluator.totals(state.global_model_weights, clients)
        total = add(state.client_work, current)
        scores = OrderedDict(
            current_round_metrics=evaluator.finalize(current),
            total_rounds_metrics=evaluator.finalize(total),
        )
        metrics = OrderedDict(
            distributor=(),
            client_work=OrderedDict(eval=scores),
            aggregator=OrderedDict(mean_value=(), mean_weight=()),
            finalizer=(),
        )
        state = state._replace(client_work=total, round_num=state.round_num + 1)
        return LearningProcessOutput(state, metrics)

    return LearningProcess(initialize, run_round)
