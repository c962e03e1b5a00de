"""SCAFFOLD (Karimireddy et al., 2020, "Stochastic Controlled Averaging"), with its option II."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ...engine import PassResult
from ...models import ModelWeights
from .. import vectors
from ..aggregators import Aggregator, Decoded, Encoded
from ..algorithm import Algorithm, Assignment, Client, ClientOutput, ClientWeighting, Cohort, Server
from ..optimizers import Optimizer
from ..passes import local_training
from ..vectors import Vector
from .arguments import not_private, positive_integer
from .fed_avg import fed_avg
from .fed_nova import effective_steps, only_sgd

_SUM = Aggregator(
    lambda state, contribution: Encoded(contribution.value),
    lambda state, received: Decoded(received.value),
    weighted=False,
)


def scaffold(
    client_optimizer: Optimizer,
    server_optimizer: Optimizer | None,
    aggregator: Aggregator,
    weighting: ClientWeighting = ClientWeighting.UNIFORM,
    *,
    num_clients: int,
) -> Algorithm:
    """FedAvg on the gradient `g - c_i + c`. Client `i` keeps `c_i`; the server keeps their mean.

    After `a` (effective) steps, `c_i += (start - end) / (a * rate) - c`, and `c` moves by the sum
    of those changes over `num_clients`, the size of the whole population.
    """
    not_private(aggregator, "SCAFFOLD", "the control variates reach the model unprotected")
    base = fed_avg(only_sgd(client_optimizer, "SCAFFOLD"), server_optimizer, aggregator, weighting)
    positive_integer("num_clients", num_clients)

    def no_control(weights: ModelWeights) -> Vector:
        return vectors.zeros_like(weights.trainable)

    def init(weights: ModelWeights) -> tuple[Any, Any]:
        hparams, finalizer = base.init(weights)
        return OrderedDict(hparams, control=no_control(weights)), finalizer

    def plan(server: Server, cohort: Cohort) -> tuple[Server, Sequence[Assignment]]:
        # A client that is drawn twice keeps its last `c_i`, so only that change may reach `c`.
        last = {name: place for place, name in enumerate(cohort.names)}
        if len(last) > num_clients:
            raise ValueError(f"num_clients is {num_clients}, but this round has {len(last)}.")
        return server, [Assignment(np.bool_(last[n] == i)) for i, n in enumerate(cohort.names)]

    def correct(client: Client, w: Vector, gradient: Vector) -> Vector:
        return vectors.add(vectors.subtract(gradient, client.memory), client.broadcast["control"])

    def finish(client: Client, trained: PassResult) -> ClientOutput:
        output = base.finish(client, trained)
        distance = effective_steps(client, trained) * client.broadcast["learning_rate"]
        mean_step = vectors.scale(output.messages["update"], tf.math.reciprocal_no_nan(distance))
        change = vectors.subtract(mean_step, client.broadcast["control"])
        change = vectors.scale(change, client.inputs & (distance > 0))
        messages = {**output.messages, "control": change}
        return output._replace(messages=messages, memory=vectors.add(client.memory, change))

    def update(server: Server, received: Mapping[str, Vector]) -> Server:
        change = vectors.divide(received["control"], num_clients)
        control = vectors.add(server.client_work["control"], change)
        client_work = OrderedDict(server.client_work, control=control)
        return base.update(server, received)._replace(client_work=client_work)

    passes = [local_training(client_optimizer, correct)]
    aggregators = {"update": aggregator, "control": _SUM}
    return Algorithm(init, passes, finish, aggregators, update, no_control, plan)
