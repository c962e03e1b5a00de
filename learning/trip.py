"""One trip to the clients and back: through the engine and the aggregators to the server."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..engine import SEED_SPEC, Job, Runner, Totals, Traced, specs_of, zeros
from . import vectors
from .aggregators.aggregator import dense_bytes
from .algorithm import Algorithm, Client, Server
from .exchange import Exchange, Kept, Outcome, Own, Shared
from .setup import Setup


class Returned(NamedTuple):
    """The server's outcome, and the places among the jobs of the clients that were left out."""

    outcome: Outcome
    unusable: list[int]


class Trip:
    """Runs an algorithm's passes, aggregators and update. `client` holds the types of a `Client`.

    Attributes:
        aggregator_memory: What a new client holds for each aggregator.
        memory_specs: The types of `Own.memory`.
        bytes_up: What one client sends.
    """

    def __init__(self, setup: Setup, algorithm: Algorithm, client: Client, observed: bool) -> None:
        self._aggregators = aggregators = algorithm.aggregators
        self._exchange = Exchange(algorithm, setup.pure_model, client, observed)
        specs = self._exchange.message_specs
        self.aggregator_memory = {n: a.init_memory(specs[n]) for n, a in aggregators.items()}
        self.memory_specs = specs_of((client.memory, self.aggregator_memory))
        statistics = dense_bytes(self._exchange.statistics_specs)
        self.bytes_up = statistics + sum(a.wire_bytes(specs[n]) for n, a in aggregators.items())
        self._runner = Runner(
            setup.model,
            self._exchange.client_program(),
            setup.placement,
            Shared(client.broadcast, self.first_states(), SEED_SPEC),
            Own(client.inputs, self.memory_specs),
        )
        self._server_step: Traced | None = None

    def first_states(self) -> dict[str, Any]:
        return {n: a.init(self._exchange.message_specs[n]) for n, a in self._aggregators.items()}

    def encoded_size(self, name: str) -> int:
        """The number of entries in one client's encoded message."""
        state, memory = self.first_states()[name], self.aggregator_memory[name]
        return vectors.size(self._exchange.encoded_specs(name, state, memory)[0])

    def run(
        self,
        server: Server,
        aggregator_states: Mapping[str, Any],
        seed: np.ndarray,
        jobs: Sequence[Job],
        receive: Callable[[int, Kept], None] = lambda place, kept: None,
        noise: Any = (),
    ) -> Returned:
        states = {name: aggregator_states[name] for name in self._aggregators}
        shared = Shared(server.client_work, states, seed)
        stacked: list[Any] = []

        def take(place: int, kept: Kept) -> None:
            if kept.stacked:
                stacked.append(kept.stacked)
            receive(place, kept)

        totals = self._runner.run(server.weights, shared, jobs, take)
        return Returned(self._update(server, shared, totals, stacked, noise), totals.unusable)

    def _update(
        self, server: Server, shared: Shared, totals: Totals, stacked: list[Any], noise: Any
    ) -> Outcome:
        reduced, specs = {}, {}
        for name, aggregator in self._aggregators.items():
            if aggregator.stacks:
                reduced[name] = self._stack(name, shared, [each.pop(name) for each in stacked])
                specs[name] = tf.nest.map_structure(
                    lambda t: tf.TensorSpec([None, *t.shape[1:]], t.dtype), reduced[name]
                )
            else:
                specs[name] = reduced[name] = totals.per_weight[name], totals.sums.extras[name]
        if self._server_step is None:
            self._server_step = Traced(
                self._exchange.server_step, server, shared, totals.sums, specs, noise
            )
        return self._server_step(server, shared, totals.sums, reduced, noise)

    def _stack(self, name: str, shared: Shared, rows: list[Any]) -> Any:
        """Stacks a tensor at a time and lets go of its parts, so that no update is held twice."""
        if not rows:  # The result is not applied, but `decode` still gives the metrics their form.
            state, memory = shared.aggregators[name], self.aggregator_memory[name]
            rows = [zeros(self._exchange.encoded_specs(name, state, memory))]
        structure = specs_of(rows[0])
        columns = [list(column) for column in zip(*map(tf.nest.flatten, rows), strict=True)]
        rows.clear()
        return tf.nest.pack_sequence_as(
            structure, [tf.stack(columns.pop(0)) for _ in range(len(columns))]
        )
