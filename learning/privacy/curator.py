"""The trusted server of a private run: it admits cohorts, draws noise and keeps count."""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...engine import derive_seed
from .accounting import Accountant
from .keys import keyed_generator, new_key
from .sampling import KINDS
from .tree import tree_noise


class Ledger(NamedTuple):
    """The secret part of a private run's state. It stays on the host.

    Attributes:
        noise_key: Whoever has it can subtract the noise.
        sampling_key: Whoever has it knows the cohorts.
        nominal: The keys came from a `privacy_seed`.
        terms: What the rounds so far were accounted under.
        rounds: That were released.
        took_part: Sorted hashes of the ids of this epoch's clients.
        nodes: `[nodes, entries]`: the noise in use in this epoch's tree.
    """

    noise_key: np.ndarray
    sampling_key: np.ndarray
    nominal: bool
    terms: np.ndarray
    rounds: int
    took_part: np.ndarray
    nodes: np.ndarray


@dataclasses.dataclass(frozen=True)
class Curator:
    """Holds a run to the terms of `accountant`. `efficient` is as in `tree_noise`."""

    accountant: Accountant
    privacy_seed: int | None = None
    efficient: bool = True

    def first_ledger(self) -> Ledger:
        noise_key, sampling_key = (new_key(use, self.privacy_seed) for use in ("noise", "sampling"))
        nominal, nobody = self.privacy_seed is not None, np.zeros(0, np.int64)
        no_nodes = np.zeros([0, 0], np.float32)
        return Ledger(noise_key, sampling_key, nominal, self._terms(), 0, nobody, no_nodes)

    def admit(self, ledger: Ledger, ids: Sequence[str]) -> Ledger:
        """Counts a round with these clients, or refuses one that the accounting does not cover."""
        if not isinstance(ledger, Ledger) or not np.array_equal(ledger.terms, self._terms()):
            raise ValueError(
                "This state comes from a process with other noise or sampling, so epsilon would "
                "misstate its earlier rounds. Keep those settings, or start from `initialize()`."
            )
        for client, count in collections.Counter(ids).items():
            if count > 1:
                raise ValueError(
                    f"Client {client} is in the cohort {count} times, but the privacy guarantee "
                    "covers one update from each client. Sample without replacement."
                )
        sampling, epoch = self.accountant.sampling, self.accountant.rounds_per_epoch
        if sampling and sampling.kind == "uniform" and len(ids) != sampling.clients_per_round:
            raise ValueError(
                f"The privacy guarantee is for uniform cohorts of {sampling.clients_per_round} "
                f"clients, but this one has {len(ids)}. Draw it with `simulation.next_cohort`."
            )
        rounds = int(ledger.rounds)
        if epoch > 1:
            earlier = np.asarray(ledger.took_part) if rounds % epoch else np.zeros(0, np.int64)
            ledger = ledger._replace(took_part=_with_newcomers(earlier, ids))
        return ledger._replace(rounds=rounds + 1)

    def draw(self, ledger: Ledger, size: int) -> tuple[Ledger, np.ndarray]:
        """The noise of the round just admitted, in units of the noise's standard deviation."""
        generator = keyed_generator(ledger.noise_key, "noise", ledger.rounds)
        fresh = functools.partial(generator.standard_normal, size, np.float32)
        if not self.accountant.tree:
            return ledger, fresh()
        leaf = (ledger.rounds - 1) % self.accountant.rounds_per_epoch + 1
        nodes, noise = tree_noise(np.asarray(ledger.nodes), fresh, leaf, self.efficient)
        return ledger._replace(nodes=nodes), noise

    def report(self, ledger: Ledger) -> dict[str, Any]:
        privacy = collections.OrderedDict(
            epsilon=self.accountant.epsilon(int(ledger.rounds)),
            delta=self.accountant.delta,
            epsilon_is_nominal=int(ledger.nominal),
        )
        return {"privacy": privacy}

    def _terms(self) -> np.ndarray:
        terms, sampling = self.accountant, self.accountant.sampling
        drawn = (-1, 0, 0)
        if sampling:
            drawn = KINDS.index(sampling.kind), sampling.population, sampling.clients_per_round
        return np.array([terms.noise_multiplier, terms.tree, self.efficient, *drawn], np.float64)


def _with_newcomers(earlier: np.ndarray, ids: Sequence[str]) -> np.ndarray:
    by_hash = {derive_seed(client)[0]: client for client in ids}
    hashes = np.array(sorted(by_hash), np.int64)
    places = earlier.searchsorted(hashes)
    if (again := hashes[places != earlier.searchsorted(hashes, "right")]).size:
        raise ValueError(
            f"Client {by_hash[again[0]]} has already taken part in this epoch, and the privacy "
            'guarantee allows that once. Give the aggregator "epochs" sampling, and draw cohorts '
            "with `simulation.next_cohort`."
        )
    return np.insert(earlier, places, hashes)
