"""From an experiment's names to its optimizers, its algorithm and its conditions."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..baselines import BaselineTask
from ..learning import Algorithm, ClientWeighting, algorithms, conditions, optimizers
from ..learning.aggregators import Aggregator
from .experiment import OptimizerName, Schedule
from .task_catalog import Settings

_OPTIMIZERS: dict[OptimizerName, Callable[..., optimizers.Optimizer]] = {
    "sgd": optimizers.build_sgdm,
    "adagrad": optimizers.build_adagrad,
    "adam": optimizers.build_adam,
    "yogi": optimizers.build_yogi,
    "adamw": optimizers.build_adamw,
    "rmsprop": optimizers.build_rmsprop,
}

_KEYWORDS = {
    "momentum": "momentum",
    "epsilon": "epsilon",
    "epsilon_outside_root": "epsilon_outside_root",
    "initial_accumulator": "initial_preconditioner_value",
}

# The share of the first rate that is left after `t` times `decay_rounds`.
_DECAYS: dict[Schedule, Callable[[Any], Any]] = {
    "inverse_sqrt": lambda t: tf.math.rsqrt(1 + t),
    "staircase": lambda t: 0.1 ** tf.floor(t),
    "cosine": lambda t: (1 + tf.cos(math.pi * tf.minimum(t, 1.0))) / 2,
}


def _local(task: BaselineTask, layers: str) -> Any:
    parts = [part.strip() for part in layers.split(",")]
    chosen = [int(part) if part.removeprefix("-").isdecimal() else part for part in parts]
    return algorithms.local_weights(task.model_fn, chosen)


# `usual` is the client optimizer, the server optimizer, the aggregator and the weighting.
ALGORITHMS: dict[str, Callable[[Settings, BaselineTask, Any], Algorithm]] = {
    "fed_avg": lambda e, task, usual: algorithms.fed_avg(*usual),
    "fed_sgd": lambda e, task, usual: algorithms.fed_sgd(*usual[1:]),
    "fed_prox": lambda e, task, usual: algorithms.fed_prox(
        *usual, proximal_strength=e.proximal_strength
    ),
    "fed_nova": lambda e, task, usual: algorithms.fed_nova(*usual),
    "scaffold": lambda e, task, usual: algorithms.scaffold(
        *usual, num_clients=len(task.datasets.train_data.client_ids)
    ),
    "mime": lambda e, task, usual: algorithms.mime(*usual),
    "mime_lite": lambda e, task, usual: algorithms.mime_lite(*usual),
    "q_fed_avg": lambda e, task, usual: algorithms.q_fed_avg(*usual, q=e.fairness),
    "fed_buff": lambda e, task, usual: algorithms.fed_buff(*usual, concurrency=e.concurrency),
    "centralized": lambda e, task, usual: algorithms.centralized(usual[0]),
    "ditto": lambda e, task, usual: algorithms.ditto(*usual, proximal_strength=e.proximal_strength),
    "fed_per": lambda e, task, usual: algorithms.fed_per(
        *usual, local=_local(task, e.local_layers)
    ),
    "fed_bn": lambda e, task, usual: algorithms.fed_per(
        *usual, local=_local(task, "BatchNormalization")
    ),
    "fed_recon": lambda e, task, usual: algorithms.fed_recon(
        *usual, local=_local(task, e.local_layers)
    ),
}


def build_algorithm(experiment: Settings, task: BaselineTask, aggregator: Aggregator) -> Algorithm:
    client, server = _optimizer(experiment, "client"), _optimizer(experiment, "server")
    if experiment.algorithm == "centralized":
        _check_has_no_server(experiment)
    if experiment.server_schedule:
        server = optimizers.schedule_learning_rate(server, _schedule(experiment, "server"))
    weighting = ClientWeighting(experiment.client_weighting or "uniform")
    usual = client, server, aggregator, weighting
    algorithm = ALGORITHMS[experiment.algorithm](experiment, task, usual)
    if experiment.client_schedule:
        algorithm = algorithms.with_client_schedule(algorithm, _schedule(experiment, "client"))
    if experiment.fine_tune:
        algorithm = algorithms.with_fine_tuning(algorithm, client)
    return _under_conditions(experiment, task, algorithm)


def _optimizer(experiment: Settings, side: str) -> optimizers.Optimizer:
    name = getattr(experiment, f"{side}_optimizer")
    given = {}
    for key, keyword in _KEYWORDS.items():
        if (value := getattr(experiment, f"{side}_{key}", None)) is not None:
            if keyword not in inspect.signature(_OPTIMIZERS[name]).parameters:
                raise ValueError(f"The optimizer {name} has no {key}; leave {side}_{key} out.")
            given[keyword] = value
    return _OPTIMIZERS[name](getattr(experiment, f"{side}_learning_rate"), **given)


def _schedule(experiment: Settings, side: str) -> Callable[[tf.Tensor], tf.Tensor]:
    decay = _DECAYS[getattr(experiment, f"{side}_schedule")]
    rate, rounds = getattr(experiment, f"{side}_learning_rate"), experiment.decay_rounds
    return lambda round_num: rate * decay(tf.cast(round_num, tf.float32) / rounds)


def _check_has_no_server(e: Settings) -> None:
    plain = (e.server_optimizer, e.server_learning_rate, e.aggregator) == ("sgd", 1.0, "mean")
    if not plain or e.server_momentum or e.server_schedule:
        raise ValueError(
            "Centralized training has no server optimizer, aggregator or privacy. It takes the "
            "client_ settings alone."
        )


def _under_conditions(e: Settings, task: BaselineTask, algorithm: Algorithm) -> Algorithm:
    if e.fault == "scaled_update":
        algorithm = conditions.with_scaled_updates(algorithm, e.faulty_share, e.fault_scale)
    elif e.fault == "flipped_labels":
        algorithm = conditions.with_flipped_labels(algorithm, e.faulty_share, _num_classes(task))
    if e.straggler_share is not None:
        algorithm = conditions.with_stragglers(algorithm, e.straggler_share, drop=e.drop_stragglers)
    if e.dropout_share is not None:
        algorithm = conditions.with_dropouts(algorithm, e.dropout_share)
    return algorithm


def _num_classes(task: BaselineTask) -> int:
    """The width of the model's output; but 2 where each label is itself a number from 0 to 1."""
    model: Any = task.model_fn()
    if tf.nest.flatten(model.split(model.input_spec)[1])[0].dtype.is_floating:
        return 2
    x, _ = model.split(next(iter(task.datasets.get_centralized_test_data())))
    return max(2, tf.nest.flatten(model.predict_on_batch(x, training=False))[0].shape[-1])
