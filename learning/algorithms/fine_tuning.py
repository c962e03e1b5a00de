"""Fine-tune, then evaluate (Wang et al., 2019, on evaluating on-device personalization)."""

import dataclasses

from ..algorithm import Algorithm, Personalization
from ..optimizers import Optimizer
from ..passes import local_training, server_weights, trained_weights

GLOBAL_MODEL = Personalization(server_weights)


def fine_tuning(optimizer: Optimizer, start: Personalization = GLOBAL_MODEL) -> Personalization:
    """A client's own model is `start`'s, after one pass of `optimizer` over its training data."""
    tuning = local_training(optimizer, weights_of=start.weights, broadcast=False)
    return Personalization(trained_weights, [*start.passes, tuning])


def with_fine_tuning(algorithm: Algorithm, optimizer: Optimizer) -> Algorithm:
    """Trains as `algorithm` does; `evaluate_personalized` scores after `fine_tuning`."""
    tuned = fine_tuning(optimizer, algorithm.personalization or GLOBAL_MODEL)
    return dataclasses.replace(algorithm, personalization=tuned)
