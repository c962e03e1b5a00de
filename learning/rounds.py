"""The Python part of a round: from a state and a cohort, through the engine, to the next state."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from absl import logging

from ..engine import SEED_SPEC, Job, Runner, Totals, Traced, derive_seed, specs_of, zeros
from ..models import ModelWeights
from .aggregators.aggregator import dense_bytes
from .algorithm import Algorithm, Assignment, Client, Cohort, Server
from .client_memory import ClientMemory
from .cohort import client_seeds, id_of, names_of
from .exchange import Exchange, Kept, Outcome, Own, Shared
from .setup import Setup, to_numpy
from .state import LearningAlgorithmState, LearningProcessOutput


class ClientUpdate(NamedTuple):
    """What a hook sees of one client, as NumPy values, before any aggregator touches it."""

    round_num: int
    client: str
    messages: Mapping[str, Sequence[np.ndarray]]
    weight: float
    metrics: Mapping[str, Any]


ClientHook = Callable[[ClientUpdate], None]


class Rounds:
    """Runs the rounds of one algorithm on one model."""

    def __init__(self, setup: Setup, algorithm: Algorithm, hook: ClientHook | None) -> None:
        self._setup = setup
        self._algorithm = algorithm
        self._aggregators = algorithm.aggregators
        self._hook = hook
        weights = setup.first_weights
        server = Server(weights, *algorithm.init(weights), tf.constant(0))
        cohort = Cohort(["#0"], setup.seed, derive_seed(setup.seed))
        planned, (assignment,) = algorithm.plan(server, cohort)
        self._first_memory = Traced(algorithm.init_memory, weights)
        memory = self._first_memory.output_specs
        client = Client(weights, planned.client_work, memory, assignment.inputs, SEED_SPEC)
        self._exchange = Exchange(algorithm, setup.pure_model, client, hook is not None)
        self._message_specs = specs = self._exchange.message_specs
        self._aggregator_memory = {n: a.init_memory(specs[n]) for n, a in self._aggregators.items()}
        self._memory_specs = specs_of((memory, self._aggregator_memory))
        self._has_memory = bool(tf.nest.flatten(self._memory_specs))
        self._runner = Runner(
            setup.model,
            self._exchange.client_program(),
            setup.placement,
            Shared(planned.client_work, self.first_state().aggregator, SEED_SPEC),
            Own(assignment.inputs, self._memory_specs),
        )
        self._server_step: Traced | None = None
        statistics = dense_bytes(self._exchange.statistics_specs)
        self._bytes_up = statistics + sum(
            a.wire_bytes(specs[n]) for n, a in self._aggregators.items()
        )
        self._bytes_down = dense_bytes(specs_of([weights, _arrays_in(planned.client_work)]))

    def first_state(self) -> LearningAlgorithmState:
        weights = ModelWeights(*map(list, self._setup.first_weights))
        client_work, finalizer = self._algorithm.init(weights)
        aggregators = {n: a.init(self._message_specs[n]) for n, a in self._aggregators.items()}
        return LearningAlgorithmState(
            weights, (), client_work, aggregators, finalizer, 0, self._setup.seed, ClientMemory()
        )

    def run(self, state: LearningAlgorithmState, clients: list[Any]) -> LearningProcessOutput:
        if self._has_memory and any(id_of(data) is None for data in clients):
            raise ValueError(
                "Clients keep memory between rounds here, so each dataset needs its client's id. "
                "Take them from a `ClientData`, or label them with `datasets.with_client_id`."
            )
        round_num, seed, names = int(state.round_num), int(state.seed), names_of(clients)
        before = Server(
            state.global_model_weights, state.client_work, state.finalizer, tf.constant(round_num)
        )
        cohort = Cohort(names, seed, derive_seed(seed, round_num, "plan"))
        server, assignments = self._algorithm.plan(before, cohort)
        shared = Shared(server.client_work, state.aggregator, derive_seed(seed, round_num))
        jobs = self._jobs(state, clients, names, assignments)
        stacked: list[Any] = []
        memory = state.client_memory.writer() if self._has_memory else None

        def receive(place: int, kept: Kept) -> None:
            if kept.stacked:
                stacked.append(kept.stacked)
            if memory is not None:
                memory.put(jobs[place].name, tf.nest.flatten(kept.memory))
            if self._hook is not None:
                messages, weight, totals = kept.observed
                values = {name: self._setup.finalize(each) for name, each in totals.items()}
                seen = to_numpy((messages, weight, values))
                self._hook(ClientUpdate(round_num + 1, jobs[place].name, *seen))

        totals = self._runner.run(server.weights, shared, jobs, receive)
        if totals.unusable:
            left_out = ", ".join(jobs[place].name for place in totals.unusable)
            logging.warning(
                "Round %d left out non-finite updates from: %s", round_num + 1, left_out
            )
        outcome = self._update(server, shared, totals, stacked)
        state = state._replace(round_num=round_num + 1)
        if outcome.applies:
            state = state._replace(
                global_model_weights=outcome.server.weights,
                client_work=outcome.server.client_work,
                aggregator=outcome.aggregator_states,
                finalizer=outcome.server.finalizer,
                client_memory=state.client_memory if memory is None else memory.finish(),
            )
        counts = len(clients), len(jobs), len(totals.unusable)
        return LearningProcessOutput(state, self._metrics(state, outcome, *counts))

    def _jobs(
        self,
        state: LearningAlgorithmState,
        clients: Sequence[Any],
        names: Sequence[str],
        assignments: Sequence[Assignment],
    ) -> list[Job]:
        @functools.cache
        def first_memory() -> Any:
            return self._first_memory(state.global_model_weights), self._aggregator_memory

        def own(name: str, inputs: Any) -> Own:
            if not self._has_memory:
                return Own(inputs, self._memory_specs)
            arrays = state.client_memory.get(name)
            if arrays is None:
                return Own(inputs, first_memory())
            return Own(inputs, tf.nest.pack_sequence_as(self._memory_specs, arrays))

        seeds = client_seeds(int(state.seed), int(state.round_num), names)
        return [
            Job(name, data, seed, functools.partial(own, name, given.inputs), given.work_share)
            for name, data, seed, given in zip(names, clients, seeds, assignments, strict=True)
            if given.work_share > 0
        ]

    def _update(
        self, server: Server, shared: Shared, totals: Totals, stacked: list[Any]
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
                self._exchange.server_step, server, shared, totals.sums, specs
            )
        return self._server_step(server, shared, totals.sums, reduced)

    def _stack(self, name: str, shared: Shared, rows: list[Any]) -> Any:
        """Stacks a tensor at a time and lets go of its parts, so that no update is held twice."""
        if not rows:  # The result is not applied, but `decode` still gives the metrics their form.
            state, memory = shared.aggregators[name], self._aggregator_memory[name]
            rows = [zeros(self._exchange.encoded_specs(name, state, memory))]
        structure = specs_of(rows[0])
        columns = [list(column) for column in zip(*map(tf.nest.flatten, rows), strict=True)]
        rows.clear()
        return tf.nest.pack_sequence_as(
            structure, [tf.stack(columns.pop(0)) for _ in range(len(columns))]
        )

    def _metrics(
        self,
        state: LearningAlgorithmState,
        outcome: Outcome,
        sampled: int,
        sent: int,
        unusable: int,
    ) -> OrderedDict[str, Any]:
        (_, first), *others = outcome.aggregator_metrics.items()
        metrics = OrderedDict(
            distributor=(),
            client_work=OrderedDict(**outcome.client_metrics, **outcome.server.metrics),
            aggregator=first,
            **{f"{name}_aggregator": each for name, each in others},
            finalizer=OrderedDict(update_non_finite=np.int32(not outcome.applies)),
            clients=OrderedDict(sampled=sampled, dropped=sampled - sent, non_finite=unusable),
            bytes=OrderedDict(up=sent * self._bytes_up, down=sampled * self._bytes_down),
        )
        for name, aggregator in self._aggregators.items():
            metrics.update(aggregator.report(state.aggregator[name]))
        return to_numpy(metrics)


def _arrays_in(state: Any) -> list[Any]:
    """Leaves out scalars: hyperparameters are configuration, not traffic."""
    return [value for value in tf.nest.flatten(state) if np.ndim(value)]
