"""Epsilon, from the Rényi accountant of `dp-accounting`, which is imported on first use."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from absl import logging

from .sampling import Sampling

_LEAST_NOISE, _MOST_NOISE = 0.05, 1e4


@dataclasses.dataclass(frozen=True)
class Accountant:
    """The guarantee of rounds that each add Gaussian noise to a sum of clipped updates.

    Attributes:
        noise_multiplier: The noise's standard deviation over the clip.
        sampling: Without one, nothing is gained from sampling: every client may be in every round.
        target_delta: By default 1e-5, or `population^-1.1` where that is smaller.
        tree: The noise is that of tree aggregation, with a new tree for each epoch. Without
            `sampling` there is one epoch, which never ends.
    """

    noise_multiplier: float
    sampling: Sampling | None = None
    target_delta: float | None = None
    tree: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.noise_multiplier < math.inf:
            raise ValueError(
                f"`noise_multiplier` must be nonnegative and finite, found {self.noise_multiplier}."
            )
        if not isinstance(self.sampling, Sampling | None):
            raise TypeError(f"`sampling` must be a `Sampling`, found {self.sampling!r}.")
        if not 0 < self.delta < 1:
            raise ValueError(f"`target_delta` must be between 0 and 1, found {self.delta}.")
        if self.tree and self.amplified:
            raise ValueError(
                f"Tree aggregation lets a client take part once in each tree, but {self.kind} "
                'sampling can draw it in any round. Use "epochs" sampling.'
            )

    @property
    def delta(self) -> float:
        if self.target_delta is not None:
            return self.target_delta
        return min(1e-5, self.sampling.population**-1.1) if self.sampling else 1e-5

    @property
    def kind(self) -> str | None:
        return self.sampling.kind if self.sampling else None

    @property
    def amplified(self) -> bool:
        """Whether the guarantee counts on nobody knowing who was drawn."""
        return self.kind in ("uniform", "poisson")

    @property
    def rounds_per_epoch(self) -> int:
        """The run is cut into epochs of this many rounds, each with a client at most once."""
        if self.sampling and self.kind == "epochs":
            return self.sampling.rounds_per_epoch
        return 2**62 if self.tree else 1

    def epsilon(self, rounds: int) -> float:
        if not rounds or not self.noise_multiplier:
            return math.inf if rounds else 0.0
        import dp_accounting

        if not self.amplified:
            return float(self._blank().compose(self._event(rounds)).get_epsilon(self.delta))
        orders, one_round = self._one_round
        return float(dp_accounting.rdp.compute_epsilon(orders, rounds * one_round, self.delta)[0])

    @functools.cached_property
    def _one_round(self) -> tuple[np.ndarray, np.ndarray]:
        """A sampled round's Rényi curve takes up to a second to work out, and rounds only add."""
        with _without_skipped_orders():
            accountant = self._blank().compose(self._event(1))
        return accountant.orders, accountant.rdp

    def _blank(self) -> Any:
        import dp_accounting

        name = {"uniform": "REPLACE_ONE", "poisson": "ADD_OR_REMOVE_ONE"}.get(self.kind or "")
        relation = dp_accounting.NeighboringRelation[name or "REPLACE_SPECIAL"]
        return dp_accounting.rdp.RdpAccountant(neighboring_relation=relation)

    def _event(self, rounds: int) -> Any:
        import dp_accounting as dp

        noise, sampling = self.noise_multiplier, self.sampling
        epochs, rest = divmod(rounds, self.rounds_per_epoch)
        if self.tree:
            trees = [(self.rounds_per_epoch, epochs), (rest, 1)]
            return dp.ComposedDpEvent(
                [
                    dp.SelfComposedDpEvent(dp.SingleEpochTreeAggregationDpEvent(noise, size), count)
                    for size, count in trees
                    if size and count
                ]
            )
        event = dp.GaussianDpEvent(noise)
        if sampling and sampling.kind == "poisson":
            event = dp.PoissonSampledDpEvent(sampling.rate, event)
        elif sampling and sampling.kind == "uniform":
            # Replacing a client moves the sum by up to two clips. This event does not double it.
            event = dp.SampledWithoutReplacementDpEvent(
                sampling.population, int(sampling.clients_per_round), dp.GaussianDpEvent(noise / 2)
            )
        return dp.SelfComposedDpEvent(event, epochs + bool(rest))


def noise_multiplier_for(
    target_epsilon: float,
    total_rounds: int,
    sampling: Sampling | None = None,
    target_delta: float | None = None,
    *,
    tree: bool = False,
) -> float:
    """The least noise, to a few parts in 10,000, that keeps epsilon at or below the target."""
    if not (0 < target_epsilon < math.inf and total_rounds >= 1):
        raise ValueError(
            "`target_epsilon` and `total_rounds` must be positive and finite, found "
            f"{target_epsilon} and {total_rounds}."
        )
    import dp_accounting

    terms = Accountant(1.0, sampling, target_delta, tree)

    def with_noise(logarithm: float) -> Accountant:
        return dataclasses.replace(terms, noise_multiplier=math.exp(logarithm))

    try:
        with _without_skipped_orders():
            logarithm = dp_accounting.calibrate_dp_mechanism(
                terms._blank,
                lambda logarithm: with_noise(logarithm)._event(total_rounds),
                target_epsilon,
                terms.delta,
                dp_accounting.ExplicitBracketInterval(*map(math.log, (_LEAST_NOISE, _MOST_NOISE))),
                tol=1e-4,
            )
    except ValueError as error:
        raise ValueError(
            f"No noise multiplier from {_LEAST_NOISE} to {_MOST_NOISE:g} gives epsilon "
            f"{target_epsilon} after {total_rounds} rounds. Choose a less extreme target."
        ) from error
    return math.exp(logarithm)


@contextlib.contextmanager
def _without_skipped_orders() -> Iterator[None]:
    """The library warns of each order it cannot evaluate. Epsilon holds without them."""

    def keep(record: Any) -> bool:
        return "Excluding this order" not in str(record.msg)

    logger = logging.get_absl_logger()
    logger.addFilter(keep)
    try:
        yield
    finally:
        logger.removeFilter(keep)
