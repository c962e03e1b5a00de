"""FedNova (Wang et al., 2020, "Tackling the Objective Inconsistency Problem")."""

import dataclasses
from collections.abc import Mapping

import tensorflow as tf

from ...engine import PassResult
from .. import vectors
from ..aggregators import Aggregator
from ..algorithm import Algorithm, Client, ClientOutput, ClientWeighting, Server
from ..optimizers import Optimizer, checked
from .arguments import mean_like, not_private
from .fed_avg import fed_avg


def only_sgd(optimizer: Optimizer, algorithm: str) -> Optimizer:
    optimizer = checked(optimizer)
    momentum = optimizer.get_hparams(optimizer.initialize([])).get("momentum", 0)
    if not optimizer.is_sgd or momentum == 1:
        raise ValueError(
            f"{algorithm} reads a client's update as a known sum of its gradients, so the client "
            "optimizer must be `build_sgdm`, with a momentum below 1 and no schedule of its own."
        )
    return optimizer


def effective_steps(client: Client, trained: PassResult) -> tf.Tensor:
    """`a`, the summed coefficients of the gradients in `(start - end) / rate` after `t` steps.

    It is `t` for plain SGD, and `(t - m (1 - m^t) / (1 - m)) / (1 - m)` with momentum `m`.
    """
    t, m = trained.num_steps, client.broadcast.get("momentum")
    if m is None:
        return t
    return (t + m * tf.math.expm1(tf.math.xlogy(t, m)) / (1 - m)) / (1 - m)


def fed_nova(
    client_optimizer: Optimizer,
    server_optimizer: Optimizer | None,
    aggregator: Aggregator,
    weighting: ClientWeighting = ClientWeighting.NUM_EXAMPLES,
) -> Algorithm:
    """FedAvg on `mean(a) * mean((start - end) / a)`, with `a` a client's `effective_steps`.

    Clients that take more steps then pull no harder than their weight.
    """
    not_private(aggregator, "FedNova", "the clients' numbers of steps reach the model unprotected")
    base = fed_avg(only_sgd(client_optimizer, "FedNova"), server_optimizer, aggregator, weighting)

    def finish(client: Client, trained: PassResult) -> ClientOutput:
        output, a = base.finish(client, trained), effective_steps(client, trained)
        normalized = vectors.divide(output.messages["update"], tf.maximum(a, 1))
        return output._replace(messages={"update": normalized, "steps": [a]})

    def update(server: Server, mean: Mapping[str, vectors.Vector]) -> Server:
        return base.update(server, {"update": vectors.scale(mean["update"], mean["steps"][0])})

    aggregators = {"update": aggregator, "steps": mean_like(aggregator)}
    return dataclasses.replace(
        base, finish=finish, aggregators=aggregators, update=update, row_sparse=False
    )
