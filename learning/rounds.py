"""The Python part of a round: from a state and a cohort, through its trips, to the next state."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from absl import logging

from ..engine import SEED_SPEC, Job, Traced, derive_seed, pool, specs_of
from ..models import ModelWeights
from .aggregators.aggregator import dense_bytes
from .algorithm import Algorithm, Assignment, Client, Cohort, Server
from .client_memory import ClientMemory
from .cohort import client_seeds, id_of, names_of
from .exchange import Kept, Outcome, Own
from .privacy.guard import Guard
from .setup import Setup, to_numpy
from .state import LearningAlgorithmState, LearningProcessOutput
from .trip import Trip


class ClientUpdate(NamedTuple):
    """What a hook sees of one client, as NumPy values, before any aggregator touches it."""

    round_num: int
    client: str
    messages: Mapping[str, Sequence[np.ndarray]]
    weight: float
    metrics: Mapping[str, Any]


ClientHook = Callable[[ClientUpdate], None]


class Rounds:
    """Runs the rounds of one algorithm on one model.

    Attributes:
        client: The types of the algorithm's `Client`.
    """

    def __init__(
        self, setup: Setup, algorithm: Algorithm, hook: ClientHook | None, memory_bytes: int
    ) -> None:
        self._setup = setup
        self._algorithm = algorithm
        self._hook = hook
        self._memory_bytes = memory_bytes
        weights = setup.first_weights
        server = Server(
            weights, *algorithm.init(weights), tf.constant(0), {}, algorithm.init_plan()
        )
        cohort = Cohort(["#0"], setup.seed, derive_seed(setup.seed))
        planned, (assignment,) = algorithm.plan(server, cohort)
        self._first_memory = Traced(algorithm.init_memory, weights)
        memory = self._first_memory.output_specs
        self.client = specs_of(
            Client(weights, planned.client_work, memory, assignment.inputs, SEED_SPEC)
        )
        self._main = Trip(setup, algorithm, self.client, hook is not None)
        self._has_memory = bool(tf.nest.flatten(self._main.memory_specs))
        self._trips = [self._main]
        self._aggregators = dict(algorithm.aggregators)
        self._survey = None
        if algorithm.survey is not None:
            self._survey = Trip(setup, algorithm.survey, self.client._replace(memory=()), False)
            self._trips.append(self._survey)
            self._aggregators.update(algorithm.survey.aggregators)
            private = any(aggregator.private for aggregator in self._aggregators.values())
            if private or tf.nest.flatten(self._survey.memory_specs):
                raise ValueError(
                    "This algorithm asks its clients twice a round. A privacy guarantee covers "
                    "only one answer, and the first answer's aggregator cannot keep memory."
                )
        self._guard = Guard(algorithm, self._main, setup.placement)
        self._bytes_up = sum(trip.bytes_up for trip in self._trips)
        self._bytes_down = dense_bytes(specs_of([weights, _arrays_in(planned.client_work)]))
        if algorithm.pools:
            self._bytes_up = self._bytes_down = 0

    def first_state(self) -> LearningAlgorithmState:
        weights = ModelWeights(*map(list, self._setup.first_weights))
        client_work, finalizer = self._algorithm.init(weights)
        aggregators = {n: each for trip in self._trips for n, each in trip.first_states().items()}
        distributor, seed = self._algorithm.init_plan(), self._setup.seed
        return LearningAlgorithmState(
            weights, distributor, client_work, aggregators, finalizer, 0, seed, ClientMemory()
        )._replace(privacy=self._guard.first_ledger())

    def run(self, state: LearningAlgorithmState, clients: list[Any]) -> LearningProcessOutput:
        round_num, seed, names = int(state.round_num), int(state.seed), self.names_of(clients)
        ledger, noise = self._guard.begin_round(state.privacy, clients)
        server = Server(
            state.global_model_weights, state.client_work, state.finalizer, tf.constant(round_num)
        )
        server, assignments = self._algorithm.plan(
            server._replace(distributor=state.distributor),
            Cohort(names, seed, derive_seed(seed, round_num, "plan")),
        )
        jobs = self._jobs(state, clients, names, assignments)
        sent = len(jobs)
        if self._algorithm.pools and jobs:
            data, draws = pool(jobs), derive_seed(seed, round_num, "pooled")
            own = functools.partial(self._own, self.recall(state), "pooled", ())
            jobs = [Job("pooled", data, draws, own)]
        # What the plan did holds even if no update comes back: a clock, say, has moved on.
        state = state._replace(
            round_num=round_num + 1, distributor=server.distributor, privacy=ledger
        )
        memory = state.client_memory.writer(self._memory_bytes)

        def receive(place: int, kept: Kept) -> None:
            if self._has_memory:
                memory.put(jobs[place].name, tf.nest.flatten(kept.memory))
            if self._hook is not None:
                messages, weight, totals = kept.observed
                values = {name: self._setup.finalize(each) for name, each in totals.items()}
                seen = to_numpy((messages, weight, values))
                self._hook(ClientUpdate(round_num + 1, jobs[place].name, *seen))

        server, survey = server._replace(distributor=()), None
        if self._survey is not None:
            blank = self._survey.memory_specs
            asked = [job._replace(own=lambda j=job: Own(j.own().inputs, blank)) for job in jobs]
            draws = derive_seed(seed, round_num, "survey")
            survey, _ = self._survey.run(server, state.aggregator, draws, asked)
            server = survey.server if survey.applies else server
        draws = derive_seed(seed, round_num)
        outcome, unusable = self._main.run(server, state.aggregator, draws, jobs, receive, noise)
        if survey is not None:
            outcome = _joined(outcome, survey)
        if unusable:
            left_out = ", ".join(jobs[place].name for place in unusable)
            logging.warning(
                "Round %d left out non-finite updates from: %s", round_num + 1, left_out
            )
        if outcome.applies:
            state = state._replace(
                global_model_weights=outcome.server.weights,
                client_work=outcome.server.client_work,
                aggregator=outcome.aggregator_states,
                finalizer=outcome.server.finalizer,
                client_memory=memory.finish() if self._has_memory else state.client_memory,
            )
        metrics = self._metrics(state, outcome, len(clients), sent, len(unusable))
        return LearningProcessOutput(state, metrics)

    def names_of(self, clients: Sequence[Any]) -> list[str]:
        """Refuses a client without an id, where the algorithm must know it again."""
        if self._algorithm.needs_ids or (self._has_memory and not self._algorithm.pools):
            for place, data in enumerate(clients):
                if id_of(data) is None:
                    raise ValueError(
                        f"Client #{place} has no id. Clients keep memory or a role between rounds "
                        "here, so each dataset needs its client's id. Take them from a "
                        "`ClientData`, or label them with `datasets.with_client_id`."
                    )
        return names_of(clients)

    def recall(self, state: LearningAlgorithmState) -> Callable[[str], Any]:
        """From a client's name to what it holds in `state`, for the algorithm and aggregators."""
        specs = self._main.memory_specs

        @functools.cache
        def first_memory() -> Any:
            return self._first_memory(state.global_model_weights), self._main.aggregator_memory

        def memory_of(name: str) -> Any:
            arrays = state.client_memory.get(name)
            return first_memory() if arrays is None else tf.nest.pack_sequence_as(specs, arrays)

        return memory_of if self._has_memory else lambda name: specs

    @staticmethod
    def _own(memory_of: Callable[[str], Any], name: str, inputs: Any) -> Own:
        return Own(inputs, memory_of(name))

    def _jobs(
        self,
        state: LearningAlgorithmState,
        clients: Sequence[Any],
        names: Sequence[str],
        assignments: Sequence[Assignment],
    ) -> list[Job]:
        own = functools.partial(self._own, self.recall(state))
        seeds = client_seeds(int(state.seed), int(state.round_num), names)
        return [
            Job(name, data, seed, functools.partial(own, name, given.inputs), given.work_share)
            for name, data, seed, given in zip(names, clients, seeds, assignments, strict=True)
            if given.work_share > 0
        ]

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
        for aggregator in self._aggregators.values():
            metrics.update(aggregator.report(state.privacy))
        return to_numpy(metrics)


def _arrays_in(state: Any) -> list[Any]:
    """Leaves out scalars: hyperparameters are configuration, not traffic."""
    return [value for value in tf.nest.flatten(state) if np.ndim(value)]


def _joined(main: Outcome, survey: Outcome) -> Outcome:
    return main._replace(
        applies=main.applies & survey.applies,
        aggregator_states={**main.aggregator_states, **survey.aggregator_states},
        aggregator_metrics={**main.aggregator_metrics, **survey.aggregator_metrics},
    )
