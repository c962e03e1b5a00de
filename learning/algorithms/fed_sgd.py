"""FedSGD (McMahan et al., 2017)."""

import dataclasses

from ...engine import PassResult
from ..aggregators import Aggregator
from ..algorithm import Algorithm, Client, ClientOutput, ClientWeighting
from ..optimizers import Optimizer, build_sgdm
from ..passes import gradient_sum, mean_gradient
from .fed_avg import fed_avg


def fed_sgd(
    server_optimizer: Optimizer | None,
    aggregator: Aggregator,
    weighting: ClientWeighting = ClientWeighting.NUM_EXAMPLES,
) -> Algorithm:
    """Each client sends its full gradient at the server's weights, and takes no step.

    The server optimizer, by default SGD at rate 0.1, steps on the aggregate.
    """
    base = fed_avg(build_sgdm(), server_optimizer or build_sgdm(0.1), aggregator)

    def finish(client: Client, summed: PassResult) -> ClientOutput:
        messages, statistics = {"update": mean_gradient(summed)}, summed.state.non_trainable
        return ClientOutput(messages, weighting.of(summed), {"train": summed}, statistics)

    return dataclasses.replace(
        base,
        init=lambda weights: ((), base.init(weights)[1]),
        passes=[gradient_sum()],
        finish=finish,
    )
