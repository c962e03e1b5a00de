"""Mime and MimeLite (Karimireddy et al., 2021, "Breaking the Centralized Barrier").

The server holds the state `s` of a base optimizer. Clients use it, unchanged, at every step. It
then advances one step on `c`, the mean of the clients' full gradients at the server's weights `x`.
"""

import dataclasses
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

from ...engine import Batch, ClientPass, PassResult, specs_of
from ...models import ModelWeights
from .. import vectors
from ..aggregators import Aggregator
from ..algorithm import Algorithm, Client, ClientOutput, ClientWeighting, Server
from ..optimizers import Optimizer, checked
from ..passes import Training, as_broadcast, gradient_sum, mean_gradient
from ..vectors import Vector
from .arguments import mean_like, not_private
from .fed_avg import fed_avg


def mime_lite(
    base_optimizer: Optimizer,
    server_optimizer: Optimizer | None,
    aggregator: Aggregator,
    weighting: ClientWeighting = ClientWeighting.NUM_EXAMPLES,
    *,
    full_gradient_aggregator: Aggregator | None = None,
) -> Algorithm:
    """A client steps by `w -= U(g(w), s)`, and sends its full gradient with its update."""
    base = _on_server_state(base_optimizer, server_optimizer, aggregator, weighting)

    def finish(client: Client, summed: PassResult, trained: PassResult) -> ClientOutput:
        output = base.finish(client, trained)
        return output._replace(messages={**output.messages, "full_gradient": mean_gradient(summed)})

    gradients = {"full_gradient": full_gradient_aggregator or mean_like(aggregator)}
    return dataclasses.replace(
        base,
        passes=[gradient_sum(), *base.passes],
        finish=finish,
        aggregators={**base.aggregators, **gradients},
    )


def mime(
    base_optimizer: Optimizer,
    server_optimizer: Optimizer | None,
    aggregator: Aggregator,
    weighting: ClientWeighting = ClientWeighting.NUM_EXAMPLES,
    *,
    full_gradient_aggregator: Aggregator | None = None,
) -> Algorithm:
    """A first trip gathers `c`. A client then steps by `w -= U(g(w) - g(x) + c, s)`."""

    def correct(client: Client, batch: Batch, gradient: Vector) -> Vector:
        drift = vectors.subtract(gradient, batch.gradient(client.weights).values)
        return vectors.add(drift, client.broadcast["full_gradient"])

    base = _on_server_state(base_optimizer, server_optimizer, aggregator, weighting, correct)

    def init(weights: ModelWeights) -> tuple[Any, Any]:
        broadcast, finalizer = base.init(weights)
        unknown = vectors.zeros_like(weights.trainable)
        return OrderedDict(broadcast, full_gradient=unknown), finalizer

    def answer(client: Client, summed: PassResult) -> ClientOutput:
        return ClientOutput({"full_gradient": mean_gradient(summed)}, weighting.of(summed), {})

    def announce(server: Server, mean: Mapping[str, Vector]) -> Server:
        return server._replace(client_work=OrderedDict(server.client_work, **mean))

    def update(server: Server, mean: Mapping[str, Vector]) -> Server:
        return base.update(server, {**mean, "full_gradient": server.client_work["full_gradient"]})

    gradients = {"full_gradient": full_gradient_aggregator or mean_like(aggregator)}
    survey = Algorithm(init, [gradient_sum()], answer, gradients, announce)
    return dataclasses.replace(base, init=init, update=update, survey=survey)


def _on_server_state(
    optimizer: Optimizer,
    server_optimizer: Optimizer | None,
    aggregator: Aggregator,
    weighting: ClientWeighting,
    correct: Callable[[Client, Batch, Vector], Vector] = lambda client, batch, g: g,
) -> Algorithm:
    not_private(aggregator, "Mime", "the full gradients reach the model unprotected")
    optimizer = checked(optimizer)
    base = fed_avg(optimizer, server_optimizer, aggregator, weighting)

    def init(weights: ModelWeights) -> tuple[Any, Any]:
        hparams, finalizer = base.init(weights)
        s = optimizer.initialize(specs_of(weights.trainable))
        return OrderedDict(hparams, base_optimizer=s), finalizer

    def advance(broadcast: Mapping[str, Any], w: Vector, gradient: Vector) -> tuple[Any, Vector]:
        s = as_broadcast(optimizer, broadcast["base_optimizer"], broadcast)
        return optimizer.next(s, w, gradient)

    def step(client: Client, training: Training, batch: Batch) -> Training:
        gradient = batch.gradient(training.weights)
        corrected = correct(client, batch, gradient.values)
        _, w = advance(client.broadcast, training.weights.trainable, corrected)
        return Training(ModelWeights(w, gradient.non_trainable), ())

    def update(server: Server, mean: Mapping[str, Vector]) -> Server:
        s, _ = advance(server.client_work, server.weights.trainable, mean["full_gradient"])
        client_work = OrderedDict(server.client_work, base_optimizer=s)
        return base.update(server, mean)._replace(client_work=client_work)

    training = ClientPass(lambda client, *earlier: Training(client.weights, ()), step)
    return Algorithm(init, [training], base.finish, base.aggregators, update)
