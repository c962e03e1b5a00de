"""q-FedAvg (Li et al., 2020, "Fair Resource Allocation in Federated Learning")."""

import dataclasses

import tensorflow as tf

from ...engine import PassResult
from .. import vectors
from ..aggregators import Aggregator
from ..algorithm import Algorithm, Client, ClientOutput, ClientWeighting
from ..optimizers import Optimizer, checked, hparams_of
from ..passes import evaluation
from .arguments import heeds_weights, nonnegative, not_private
from .fed_avg import fed_avg

_LEAST_LOSS = 1e-10


def q_fed_avg(
    client_optimizer: Optimizer,
    server_optimizer: Optimizer | None,
    aggregator: Aggregator,
    weighting: ClientWeighting = ClientWeighting.UNIFORM,
    *,
    q: float = 1.0,
) -> Algorithm:
    """Minimizes the mean of `F^(q+1)`, so that clients with a high loss `F` count for more.

    With `F` taken at the server's weights, `d = start - end` and `L = 1 / rate`, the server steps
    by `sum(F^q L d) / sum(h)`, where `h = q F^(q-1) |L d|² + L F^q`. That is a weighted mean: a
    client sends `d / k` with the weight `F^q k`, where `k = 1 + q L |d|² / F`.
    """
    q = nonnegative("q", q)
    not_private(aggregator, "q-FedAvg", "it weights clients by their losses, which are private")
    if not heeds_weights(aggregator):
        raise ValueError(
            "q-FedAvg is a weighting of the clients by their losses, and this aggregator ignores "
            "weights. Use one built on `MeanFactory()`."
        )
    base = fed_avg(client_optimizer, server_optimizer, aggregator, weighting)
    if "learning_rate" not in hparams_of(checked(client_optimizer).initialize([])):
        raise ValueError(
            "q-FedAvg needs one client rate for a round, so the client optimizer cannot have a "
            "schedule of its own. Use `with_client_schedule`."
        )

    def finish(client: Client, scored: PassResult, trained: PassResult) -> ClientOutput:
        output = base.finish(client, trained)
        d = output.messages["update"]
        loss = tf.math.divide_no_nan(*scored.metrics["loss"]) + _LEAST_LOSS
        rate = client.broadcast["learning_rate"]
        k = 1 + q * tf.math.divide_no_nan(vectors.norm(d) ** 2, rate * loss)
        weight = output.weight * tf.sign(trained.num_steps) * loss**q * k
        return output._replace(messages={"update": vectors.divide(d, k)}, weight=weight)

    return dataclasses.replace(base, passes=[evaluation(), *base.passes], finish=finish)
