"""The passes over a client's data that most algorithms are made of."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..engine import Batch, ClientPass
from ..models import ModelWeights
from .algorithm import Client
from .optimizers import Optimizer
from .vectors import Vector


class Training(NamedTuple):
    """A client's model and optimizer state, part-way through training."""

    weights: ModelWeights
    optimizer: Any


def local_training(
    optimizer: Optimizer,
    correct: Callable[[Client, Vector, Vector], Vector] = lambda client, w, gradient: gradient,
) -> ClientPass:
    """One step a batch from the server's weights, on the gradient `correct(client, w, g)`.

    The optimizer starts afresh, with the hyperparameters that the server broadcast.
    """

    def start(client: Client, *earlier: Any) -> Training:
        state = optimizer.initialize(client.weights.trainable)
        hparams = {name: client.broadcast[name] for name in optimizer.get_hparams(state)}
        return Training(client.weights, optimizer.set_hparams(state, hparams))

    def step(client: Client, training: Training, batch: Batch) -> Training:
        trainable = training.weights.trainable
        gradient = batch.gradient(training.weights)
        corrected = correct(client, trainable, gradient.values)
        state, trainable = optimizer.next(training.optimizer, trainable, corrected)
        return Training(ModelWeights(trainable, gradient.non_trainable), state)

    return ClientPass(start, step)


def evaluation(
    weights_of: Callable[..., ModelWeights] = lambda client: client.weights,
) -> ClientPass:
    """Only gathers metrics, of `weights_of(client, *results of earlier passes)`."""

    def step(client: Client, weights: ModelWeights, batch: Batch) -> ModelWeights:
        batch.evaluate(weights)
        return weights

    return ClientPass(weights_of, step)
