"""Builders of the algorithms that TFF does not have, or has for another kind of model.

Each takes any aggregator. `client_weighting` defaults to that of the algorithm's paper.
"""

from collections.abc import Callable
from typing import Unpack

import keras

from ..aggregators import Aggregator, MeanFactory
from ..algorithm import ClientWeighting
from ..optimizers import Optimizer, build_sgdm
from ..personalization import PersonalizedMetrics
from ..process import LearningProcess, ProcessOptions, build_personalized_eval, build_process
from ..setup import ModelFn, SetupOptions
from .arguments import checked_aggregator, weighting_or
from .centralized import centralized
from .ditto import ditto
from .fed_buff import Duration, fed_buff, half_normal
from .fed_nova import fed_nova
from .fed_per import fed_per
from .fed_recon import fed_recon, reconstruction
from .fine_tuning import fine_tuning
from .local_weights import Layers, local_weights
from .mime import mime
from .q_fed_avg import q_fed_avg
from .scaffold import scaffold


def build_fed_nova(
    model_fn: ModelFn,
    client_optimizer_fn: Optimizer,
    server_optimizer_fn: Optimizer | None = None,
    *,
    client_weighting: ClientWeighting | None = None,
    model_aggregator: Aggregator | None = None,
    **options: Unpack[ProcessOptions],
) -> LearningProcess:
    """`fed_nova`."""
    parts = _aggregation(model_aggregator, client_weighting)
    algorithm = fed_nova(client_optimizer_fn, server_optimizer_fn, *parts)
    return build_process(model_fn, algorithm, **options)


def build_scaffold(
    model_fn: ModelFn,
    client_optimizer_fn: Optimizer,
    server_optimizer_fn: Optimizer | None = None,
    *,
    num_clients: int,
    client_weighting: ClientWeighting | None = None,
    model_aggregator: Aggregator | None = None,
    **options: Unpack[ProcessOptions],
) -> LearningProcess:
    """`scaffold`, for a population of `num_clients`."""
    parts = _aggregation(model_aggregator, client_weighting, ClientWeighting.UNIFORM)
    algorithm = scaffold(client_optimizer_fn, server_optimizer_fn, *parts, num_clients=num_clients)
    return build_process(model_fn, algorithm, **options)


def build_mime(
    model_fn: ModelFn,
    base_optimizer: Optimizer,
    server_optimizer: Optimizer | None = None,
    *,
    full_gradient_aggregator: Aggregator | None = None,
    client_weighting: ClientWeighting | None = None,
    model_aggregator: Aggregator | None = None,
    **options: Unpack[ProcessOptions],
) -> LearningProcess:
    """`mime`."""
    parts = _aggregation(model_aggregator, client_weighting)
    algorithm = mime(
        base_optimizer, server_optimizer, *parts, full_gradient_aggregator=full_gradient_aggregator
    )
    return build_process(model_fn, algorithm, **options)


def build_q_fed_avg(
    model_fn: ModelFn,
    client_optimizer_fn: Optimizer,
    server_optimizer_fn: Optimizer | None = None,
    *,
    q: float = 1.0,
    client_weighting: ClientWeighting | None = None,
    model_aggregator: Aggregator | None = None,
    **options: Unpack[ProcessOptions],
) -> LearningProcess:
    """`q_fed_avg`."""
    parts = _aggregation(model_aggregator, client_weighting, ClientWeighting.UNIFORM)
    algorithm = q_fed_avg(client_optimizer_fn, server_optimizer_fn, *parts, q=q)
    return build_process(model_fn, algorithm, **options)


def build_fed_buff(
    model_fn: ModelFn,
    client_optimizer_fn: Optimizer,
    server_optimizer_fn: Optimizer | None = None,
    *,
    concurrency: int = 100,
    staleness_exponent: float = 0.5,
    duration: Duration = half_normal,
    client_weighting: ClientWeighting | None = None,
    model_aggregator: Aggregator | None = None,
    **options: Unpack[ProcessOptions],
) -> LearningProcess:
    """`fed_buff`. The buffer holds as many updates as `next` is given clients."""
    parts = _aggregation(model_aggregator, client_weighting, ClientWeighting.UNIFORM)
    algorithm = fed_buff(
        client_optimizer_fn,
        server_optimizer_fn,
        *parts,
        concurrency=concurrency,
        staleness_exponent=staleness_exponent,
        duration=duration,
    )
    return build_process(model_fn, algorithm, **options)


def build_centralized(
    model_fn: ModelFn, optimizer: Optimizer, **options: Unpack[ProcessOptions]
) -> LearningProcess:
    """`centralized`."""
    return build_process(model_fn, centralized(optimizer), **options)


