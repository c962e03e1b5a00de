"""Client rates that change from round to round.

For the server's rate, wrap its optimizer in `optimizers.schedule_learning_rate`.
"""

import dataclasses
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ...engine import ClientPass
from ..aggregators import Aggregator
from ..algorithm import Algorithm, Assignment, Client, ClientWeighting, Cohort, Server
from ..optimizers import Optimizer, hparams_of, with_hparams
from ..passes import local_training
from .fed_avg import fed_avg

Schedule = Callable[[tf.Tensor], Any]


def with_client_schedule(algorithm: Algorithm, learning_rate_fn: Schedule) -> Algorithm:
    """Broadcasts the rate `learning_rate_fn(r)`, where the int32 `r` counts rounds from 0.

    The rate is reported as `client_learning_rate`.
    """

    def plan(server: Server, cohort: Cohort) -> tuple[Server, Sequence[Assignment]]:
        if "learning_rate" not in hparams_of(server.client_work):
            raise ValueError(
                "There is no client rate to schedule: this algorithm takes no local steps, or its "
                "client optimizer already has a schedule. Schedule the server's rate instead."
            )
        rate = tf.cast(learning_rate_fn(server.round_num), tf.float32)
        if not rate >= 0:
            raise ValueError(f"The schedule gives the rate {rate} for round {server.round_num}.")
        client_work = with_hparams(server.client_work, {"learning_rate": rate})
        server = server._replace(client_work=client_work).reporting(client_learning_rate=rate)
        return algorithm.plan(server, cohort)

    return dataclasses.replace(algorithm, plan=plan)


def fed_avg_with_optimizer_schedule(
    client_optimizer_fn: Callable[[Any], Optimizer],
    server_optimizer: Optimizer | None,
    aggregator: Aggregator,
    weighting: ClientWeighting = ClientWeighting.NUM_EXAMPLES,
    *,
    learning_rate_fn: Schedule,
) -> Algorithm:
    """FedAvg whose clients use `client_optimizer_fn(learning_rate_fn(r))` in round `r`."""
    if not callable(client_optimizer_fn):
        raise TypeError(
            "Expected a function from a rate to an optimizer, such as `build_sgdm` itself, found "
            f"{client_optimizer_fn!r}."
        )
    first_rate = tf.cast(learning_rate_fn(tf.constant(0)), tf.float32)
    base = fed_avg(client_optimizer_fn(first_rate), server_optimizer, aggregator, weighting)

    def training(client: Client) -> ClientPass:
        optimizer = client_optimizer_fn(client.broadcast["learning_rate"])
        return local_training(optimizer, broadcast=False)

    at_the_rate = ClientPass(
        lambda client: training(client).start(client),
        lambda client, state, batch: training(client).step(client, state, batch),
    )
    scheduled = dataclasses.replace(
        base,
        init=lambda weights: (OrderedDict(learning_rate=first_rate), base.init(weights)[1]),
        passes=[at_the_rate],
    )
    return with_client_schedule(scheduled, learning_rate_fn)
