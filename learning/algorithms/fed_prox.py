"""FedProx (Li et al., 2020, "Federated Optimization in Heterogeneous Networks")."""

import dataclasses
from collections.abc import Callable

from .. import vectors
from ..aggregators import Aggregator
from ..algorithm import Algorithm, Client, ClientWeighting
from ..optimizers import Optimizer
from ..passes import local_training
from ..vectors import Vector
from .arguments import nonnegative
from .fed_avg import fed_avg


def proximal(strength: float) -> Callable[[Client, Vector, Vector], Vector]:
    """Adds the gradient of `strength / 2 * |w - w_server|²`."""
    strength = nonnegative("proximal_strength", strength)

    def correct(client: Client, w: Vector, gradient: Vector) -> Vector:
        drift = vectors.subtract(w, client.weights.trainable)
        return vectors.add(gradient, vectors.scale(drift, strength))

    return correct


def fed_prox(
    client_optimizer: Optimizer,
    server_optimizer: Optimizer | None,
    aggregator: Aggregator,
    weighting: ClientWeighting = ClientWeighting.NUM_EXAMPLES,
    *,
    proximal_strength: float,
) -> Algorithm:
    """FedAvg on the gradient `g + proximal_strength * (w - w_server)`.

    That is the paper's sign; TFF 0.87 has the opposite. The reported loss leaves the term out.
    """
    base = fed_avg(client_optimizer, server_optimizer, aggregator, weighting)
    training = local_training(client_optimizer, proximal(proximal_strength))
    return dataclasses.replace(base, passes=[training])
