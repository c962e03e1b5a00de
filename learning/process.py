"""The object that users call: `initialize` once, then `next` for each round."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Unpack

import numpy as np
import tensorflow as tf

from ..models import ModelWeights
from .algorithm import Algorithm
from .cohort import as_clients
from .optimizers import hparams_of, with_hparams
from .rounds import ClientHook, Rounds
from .setup import ModelFn, SetupOptions, set_up
from .state import LearningAlgorithmState, LearningProcessOutput

_WITH_HPARAMS = ("client_work", "finalizer")


class ProcessOptions(SetupOptions, total=False):
    """`SetupOptions`, and `client_hook`, which is called with each usable `ClientUpdate`."""

    client_hook: ClientHook | None


@dataclasses.dataclass(frozen=True)
class LearningProcess:
    """Training or evaluation, as a first state and a function from one state to the next."""

    initialize: Callable[[], LearningAlgorithmState]
    run_round: Callable[[LearningAlgorithmState, list[Any]], LearningProcessOutput]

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
    setup_options: dict[str, Any] = dict(options)
    rounds = Rounds(set_up(model_fn, **setup_options), algorithm, client_hook)
    return LearningProcess(rounds.first_state, rounds.run)
