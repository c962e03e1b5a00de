"""The builders that TFF has, with its names and the positions of its arguments.

`model_distributor` and `metrics_aggregator` must be None, and `loop_implementation` has no effect.
"""

from collections.abc import Callable
from typing import Any, Unpack

from ..aggregators import Aggregator
from ..algorithm import Algorithm, ClientWeighting
from ..optimizers import Optimizer
from ..process import LearningProcess, ProcessOptions, RunOptions, build_process
from ..setup import ModelFn
from .arguments import unweighted, weighted, weighting_or
from .fed_avg import fed_avg
from .fed_prox import fed_prox
from .fed_sgd import fed_sgd
from .mime import mime_lite
from .schedules import Schedule, fed_avg_with_optimizer_schedule, with_client_schedule


def build_weighted_fed_avg(
    model_fn: ModelFn,
    client_optimizer_fn: Optimizer,
    server_optimizer_fn: Optimizer | None = None,
    *,
    client_weighting: ClientWeighting | None = ClientWeighting.NUM_EXAMPLES,
    model_aggregator: Aggregator | None = None,
    **options: Unpack[ProcessOptions],
) -> LearningProcess:
    """`fed_avg`, with clients weighted by the rows they processed."""
    aggregator, weighting = weighted(model_aggregator), weighting_or(client_weighting)
    algorithm = fed_avg(client_optimizer_fn, server_optimizer_fn, aggregator, weighting)
    return build_process(model_fn, algorithm, **options)


def build_unweighted_fed_avg(
    model_fn: ModelFn,
    client_optimizer_fn: Optimizer,
    server_optimizer_fn: Optimizer | None = None,
    model_distributor: None = None,
    model_aggregator: Aggregator | None = None,
    metrics_aggregator: None = None,
    loop_implementation: Any = None,
    **options: Unpack[RunOptions],
) -> LearningProcess:
    """`fed_avg`, with every client counting the same."""
    algorithm = fed_avg(client_optimizer_fn, server_optimizer_fn, unweighted(model_aggregator))
    return _process(model_fn, algorithm, model_distributor, metrics_aggregator, options)


def build_weighted_fed_avg_with_optimizer_schedule(
    model_fn: ModelFn,
    client_learning_rate_fn: Schedule,
    client_optimizer_fn: Callable[[Any], Optimizer],
    server_optimizer_fn: Optimizer | None = None,
    model_distributor: None = None,
    model_aggregator: Aggregator | None = None,
    metrics_aggregator: None = None,
    loop_implementation: Any = None,
    **options: Unpack[RunOptions],
) -> LearningProcess:
    """`fed_avg_with_optimizer_schedule`."""
    algorithm = fed_avg_with_optimizer_schedule(
        client_optimizer_fn,
        server_optimizer_fn,
        weighted(model_aggregator),
        learning_rate_fn=client_learning_rate_fn,
    )
    return _process(model_fn, algorithm, model_distributor, metrics_aggregator, options)


def build_weighted_fed_prox(
    model_fn: ModelFn,
    proximal_strength: float,
    client_optimizer_fn: Optimizer,
    server_optimizer_fn: Optimizer | None = None,
    client_weighting: ClientWeighting | None = ClientWeighting.NUM_EXAMPLES,
    model_distributor: None = None,
    model_aggregator: Aggregator | None = None,
    metrics_aggregator: None = None,
    loop_implementation: Any = None,
    **options: Unpack[RunOptions],
) -> LearningProcess:
    """`fed_prox`, with clients weighted by the rows they processed."""
    parts = server_optimizer_fn, weighted(model_aggregator), weighting_or(client_weighting)
    algorithm = fed_prox(client_optimizer_fn, *parts, proximal_strength=proximal_strength)
    return _process(model_fn, algorithm, model_distributor, metrics_aggregator, options)


