"""Differentially private means: clip, sum, add noise, and divide by a fixed number."""

import math
from collections import OrderedDict
from typing import Any

import tensorflow as tf

from .. import vectors
from ..privacy import Accountant, Curator, Sampling
from .aggregator import Aggregator, Contribution, Decoded, Encoded, Received
from .bounds import ZEROING_BOUND, zeroing_factory
from .checks import only_none, positive, within
from .quantile import PrivateQuantileEstimationProcess

# Beyond these, squares underflow or overflow in float32, and a norm can no longer be trusted.
_LEAST_CLIP, _MOST_CLIP = 1e-10, 1e10
_ROUNDING_MARGIN = 1 - 2.0**-19  # Keeps a clipped update within the clip, despite rounding.


class DifferentiallyPrivateFactory:
    """Unweighted aggregators that report `privacy/epsilon`. Each also takes these by keyword:

    sampling: How cohorts are drawn. Without it, no amplification by sampling is claimed.
    target_delta: The delta that epsilon is reported at; see `privacy.Accountant`.
    privacy_seed: Makes noise and sampling repeatable, and epsilon nominal.
    """

    @staticmethod
    def gaussian_fixed(
        noise_multiplier: float,
        clients_per_round: float,
        clip: float,
        *,
        sampling: Sampling | None = None,
        target_delta: float | None = None,
        privacy_seed: int | None = None,
    ) -> Aggregator:
        """`(sum(clipped) + N(0, (noise_multiplier * clip)²)) / clients_per_round`.

        This is DP-FedAvg (McMahan et al., 2018).
        """
        curator = Curator(Accountant(noise_multiplier, sampling, target_delta), privacy_seed)
        return _noisy_mean(curator, clients_per_round, _fixed(clip), noise_multiplier)

    @staticmethod
    def gaussian_adaptive(
        noise_multiplier: float,
        clients_per_round: float,
        initial_l2_norm_clip: float = 0.1,
        target_unclipped_quantile: float = 0.5,
        learning_rate: float = 0.2,
        clipped_count_stddev: float | None = None,
        *,
        sampling: Sampling | None = None,
        target_delta: float | None = None,
        privacy_seed: int | None = None,
    ) -> Aggregator:
        """The same, with a clip that follows a quantile of the norms (Andrew et al., 2021).

        The count of unclipped clients gets noise `s = clipped_count_stddev`, by default a twentieth
        of `clients_per_round`. The sum gets the multiplier `(z^-2 - (2s)^-2)^-0.5`, so that both
        together cost what `z = noise_multiplier` alone would.
        """
        curator = Curator(Accountant(noise_multiplier, sampling, target_delta), privacy_seed)
        positive(clients_per_round=clients_per_round)
        within(_LEAST_CLIP, _MOST_CLIP, initial_l2_norm_clip=initial_l2_norm_clip)
        count_stddev = clipped_count_stddev
        if count_stddev is None:
            count_stddev = clients_per_round / 20 if noise_multiplier else 0.0
        within(0, math.inf, clipped_count_stddev=count_stddev)
        if noise_multiplier and noise_multiplier >= 2 * count_stddev:
            raise ValueError(
                f"The count of clipped clients, with noise {count_stddev:g}, would take the whole "
                f"budget of noise multiplier {noise_multiplier:g}. Raise `clients_per_round`, set "
                f"`clipped_count_stddev` above {noise_multiplier / 2:g}, or use a fixed clip."
            )
        on_sum = noise_multiplier and (noise_multiplier**-2 - (2 * count_stddev) ** -2) ** -0.5
        clip = PrivateQuantileEstimationProcess(
            initial_l2_norm_clip, target_unclipped_quantile, learning_rate
        )
        return _noisy_mean(curator, clients_per_round, clip, on_sum, count_stddev, "clip")

    @staticmethod
    def tree_aggregation(
        noise_multiplier: float,
        clients_per_round: float,
        l2_norm_clip: float,
        record_specs: Any = None,
        noise_seed: int | None = None,
        use_efficient: bool = True,
        record_aggregation_factory: None = None,
        *,
        sampling: Sampling | None = None,
        target_delta: float | None = None,
        privacy_seed: int | None = None,
    ) -> Aggregator:
        """DP-FTRL (Kairouz et al., 2021): noise that mostly cancels in the sum over rounds.

        It claims no amplification. A client may take part once in each epoch of "epochs"
        `sampling`, or without it once in all; a round that breaks this is refused. `noise_seed` is
        TFF's name for `privacy_seed`, and `record_specs` is not needed.
        """
        only_none(record_aggregation_factory=record_aggregation_factory)
        accountant = Accountant(noise_multiplier, sampling, target_delta, tree=True)
        seed = noise_seed if privacy_seed is None else privacy_seed
        curator, clip = Curator(accountant, seed, use_efficient), _fixed(l2_norm_clip)
        return _noisy_mean(
            curator, clients_per_round, clip, noise_multiplier, clip_metric="tree_agg_dpftrl_clip"
        )


