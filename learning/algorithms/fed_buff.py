"""FedBuff (Nguyen et al., 2022, "Buffered Asynchronous Aggregation"), on a simulated clock."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...engine import PassResult, derive_seed, numpy_generator
from .. import vectors
from ..aggregators import Aggregator
from ..algorithm import Algorithm, Assignment, Client, ClientOutput, ClientWeighting, Cohort, Server
from ..client_memory import ClientMemory
from ..optimizers import Optimizer
from .arguments import nonnegative, not_private, positive_integer
from .fed_avg import fed_avg

Duration = Callable[[np.random.Generator], float]


class InFlight(NamedTuple):
    """The clients at work, a slot each.

    Attributes:
        clock: When the last update arrived.
        due: When each slot's update will; infinite while it is idle.
        versions: The round in which each slot's client was handed the model.
        models: The trainable weights of those versions, and of no others.
    """

    clock: np.float64
    due: np.ndarray
    versions: np.ndarray
    models: ClientMemory


def half_normal(rng: np.random.Generator) -> float:
    return abs(rng.normal())


def fed_buff(
    client_optimizer: Optimizer,
    server_optimizer: Optimizer | None,
    aggregator: Aggregator,
    weighting: ClientWeighting = ClientWeighting.UNIFORM,
    *,
    concurrency: int = 100,
    staleness_exponent: float = 0.5,
    duration: Duration = half_normal,
) -> Algorithm:
    """`concurrency` clients are always at work, each for a time drawn by `duration`.

    A round is one flush of the buffer, and its cohort are the next clients to arrive. Each trained
    from the model as it was `t` flushes ago, and sends `(start - end) / (1 + t)^exponent`.
    """
    not_private(aggregator, "FedBuff", "one client's presence changes how stale the others are")
    base = fed_avg(client_optimizer, server_optimizer, aggregator, weighting)
    positive_integer("concurrency", concurrency)
    nonnegative("staleness_exponent", staleness_exponent)

    def all_idle() -> InFlight:
        due, versions = np.full(concurrency, np.inf), np.zeros(concurrency, np.int64)
        return InFlight(np.float64(0), due, versions, ClientMemory())

    def plan(server: Server, cohort: Cohort) -> tuple[Server, Sequence[Assignment]]:
        now, before = int(server.round_num), server.distributor
        flight, versions = _arrivals(before, now, cohort, duration)
        models = {v: before.models.get(str(v)) for v in set(versions) - {now}}
        models[now] = list(server.weights.trainable)
        assignments = [
            Assignment((models[v], np.float32((1 + now - v) ** -staleness_exponent)))
            for v in versions
        ]
        needed = set(flight.versions[np.isfinite(flight.due)].tolist())
        kept = before.models.writer()
        for version in models.keys() - needed:
            kept.discard(str(version))
        if now in needed:
            kept.put(str(now), models[now])
        staleness = now - np.array(versions or [now])
        server = server._replace(distributor=flight._replace(models=kept.finish())).reporting(
            clock=flight.clock, mean_staleness=staleness.mean(), max_staleness=staleness.max()
        )
        return server, assignments

    def with_old_model(client: Client) -> Client:
        return client._replace(weights=client.weights._replace(trainable=client.inputs[0]))

    stale = base.seeing(with_old_model)

    def finish(client: Client, trained: PassResult) -> ClientOutput:
        output = stale.finish(client, trained)
        discounted = vectors.scale(output.messages["update"], client.inputs[1])
        return output._replace(messages={"update": discounted})

    return dataclasses.replace(
        stale, finish=finish, plan=plan, init_plan=all_idle, row_sparse=False
    )


def _arrivals(
    flight: InFlight, now: int, cohort: Cohort, duration: Duration
) -> tuple[InFlight, list[int]]:
    """Runs the clock until the buffer is full. Gives the version that each client trained on."""
    clock, due, versions = flight.clock, np.array(flight.due), np.array(flight.versions)
    rng, names = numpy_generator(cohort.seed), cohort.names
    trained_on = [now] * len(names)
    for place in sorted(range(len(names)), key=lambda i: derive_seed(*cohort.seed, names[i])[0]):
        # The slot that ends a round stays idle until here, so its next client gets the new model.
        for slot in np.flatnonzero(np.isinf(due)):
            due[slot], versions[slot] = clock + nonnegative("A duration", duration(rng)), now
        first = np.argmin(due)
        clock, trained_on[place], due[first] = due[first], int(versions[first]), np.inf
    return flight._replace(clock=clock, due=due, versions=versions), trained_on
