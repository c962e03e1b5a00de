"""Ordinary training on pooled data: the line that federated algorithms are measured against."""

import dataclasses
from typing import Any

from ...engine import PassResult
from ...models import ModelWeights
from ..aggregators import UnweightedMeanFactory
from ..algorithm import Algorithm, Client, ClientOutput
from ..optimizers import Optimizer, checked
from ..passes import Training, as_broadcast
from .fed_avg import fed_avg


def centralized(client_optimizer: Optimizer) -> Algorithm:
    """A round shuffles the whole cohort's data together and takes one step a batch.

    The optimizer's state carries over from round to round. Pass every client to train on all data.
    """
    client_optimizer = checked(client_optimizer)
    base = fed_avg(client_optimizer, None, UnweightedMeanFactory())

    def init_memory(weights: ModelWeights) -> Any:
        return client_optimizer.initialize(weights.trainable)

    def start(pooled: Client) -> Training:
        state = as_broadcast(client_optimizer, pooled.memory, pooled.broadcast)
        return Training(pooled.weights, state)

    def finish(pooled: Client, trained: PassResult) -> ClientOutput:
        return base.finish(pooled, trained)._replace(memory=trained.state.optimizer)

    passes = [dataclasses.replace(base.passes[0], start=start)]
    return Algorithm(
        base.init, passes, finish, base.aggregators, base.update, init_memory, pools=True
    )
