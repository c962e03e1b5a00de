"""FedAvg (McMahan et al., 2017), with a server optimizer (Reddi et al., 2021)."""

from collections.abc import Mapping
from typing import Any

from ...engine import PassResult, specs_of
from ...models import ModelWeights
from .. import vectors
from ..aggregators import Aggregator
from ..algorithm import Algorithm, Client, ClientOutput, ClientWeighting, Server
from ..optimizers import Optimizer, build_sgdm, checked
from ..passes import local_training


def fed_avg(
    client_optimizer: Optimizer,
    server_optimizer: Optimizer | None,
    aggregator: Aggregator,
    weighting: ClientWeighting = ClientWeighting.NUM_EXAMPLES,
) -> Algorithm:
    """Each client trains from the server's weights and sends `start - end`.

    The server optimizer takes the aggregate as its gradient. The default, SGD at rate 1, moves
    the model to the mean of the clients' models.
    """
    on_client, on_server = checked(client_optimizer), checked(server_optimizer or build_sgdm(1.0))

    def init(weights: ModelWeights) -> tuple[Any, Any]:
        specs = specs_of(weights.trainable)
        hparams = on_client.get_hparams(on_client.initialize(specs))
        return hparams, on_server.initialize(specs)

    def finish(client: Client, trained: PassResult) -> ClientOutput:
        end = trained.state.weights
        messages = {"update": vectors.subtract(client.weights.trainable, end.trainable)}
        return ClientOutput(messages, weighting.of(trained), {"train": trained}, end.non_trainable)

    def update(server: Server, mean: Mapping[str, vectors.Vector]) -> Server:
        state, weights = on_server.next(server.finalizer, server.weights.trainable, mean["update"])
        return server._replace(weights=server.weights._replace(trainable=weights), finalizer=state)

    passes = [local_training(on_client)]
    sparse = on_client.keeps_untouched_rows
    return Algorithm(init, passes, finish, {"update": aggregator}, update, row_sparse=sparse)
