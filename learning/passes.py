"""The passes over a client's data that most algorithms are made of."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ..engine import Batch, ClientPass, PassResult
from ..models import ModelWeights
from . import vectors
from .algorithm import Client
from .optimizers import Optimizer, checked
from .vectors import Vector


class Training(NamedTuple):
    """A client's model and optimizer state, part-way through training."""

    weights: ModelWeights
    optimizer: Any


class GradientSum(NamedTuple):
    """The batches' gradients times their rows, and the statistics as the batches left them."""

    total: Vector
    non_trainable: Vector


def server_weights(client: Client, *earlier: PassResult) -> ModelWeights:
    return client.weights


def trained_weights(client: Client, *earlier: PassResult) -> ModelWeights:
    """Where the last pass, a `local_training`, ended."""
    return earlier[-1].state.weights


def even_batches(positions: range) -> Sequence[int]:
    return positions[::2]


def odd_batches(positions: range) -> Sequence[int]:
    return positions[1::2]


def as_broadcast(optimizer: Optimizer, state: Any, broadcast: Mapping[str, Any]) -> Any:
    """`state`, with the hyperparameters that the server broadcast."""
    hparams = {name: broadcast[name] for name in optimizer.get_hparams(state)}
    return optimizer.set_hparams(state, hparams)


def local_training(
    optimizer: Optimizer,
    correct: Callable[[Client, Vector, Vector], Sequence[Any]] = lambda client, w, g: g,
    weights_of: Callable[..., ModelWeights] = server_weights,
    *,
    broadcast: bool = True,
) -> ClientPass:
    """One step a batch, on the gradient `correct(client, w, g)`; a None in it freezes a weight.

    It begins at `weights_of(client, *results of earlier passes)`. The optimizer starts afresh,
    with the hyperparameters that the server broadcast or, if not `broadcast`, with its own.
    """
    optimizer = checked(optimizer)

    def start(client: Client, *earlier: PassResult) -> Training:
        weights = weights_of(client, *earlier)
        state = optimizer.initialize(weights.trainable)
        if broadcast:
            state = as_broadcast(optimizer, state, client.broadcast)
        return Training(weights, state)

    def step(client: Client, training: Training, batch: Batch) -> Training:
        trainable = training.weights.trainable
        gradient = batch.gradient(training.weights)
        corrected = correct(client, trainable, gradient.values)
        state, trainable = optimizer.next(training.optimizer, trainable, corrected)
        return Training(ModelWeights(trainable, gradient.non_trainable), state)

    return ClientPass(start, step)


def gradient_sum() -> ClientPass:
    """Takes every batch's gradient at the server's weights. See `mean_gradient`."""

    def start(client: Client, *earlier: PassResult) -> GradientSum:
        trainable, non_trainable = client.weights
        return GradientSum(vectors.zeros_like(trainable), non_trainable)

    def step(client: Client, so_far: GradientSum, batch: Batch) -> GradientSum:
        gradient = batch.gradient(client.weights._replace(non_trainable=so_far.non_trainable))
        total = vectors.add(so_far.total, vectors.scale(gradient.values, batch.size))
        return GradientSum(total, gradient.non_trainable)

    return ClientPass(start, step)


def mean_gradient(summed: PassResult) -> Vector:
    """The client's full gradient, from the result of `gradient_sum`; zero if it has no data."""
    return vectors.divide(summed.state.total, tf.maximum(summed.num_examples, 1))


def evaluation(weights_of: Callable[..., ModelWeights] = server_weights) -> ClientPass:
    """Only gathers metrics, of `weights_of(client, *results of earlier passes)`."""

    def step(client: Client, weights: ModelWeights, batch: Batch) -> ModelWeights:
        batch.evaluate(weights)
        return weights

    return ClientPass(weights_of, step)
