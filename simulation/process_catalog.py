"""From an experiment's names to its optimizers, aggregator and algorithm."""

from __future__ import annotations

from collections.abc import Callable

from ..learning import Algorithm, ClientWeighting, aggregators, algorithms, optimizers
from .experiment import OptimizerName
from .task_catalog import Settings

_OPTIMIZERS: dict[OptimizerName, Callable[..., optimizers.Optimizer]] = {
    "sgd": optimizers.build_sgdm,
    "adagrad": optimizers.build_adagrad,
    "adam": optimizers.build_adam,
    "yogi": optimizers.build_yogi,
    "adamw": optimizers.build_adamw,
    "rmsprop": optimizers.build_rmsprop,
}


def _optimizer(experiment: Settings, side: str) -> optimizers.Optimizer:
    name = getattr(experiment, f"{side}_optimizer")
    given = {key: getattr(experiment, f"{side}_{key}") for key in ("momentum", "epsilon")}
    given = {key: value for key, value in given.items() if value is not None}
    unused = "epsilon" if name == "sgd" else "momentum"
    if unused in given:
        raise ValueError(f"The optimizer {name} has no {unused}; leave {side}_{unused} out.")
    return _OPTIMIZERS[name](getattr(experiment, f"{side}_learning_rate"), **given)


def build_algorithm(experiment: Settings) -> Algorithm:
    weighting = ClientWeighting(experiment.client_weighting or "num_examples")
    client, server = _optimizer(experiment, "client"), _optimizer(experiment, "server")
    return algorithms.fed_avg(client, server, aggregators.MeanFactory(), weighting)
