"""FedRecon (Singhal et al., 2021, "Partially Local Federated Learning")."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from ...engine import Batch, PassResult
from ...models import ModelWeights
from ..aggregators import Aggregator
from ..algorithm import Algorithm, Client, ClientOutput, ClientWeighting, Personalization
from ..optimizers import Optimizer, build_sgdm
from ..passes import Training, even_batches, local_training, odd_batches, trained_weights
from ..vectors import Vector
from .fed_avg import fed_avg
from .local_weights import only, where, without_local


def reconstruction(optimizer: Optimizer | None, local: ModelWeights) -> Personalization:
    """Trains the `local` weights alone, from their first values; by default with SGD at 0.1."""
    optimizer = optimizer or build_sgdm(0.1)
    training = local_training(optimizer, _frozen_unless(local.trainable), broadcast=False)

    def step(client: Client, before: Training, batch: Batch) -> Training:
        after = training.step(client, before, batch)
        moved = only(local.non_trainable, after.weights.non_trainable)
        statistics = where(local.non_trainable, moved, before.weights.non_trainable)
        return after._replace(weights=after.weights._replace(non_trainable=statistics))

    return Personalization(trained_weights, [dataclasses.replace(training, step=step)])


def fed_recon(
    client_optimizer: Optimizer,
    server_optimizer: Optimizer | None,
    aggregator: Aggregator,
    weighting: ClientWeighting = ClientWeighting.NUM_EXAMPLES,
    *,
    local: ModelWeights,
    reconstruction_optimizer: Optimizer | None = None,
) -> Algorithm:
    """A client rebuilds the `local` weights on its even batches, then trains the rest on the odd.

    It keeps nothing. Its weight and metrics are those of the odd batches.
    """
    base = fed_avg(client_optimizer, server_optimizer, aggregator, weighting)
    rebuilding = reconstruction(reconstruction_optimizer, local)
    shared = [not is_local for is_local in local.trainable]
    training = local_training(client_optimizer, _frozen_unless(shared), trained_weights)
    passes = [
        dataclasses.replace(rebuilding.passes[0], batches=even_batches),
        dataclasses.replace(training, batches=odd_batches),
    ]

    def finish(client: Client, rebuilt: PassResult, trained: PassResult) -> ClientOutput:
        return base.finish(client, trained)

    whole = dataclasses.replace(base, passes=passes, finish=finish, personalization=rebuilding)
    return without_local(whole, local)


def _frozen_unless(trains: Sequence[bool]) -> Callable[[Client, Vector, Vector], Sequence[Any]]:
    return lambda client, w, gradient: where(trains, only(trains, gradient), [None] * len(trains))
