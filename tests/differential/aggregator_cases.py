"""FedAvg with TFF's aggregators. The private ones have no noise."""

import math

from .cases import Case, small_model

# Long enough for an adaptive bound to pass some clients' norms.
_COHORTS = (("a", "b", "c"), ("c", "b"), ("b", "a"), ("a", "c", "b"), ("c", "a"))


def _fed_avg(aggregator, builder="build_weighted_fed_avg"):
    def build(tff, model_fn):
        return getattr(tff.learning.algorithms, builder)(
            model_fn, tff.learning.optimizers.build_sgdm(0.1), model_aggregator=aggregator(tff)
        )

    return Case(small_model, build, _COHORTS, rounds_only=True)


def _clipping(tff):
    return tff.aggregators.clipping_factory(0.15, tff.aggregators.MeanFactory())


def _zeroing(bound, order):
    return lambda tff: tff.aggregators.zeroing_factory(bound, tff.aggregators.MeanFactory(), order)


def _adaptive_clipping(tff):
    bound = tff.aggregators.PrivateQuantileEstimationProcess.no_noise(0.1, 0.6, 1.0, 0.9, 0.01)
    return tff.aggregators.clipping_factory(bound, tff.aggregators.MeanFactory())


def _private(name, *arguments):
    def aggregator(tff):
        return getattr(tff.aggregators.DifferentiallyPrivateFactory, name)(0.0, 4.0, *arguments)

    return _fed_avg(aggregator, "build_unweighted_fed_avg")


CASES = {
    "clipping": _fed_avg(_clipping),
    "zeroing_l1": _fed_avg(_zeroing(2.0, 1.0)),
    "zeroing_max": _fed_avg(_zeroing(0.12, math.inf)),
    "adaptive_clipping": _fed_avg(_adaptive_clipping),
    "robust_aggregator": _fed_avg(lambda tff: tff.learning.robust_aggregator()),
    "gaussian_fixed": _private("gaussian_fixed", 0.15),
    "gaussian_adaptive": _private("gaussian_adaptive", 0.15, 0.5, 1.0),
}
