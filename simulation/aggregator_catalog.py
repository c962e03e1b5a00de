"""From an experiment's chain of names, such as `clip,quantize,median`, to its aggregator."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from ..learning import aggregators
from ..learning.aggregators import Aggregator, DifferentiallyPrivateFactory
from ..learning.aggregators.bounds import CLIPPING_BOUND, ZEROING_BOUND
from ..learning.privacy import Sampling, noise_multiplier_for
from .task_catalog import Settings

# These change each update, and hand it on.
STAGES: dict[str, Callable[[Settings, Aggregator], Aggregator]] = {
    "clip": lambda e, inner: aggregators.clipping_factory(e.clip_norm, inner),
    "adaptive_clip": lambda e, inner: aggregators.clipping_factory(
        dataclasses.replace(CLIPPING_BOUND, initial_estimate=e.clip_norm), inner
    ),
    "zero": lambda e, inner: aggregators.zeroing_factory(e.zeroing_norm, inner),
    "adaptive_zero": lambda e, inner: aggregators.zeroing_factory(ZEROING_BOUND, inner),
    "quantize": lambda e, inner: aggregators.stochastic_quantization(e.quantization_bits, inner),
    "top_k": lambda e, inner: aggregators.top_k(e.top_k_fraction, inner),
    "simulated_secure_sum": lambda e, inner: aggregators.simulated_secure_sum(
        e.secure_sum_bound, inner
    ),
}

# These combine the updates, so they end a chain. `privacy` holds the private ones' keywords.
ENDS: dict[str, Callable[[Settings, dict[str, Any]], Aggregator]] = {
    "mean": lambda e, privacy: aggregators.MeanFactory(),
    "median": lambda e, privacy: aggregators.coordinate_median(),
    "trimmed_mean": lambda e, privacy: aggregators.trimmed_mean(e.trim_fraction),
    "geometric_median": lambda e, privacy: aggregators.geometric_median(),
    "krum": lambda e, privacy: aggregators.krum(e.krum_faulty),
    "multi_krum": lambda e, privacy: aggregators.multi_krum(e.krum_faulty),
    "gaussian": lambda e, privacy: DifferentiallyPrivateFactory.gaussian_fixed(
        e.noise_multiplier, e.clients_per_round, e.clip_norm, **privacy
    ),
    "adaptive_gaussian": lambda e, privacy: DifferentiallyPrivateFactory.gaussian_adaptive(
        e.noise_multiplier,
        e.clients_per_round,
        e.clip_norm,
        # With a small cohort, the usual twentieth of it would use up the whole budget.
        clipped_count_stddev=max(e.clients_per_round / 20, e.noise_multiplier),
        **privacy,
    ),
    "dp_ftrl": lambda e, privacy: DifferentiallyPrivateFactory.tree_aggregation(
        e.noise_multiplier, e.clients_per_round, e.clip_norm, **privacy
    ),
}


def with_solved_noise(experiment: Settings, sampling: Sampling) -> Settings:
    """The experiment with the `noise_multiplier` that its `target_epsilon` asks for, if any."""
    if experiment.target_epsilon is None:
        return experiment
    noise = noise_multiplier_for(
        experiment.target_epsilon,
        experiment.total_rounds,
        sampling,
        experiment.target_delta,
        tree=experiment.aggregator.endswith("dp_ftrl"),
    )
    if experiment.noise_multiplier not in (None, noise):
        raise ValueError("Give either noise_multiplier or target_epsilon, not both.")
    return dataclasses.replace(experiment, noise_multiplier=noise)


def build_aggregator(experiment: Settings, sampling: Sampling) -> Aggregator:
    stages = experiment.aggregator.split(",")
    end = stages.pop() if stages[-1] in ENDS else "mean"
    privacy = {name: getattr(experiment, name) for name in ("target_delta", "privacy_seed")}
    aggregator = ENDS[end](experiment, {"sampling": sampling, **privacy})
    for stage in reversed(stages):
        if stage not in STAGES:
            raise ValueError(
                f"{stage} combines the updates, so it must end the aggregator's chain."
            )
        aggregator = STAGES[stage](experiment, aggregator)
    return aggregator