def build_unweighted_fed_prox(
    model_fn: ModelFn,
    proximal_strength: float,
    client_optimizer_fn: Optimizer,
    server_optimizer_fn: Optimizer | None = None,
    model_distributor: None = None,
    model_aggregator: Aggregator | None = None,
    metrics_aggregator: None = None,
    loop_implementation: Any = None,
    **options: Unpack[RunOptions],
) -> LearningProcess:
    """`fed_prox`, with every client counting the same."""
    parts = server_optimizer_fn, unweighted(model_aggregator)
    algorithm = fed_prox(client_optimizer_fn, *parts, proximal_strength=proximal_strength)
    return _process(model_fn, algorithm, model_distributor, metrics_aggregator, options)


def build_fed_sgd(
    model_fn: ModelFn,
    server_optimizer_fn: Optimizer | None = None,
    model_distributor: None = None,
    model_aggregator: Aggregator | None = None,
    metrics_aggregator: None = None,
    loop_implementation: Any = None,
    **options: Unpack[RunOptions],
) -> LearningProcess:
    """`fed_sgd`."""
    algorithm = fed_sgd(server_optimizer_fn, weighted(model_aggregator))
    return _process(model_fn, algorithm, model_distributor, metrics_aggregator, options)


def build_weighted_mime_lite(
    model_fn: ModelFn,
    base_optimizer: Optimizer,
    server_optimizer: Optimizer | None = None,
    client_weighting: ClientWeighting | None = ClientWeighting.NUM_EXAMPLES,
    model_distributor: None = None,
    model_aggregator: Aggregator | None = None,
    full_gradient_aggregator: Aggregator | None = None,
    metrics_aggregator: None = None,
    loop_implementation: Any = None,
    **options: Unpack[RunOptions],
) -> LearningProcess:
    """`mime_lite`, with clients weighted by the rows they processed."""
    parts = server_optimizer, weighted(model_aggregator), weighting_or(client_weighting)
    gradients = weighted(full_gradient_aggregator)
    algorithm = mime_lite(base_optimizer, *parts, full_gradient_aggregator=gradients)
    return _process(model_fn, algorithm, model_distributor, metrics_aggregator, options)


def build_unweighted_mime_lite(
    model_fn: ModelFn,
    base_optimizer: Optimizer,
    server_optimizer: Optimizer | None = None,
    model_distributor: None = None,
    model_aggregator: Aggregator | None = None,
    full_gradient_aggregator: Aggregator | None = None,
    metrics_aggregator: None = None,
    loop_implementation: Any = None,
    **options: Unpack[RunOptions],
) -> LearningProcess:
    """`mime_lite`, with every client counting the same."""
    parts = server_optimizer, unweighted(model_aggregator)
    gradients = unweighted(full_gradient_aggregator)
    algorithm = mime_lite(base_optimizer, *parts, full_gradient_aggregator=gradients)
    return _process(model_fn, algorithm, model_distributor, metrics_aggregator, options)


def build_mime_lite_with_optimizer_schedule(
    model_fn: ModelFn,
    learning_rate_fn: Schedule,
    base_optimizer: Optimizer,
    server_optimizer: Optimizer | None = None,
    client_weighting: ClientWeighting | None = ClientWeighting.NUM_EXAMPLES,
    model_distributor: None = None,
    model_aggregator: Aggregator | None = None,
    full_gradient_aggregator: Aggregator | None = None,
    metrics_aggregator: None = None,
    loop_implementation: Any = None,
    **options: Unpack[RunOptions],
) -> LearningProcess:
    """`mime_lite`, with the base optimizer's rate set anew each round."""
    parts = server_optimizer, weighted(model_aggregator), weighting_or(client_weighting)
    gradients = weighted(full_gradient_aggregator)
    algorithm = mime_lite(base_optimizer, *parts, full_gradient_aggregator=gradients)
    algorithm = with_client_schedule(algorithm, learning_rate_fn)
    return _process(model_fn, algorithm, model_distributor, metrics_aggregator, options)


def _process(
    model_fn: ModelFn, algorithm: Algorithm, distributor: None, metrics: None, options: RunOptions
) -> LearningProcess:
    return build_process(
        model_fn, algorithm, model_distributor=distributor, metrics_aggregator=metrics, **options
    )