def build_ditto(
    model_fn: ModelFn,
    proximal_strength: float,
    client_optimizer_fn: Optimizer,
    server_optimizer_fn: Optimizer | None = None,
    *,
    personal_optimizer_fn: Optimizer | None = None,
    client_weighting: ClientWeighting | None = None,
    model_aggregator: Aggregator | None = None,
    **options: Unpack[ProcessOptions],
) -> LearningProcess:
    """`ditto`."""
    parts = _aggregation(model_aggregator, client_weighting)
    algorithm = ditto(
        client_optimizer_fn,
        server_optimizer_fn,
        *parts,
        proximal_strength=proximal_strength,
        personal_optimizer=personal_optimizer_fn,
    )
    return build_process(model_fn, algorithm, **options)


def build_fed_per(
    model_fn: ModelFn,
    client_optimizer_fn: Optimizer,
    server_optimizer_fn: Optimizer | None = None,
    *,
    local_layers: Layers = -1,
    client_weighting: ClientWeighting | None = None,
    model_aggregator: Aggregator | None = None,
    **options: Unpack[ProcessOptions],
) -> LearningProcess:
    """`fed_per`. By default the last layer is local; see `local_weights`."""
    parts = _aggregation(model_aggregator, client_weighting)
    local = local_weights(model_fn, local_layers)
    algorithm = fed_per(client_optimizer_fn, server_optimizer_fn, *parts, local=local)
    return build_process(model_fn, algorithm, **options)


def build_fed_bn(
    model_fn: ModelFn,
    client_optimizer_fn: Optimizer,
    server_optimizer_fn: Optimizer | None = None,
    *,
    client_weighting: ClientWeighting | None = None,
    model_aggregator: Aggregator | None = None,
    **options: Unpack[ProcessOptions],
) -> LearningProcess:
    """`fed_per`, with the `BatchNormalization` layers local."""
    parts = _aggregation(model_aggregator, client_weighting)
    local = local_weights(model_fn, keras.layers.BatchNormalization)
    algorithm = fed_per(client_optimizer_fn, server_optimizer_fn, *parts, local=local)
    return build_process(model_fn, algorithm, **options)


def build_fed_recon(
    model_fn: ModelFn,
    client_optimizer_fn: Optimizer | None = None,
    server_optimizer_fn: Optimizer | None = None,
    *,
    local_layers: Layers = -1,
    reconstruction_optimizer_fn: Optimizer | None = None,
    client_weighting: ClientWeighting | None = None,
    model_aggregator: Aggregator | None = None,
    **options: Unpack[ProcessOptions],
) -> LearningProcess:
    """`fed_recon`. Both client optimizers default to SGD at rate 0.1."""
    parts = _aggregation(model_aggregator, client_weighting)
    algorithm = fed_recon(
        client_optimizer_fn or build_sgdm(0.1),
        server_optimizer_fn,
        *parts,
        local=local_weights(model_fn, local_layers),
        reconstruction_optimizer=reconstruction_optimizer_fn,
    )
    return build_process(model_fn, algorithm, **options)


def build_fed_recon_eval(
    model_fn: ModelFn,
    *,
    local_layers: Layers = -1,
    reconstruction_optimizer_fn: Optimizer | None = None,
    **options: Unpack[SetupOptions],
) -> Callable[..., PersonalizedMetrics]:
    """`build_personalized_eval`, for `reconstruction`."""
    rebuilding = reconstruction(reconstruction_optimizer_fn, local_weights(model_fn, local_layers))
    return build_personalized_eval(model_fn, rebuilding, **options)


def build_fine_tuning_eval(
    model_fn: ModelFn, optimizer: Optimizer, **options: Unpack[SetupOptions]
) -> Callable[..., PersonalizedMetrics]:
    """`build_personalized_eval`, for `fine_tuning`."""
    return build_personalized_eval(model_fn, fine_tuning(optimizer), **options)


def _aggregation(
    aggregator: Aggregator | None,
    weighting: ClientWeighting | None,
    default: ClientWeighting = ClientWeighting.NUM_EXAMPLES,
) -> tuple[Aggregator, ClientWeighting]:
    aggregator, chosen = (
        checked_aggregator(aggregator or MeanFactory()),
        weighting_or(weighting, default),
    )
    if weighting is not None and chosen is not ClientWeighting.UNIFORM and not aggregator.weighted:
        raise ValueError(
            f"This aggregator ignores the clients' weights, so {chosen} would have no effect. "
            "Leave out `client_weighting`, or use a weighted aggregator."
        )
    return aggregator, chosen
