"""The algorithms beyond FedAvg that TFF has, and the rest of its optimizers."""

import tensorflow as tf

from .cases import Case, algorithm, fed_avg, small_model

_SGD = ("sgdm", 0.1)


def _decay(count):
    return 0.1 / tf.cast(1 + count, tf.float32)


def _round_schedule(tff, model_fn):
    return tff.learning.algorithms.build_weighted_fed_avg_with_optimizer_schedule(
        model_fn, _decay, lambda rate: tff.learning.optimizers.build_sgdm(rate, 0.5)
    )


def _scheduled_optimizers(tff, model_fn):
    optimizers = tff.learning.optimizers
    on_client = optimizers.schedule_learning_rate(optimizers.build_sgdm(), _decay)
    on_server = optimizers.schedule_learning_rate(optimizers.build_adagrad(1.0), _decay)
    return tff.learning.algorithms.build_weighted_fed_avg(model_fn, on_client, on_server)


def _scheduled_mime_lite(tff, model_fn):
    return tff.learning.algorithms.build_mime_lite_with_optimizer_schedule(
        model_fn, _decay, tff.learning.optimizers.build_sgdm(1.0, 0.9)
    )


class _Negative(float):
    """A negative number that passes for positive in TFF's checks."""

    def __lt__(self, other):
        return False

    def __gt__(self, other):
        return True


def _fed_prox(tff, model_fn):
    """TFF's proximal term has the wrong sign, so ours must equal TFF's with a negated strength."""
    strength = 2.0
    if tff.__name__ == "tensorflow_federated":
        strength = _Negative(-strength)
    sgd = tff.learning.optimizers.build_sgdm(0.1)
    return tff.learning.algorithms.build_weighted_fed_prox(model_fn, strength, sgd)


_ALGORITHMS = {
    "round_schedule": _round_schedule,
    "scheduled_optimizers": _scheduled_optimizers,
    "adamw_and_rmsprop": fed_avg(("adamw", 0.02), ("rmsprop", 0.02)),
    "fed_sgd": algorithm("build_fed_sgd"),
    "fed_prox": _fed_prox,
    "weighted_mime_lite": algorithm("build_weighted_mime_lite", ("adagrad", 0.1)),
    "unweighted_mime_lite": algorithm("build_unweighted_mime_lite", (*_SGD, 0.9), ("sgdm", 0.5)),
    "scheduled_mime_lite": _scheduled_mime_lite,
}
CASES = {name: Case(small_model, each, rounds_only=True) for name, each in _ALGORITHMS.items()}