def dp_aggregator(
    noise_multiplier: float, clients_per_round: float, zeroing: bool = True, **options: Any
) -> Aggregator:
    """`gaussian_adaptive` with `options`, after zeroing updates that have an entry beyond 21.

    TFF starts at that bound and adapts it without noise, which its epsilon does not cover.
    """
    private = DifferentiallyPrivateFactory.gaussian_adaptive(
        noise_multiplier, clients_per_round, **options
    )
    bound = float(ZEROING_BOUND.report(ZEROING_BOUND.initial_estimate))
    return zeroing_factory(bound, private) if zeroing else private


def _fixed(clip: float) -> PrivateQuantileEstimationProcess:
    within(_LEAST_CLIP, _MOST_CLIP, clip=clip)
    return PrivateQuantileEstimationProcess.fixed(clip)


def _noisy_mean(
    curator: Curator,
    clients_per_round: float,
    process: PrivateQuantileEstimationProcess,
    multiplier: float,
    count_stddev: float = 0.0,
    clip_metric: str | None = None,
) -> Aggregator:
    positive(clients_per_round=clients_per_round)
    sampling = curator.accountant.sampling
    if sampling and sampling.clients_per_round != clients_per_round:
        raise ValueError(
            f"`clients_per_round` is {clients_per_round}, but `sampling` draws "
            f"{sampling.clients_per_round}. Make them the same."
        )

    def encode(clip: tf.Tensor, contribution: Contribution) -> Encoded:
        """A client without data sends exactly what an absent one does: nothing."""
        value = [tf.cast(x, tf.float32) if x.dtype.size < 4 else x for x in contribution.value]
        norm, limit = vectors.norm(value), clip * _ROUNDING_MARGIN
        factor = tf.where(tf.math.is_finite(norm), limit / tf.maximum(norm, limit), 0.0)
        factor *= contribution.has_data
        clipped = [tf.math.multiply_no_nan(x, tf.cast(factor, x.dtype)) for x in value]
        return Encoded(clipped, tf.where(norm <= clip, 0.5, -0.5) * contribution.has_data)

    def decode(clip: tf.Tensor, received: Received) -> Decoded:
        noise = vectors.unflatten(received.noise, received.value)
        noised = vectors.add(received.value, vectors.scale(noise, multiplier * clip))
        means = zip(vectors.divide(noised, clients_per_round), received.specs, strict=True)
        if process.adapts:
            count = received.extras + count_stddev * received.noise[-1]
            share = tf.clip_by_value(count / clients_per_round + 0.5, 0.0, 1.0)
            clip = tf.clip_by_value(process.moved(clip, share), _LEAST_CLIP, _MOST_CLIP)
        query_metrics = OrderedDict({clip_metric: clip}) if clip_metric else ()
        metrics = OrderedDict(dp_query_metrics=query_metrics, dp=())
        return Decoded([tf.cast(mean, spec.dtype) for mean, spec in means], clip, metrics)

    return Aggregator(
        encode,
        decode,
        init=lambda specs: process.initialize(),
        weighted=False,
        keeps_zero_rows=True,
        curator=curator,
    )
