"""Keeps every way from the clients' data to the model inside the private aggregator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ...mesh import Placement, sum_across_hosts
from ..algorithm import Algorithm
from ..cohort import id_of
from ..trip import Trip


class Guard:
    """Refuses an algorithm that would void its guarantee. Without one, it does nothing."""

    def __init__(self, algorithm: Algorithm, trip: Trip, placement: Placement) -> None:
        self._placement = placement
        name, aggregator = next(iter(algorithm.aggregators.items()))
        self._curator = curator = aggregator.curator
        if curator is None:
            return
        remembers = bool(tf.nest.flatten(trip.memory_specs))
        faults = {
            "it pools the clients' data, so clipping cannot bound one client's part": (
                algorithm.pools
            ),
            "its server schedules clients by earlier cohorts, so one client changes what others "
            "send": tf.nest.flatten(algorithm.init_plan()),
            "clients keep memory (error feedback, or state of their own), which carries one draw "
            'into later rounds. Use "epochs" sampling, which claims no amplification': (
                remembers and curator.accountant.amplified
            ),
        }
        for reason, applies in faults.items():
            if applies:
                raise ValueError(f"The privacy guarantee would not hold for this run: {reason}.")
        self._needs_ids = curator.accountant.sampling is not None or curator.accountant.tree
        self._noise_size = trip.encoded_size(name) + 1  # The last is for a count.

    def first_ledger(self) -> Any:
        """Every host gets the chief's keys."""
        if self._curator is None:
            return ()
        ledger = self._curator.first_ledger()
        own = np.stack([ledger.noise_key, ledger.sampling_key]) * self._placement.is_chief
        noise_key, sampling_key = np.array(sum_across_hosts(self._placement, tf.constant(own)))
        return ledger._replace(noise_key=noise_key, sampling_key=sampling_key)

    def begin_round(self, ledger: Any, clients: Sequence[Any]) -> tuple[Any, Any]:
        """The ledger after a round with these clients, and that round's noise."""
        if self._curator is None:
            return ledger, ()
        ids, first_places = [], {}
        for place, data in enumerate(clients):
            client_id = id_of(data)
            if client_id is None and self._needs_ids:
                raise ValueError(
                    f"Client #{place} has no id, and this privacy guarantee depends on who takes "
                    "part. Take datasets from a `ClientData`, or label them with "
                    "`datasets.with_client_id`."
                )
            first_place = first_places.setdefault(id(data), place)
            ids.append(f"#{first_place}" if client_id is None else client_id)
        return self._curator.draw(self._curator.admit(ledger, ids), self._noise_size)
