"""Ditto (Li et al., 2021, "Fair and Robust Federated Learning Through Personalization")."""

import dataclasses

from ...engine import PassResult
from ...models import ModelWeights
from ..aggregators import Aggregator
from ..algorithm import Algorithm, Client, ClientOutput, ClientWeighting, Personalization
from ..optimizers import Optimizer
from ..passes import local_training
from .fed_avg import fed_avg
from .fed_prox import proximal


def ditto(
    client_optimizer: Optimizer,
    server_optimizer: Optimizer | None,
    aggregator: Aggregator,
    weighting: ClientWeighting = ClientWeighting.NUM_EXAMPLES,
    *,
    proximal_strength: float,
    personal_optimizer: Optimizer | None = None,
) -> Algorithm:
    """FedAvg, while each client also trains and keeps a model `v` of its own.

    `v` begins as the global model of the client's first round, and follows the gradient
    `g(v) + proximal_strength * (v - w_server)`. Its metrics are reported under `personal`.
    """
    base = fed_avg(client_optimizer, server_optimizer, aggregator, weighting)

    def own_model(client: Client, *earlier: PassResult) -> ModelWeights:
        return client.memory

    def finish(client: Client, trained: PassResult, personal: PassResult) -> ClientOutput:
        output = base.finish(client, trained)
        metrics = {**output.metrics, "personal": personal}
        return output._replace(metrics=metrics, memory=personal.state.weights)

    personal_training = local_training(
        personal_optimizer or client_optimizer,
        proximal(proximal_strength),
        own_model,
        broadcast=personal_optimizer is None,
    )
    return dataclasses.replace(
        base,
        passes=[*base.passes, personal_training],
        finish=finish,
        init_memory=lambda weights: weights,
        personalization=Personalization(own_model),
        row_sparse=False,
    )
