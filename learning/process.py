"""The object that users call: `initialize` once, then `next` for each round."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypedDict, Unpack

import numpy as np
import tensorflow as tf

from ..engine import SEED_SPEC
from ..mesh import Devices
from ..models import ModelWeights
from .algorithm import Algorithm, Client, Personalization
from .client_memory import DEFAULT_BUDGET
from .cohort import as_clients
from .optimizers import hparams_of, with_hparams
from .personalization import PersonalEvaluator, PersonalizedMetrics
from .rounds import ClientHook, Rounds
from .setup import ModelFn, SetupOptions, set_up
from .state import LearningAlgorithmState, LearningProcessOutput

_WITH_HPARAMS = ("client_work", "finalizer")


class RunOptions(TypedDict, total=False):
    """The keyword arguments of a builder that TFF does not have.

    Attributes:
        seed: See `SetupOptions`.
        devices: See `SetupOptions`.
        client_hook: Is called with each usable `ClientUpdate`.
        client_memory_bytes: The RAM for what clients keep between rounds, 1 GiB by default. The
            rest goes to temporary files.
    """

    seed: int | None
    devices: Devices
    client_hook: ClientHook | None
    client_memory_bytes: int


class ProcessOptions(SetupOptions, RunOptions, total=False):
    """Keyword arguments of every builder."""


@dataclasses.dataclass(frozen=True)
class LearningProcess:
    """Training or evaluation, as a first state and a function from one state to the next.

    Attributes:
        evaluate_personalized: None unless clients have models of their own. Then
            `(state, test_data, train_data=None)`, with a dataset for each client in each list,
            gives their `PersonalizedMetrics`. Where the model has to be trained first and there is
            no `train_data`, the even test batches train it and the odd ones score it.
    """

    initialize: Callable[[], LearningAlgorithmState]
    run_round: Callable[[LearningAlgorithmState, list[Any]], LearningProcessOutput]
    evaluate_personalized: Callable[..., PersonalizedMetrics] | None = None

    def next(
        self, state: LearningAlgorithmState, client_data: Iterable[Any]
    ) -> LearningProcessOutput:
        """One round, on a preprocessed dataset (or a list of batches) for each client."""
        return self.run_round(state, as_clients(client_data))

    def get_model_weights(self, state: LearningAlgorithmState) -> ModelWeights:
        return state.global_model_weights.convert_variables_to_arrays()

    def set_model_weights(
        self, state: LearningAlgorithmState, weights: ModelWeights
    ) -> LearningAlgorithmState:
        weights = fitted_weights(weights, state.global_model_weights)
        return state._replace(global_model_weights=weights)

    def get_hparams(self, state: LearningAlgorithmState) -> OrderedDict[str, Any]:
        return OrderedDict(
            (part, tf.nest.map_structure(np.float32, hparams_of(getattr(state, part))))
            for part in _WITH_HPARAMS
        )

    def set_hparams(
        self, state: LearningAlgorithmState, hparams: Mapping[str, Mapping[str, Any]]
    ) -> LearningAlgorithmState:
        if not set(hparams) <= set(_WITH_HPARAMS):
            raise ValueError(f"Expected the keys {list(_WITH_HPARAMS)}, found {list(hparams)}.")
        parts = {part: with_hparams(getattr(state, part), new) for part, new in hparams.items()}
        return state._replace(**parts)


def fitted_weights(weights: ModelWeights, like: ModelWeights) -> ModelWeights:
    """`weights` as tensors of the same types as `like`, safe from later changes to the arrays."""
    weights = ModelWeights(*weights)
    weights.check_fits(like)

    def fitted(value: Any, model: Any) -> tf.Tensor:
        return tf.cast(value if isinstance(value, tf.Tensor) else np.array(value), model.dtype)

    return ModelWeights(*(list(map(fitted, *pair)) for pair in zip(weights, like, strict=True)))


def build_process(
    model_fn: ModelFn, algorithm: Algorithm, **options: Unpack[ProcessOptions]
) -> LearningProcess:
    """The process that runs `algorithm` on the model."""
    client_hook = options.pop("client_hook", None)
    memory_bytes = options.pop("client_memory_bytes", DEFAULT_BUDGET)
    if not memory_bytes >= 0:
        raise ValueError(f"`client_memory_bytes` must be nonnegative, found {memory_bytes}.")
    setup_options: dict[str, Any] = dict(options)
    setup = set_up(model_fn, **setup_options)
    rounds = Rounds(setup, algorithm, client_hook, memory_bytes)
    if algorithm.personalization is None:
        return LearningProcess(rounds.first_state, rounds.run)
    evaluator = PersonalEvaluator(setup, algorithm.personalization, rounds.client)

    def evaluate_personalized(
        state: LearningAlgorithmState,
        test_data: Iterable[Any],
        train_data: Iterable[Any] | None = None,
    ) -> PersonalizedMetrics:
        tests, recall = as_clients(test_data), rounds.recall(state)
        if tf.nest.flatten(rounds.client.memory):
            rounds.names_of(tests)
        weights, broadcast = state.global_model_weights, state.client_work
        return evaluator.run(weights, tests, train_data, broadcast, lambda name: recall(name)[0])

    return LearningProcess(rounds.first_state, rounds.run, evaluate_personalized)


def build_personalized_eval(
    model_fn: ModelFn, personalization: Personalization, **options: Unpack[SetupOptions]
) -> Callable[..., PersonalizedMetrics]:
    """Like a process's `evaluate_personalized`, but from `ModelWeights` in place of a state."""
    setup = set_up(model_fn, **options)
    client = Client(setup.first_weights, (), (), (), SEED_SPEC)
    evaluator = PersonalEvaluator(setup, personalization, client)

    def evaluate(
        weights: ModelWeights, test_data: Iterable[Any], train_data: Iterable[Any] | None = None
    ) -> PersonalizedMetrics:
        return evaluator.run(fitted_weights(weights, setup.first_weights), test_data, train_data)

    return evaluate
