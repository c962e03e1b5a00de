"""Layers that stay on the client: FedPer (Arivazhagan et al., 2019) and FedBN (Li et al., 2021)."""

import dataclasses

from ...engine import PassResult
from ...models import ModelWeights
from ..aggregators import Aggregator
from ..algorithm import Algorithm, Client, ClientOutput, ClientWeighting, Personalization
from ..optimizers import Optimizer
from .arguments import not_private
from .fed_avg import fed_avg
from .local_weights import only, where, without_local


def fed_per(
    client_optimizer: Optimizer,
    server_optimizer: Optimizer | None,
    aggregator: Aggregator,
    weighting: ClientWeighting = ClientWeighting.NUM_EXAMPLES,
    *,
    local: ModelWeights,
) -> Algorithm:
    """FedAvg on the shared weights. Each client trains the `local` ones too, and keeps them.

    `local` comes from `local_weights`, and includes the layers' statistics. FedPer keeps the last
    layers; FedBN keeps those that normalize batches.
    """
    reason = "a client's update depends on when it last took part, which sampling must keep secret"
    not_private(aggregator, "FedPer or FedBN", reason)
    base = fed_avg(client_optimizer, server_optimizer, aggregator, weighting)

    def local_part(weights: ModelWeights) -> ModelWeights:
        return ModelWeights(*map(only, local, weights))

    def own_model(client: Client) -> ModelWeights:
        return ModelWeights(*map(where, local, client.memory, client.weights))

    def finish(client: Client, trained: PassResult) -> ClientOutput:
        return base.finish(client, trained)._replace(memory=local_part(trained.state.weights))

    keeping = dataclasses.replace(
        base, finish=finish, init_memory=local_part, personalization=Personalization(own_model)
    )
    return without_local(keeping.seeing(lambda c: c._replace(weights=own_model(c))), local)
