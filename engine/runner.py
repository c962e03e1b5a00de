"""Runs a program on a cohort of clients, wherever the placement says."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ..baselines.traced import specs_of
from ..mesh import Placement, gather_across_hosts, sum_across_hosts
from ..models import KerasModel, ModelWeights
from . import kernels
from .accelerators import Accelerators
from .client_graph import ClientGraph, ClientInputs
from .feeds import Reader, data_for, estimate_batches, reader_for
from .lanes import Lanes
from .program import ClientProgram, Job
from .pure_model import PureModel
from .round_work import RoundSpecs, RoundWork, deal
from .seeds import SEED_SPEC
from .tables import lookup_tables

_GRAPHS_KEPT = 8


class Totals(NamedTuple):
    """The sums of the usable clients' reports, and the places in the cohort of the others."""

    sums: Any
    per_weight: dict[str, list[tf.Tensor]]
    unusable: list[int]


class Runner:
    """Runs `program` on clients. `shared` and `own` give the types of those inputs."""

    def __init__(
        self,
        model: KerasModel,
        program: ClientProgram,
        placement: Placement,
        shared: Any = (),
        own: Any = (),
    ) -> None:
        self._model = model
        self._program = program
        self._placement = placement
        self._shared, self._own = specs_of((shared, own))
        self._plan = functools.lru_cache(_GRAPHS_KEPT)(self._make_plan)
        self._last_readers = (reader_for([], model, ""),) * len(program.passes)

    def run(
        self,
        weights: ModelWeights,
        shared: Any,
        jobs: Sequence[Job],
        receive: Callable[[int, Any], None] = lambda place, kept: None,
    ) -> Totals:
        """Runs one round. On several hosts, each must call it with the same arguments.

        `receive(place in jobs, Report.kept)` is called for each usable client, one call at a
        time, in an order that does not depend on the order of `jobs`.
        """
        plan = self._plan(self._readers(jobs))
        placement = self._placement
        # Hosts share out the cohort by sizes that need no reading; each then reads only its own.
        everyone, costs = self._largest_first(jobs, range(len(jobs)), placement.num_hosts == 1)
        places = everyone
        if placement.num_hosts > 1:
            mine = deal(costs, placement.num_hosts)[placement.host_index]
            places, costs = self._largest_first(jobs, [everyone[rank] for rank in mine], True)
        unusable, outbox = set(everyone), []

        def take(place: int, kept: Any) -> None:
            unusable.remove(place)
            receive(place, kept)

        def from_lane(rank: int, kept: Any) -> None:
            if placement.num_hosts == 1:
                take(places[rank], kept)
            else:
                outbox.append((tf.constant(places[rank]), kept))

        own_jobs = [jobs[place] for place in places]
        work = RoundWork(plan.specs, placement, weights, shared, own_jobs, costs, from_lane)
        summed = work.with_table_sums(plan.executor().run(work) if places else plan.specs.nothing)
        if placement.num_hosts > 1:
            summed = sum_across_hosts(placement, summed)
            specs = tf.TensorSpec([], tf.int32), plan.specs.outputs.kept
            hosts = gather_across_hosts(placement, outbox, specs)
            arrived = {int(place): kept for host in hosts for place, kept in host}
            for place in everyone:
                if place in arrived:
                    take(place, arrived.pop(place))
        sums, per_weight = summed
        return Totals(sums, per_weight, sorted(unusable))

    def _readers(self, jobs: Sequence[Job]) -> tuple[Reader, ...]:
        """For each pass, the reader that all clients share, or else the one that reads anything."""
        if jobs:
            readers = [
                {reader_for(data_for(each, job), self._model, job.name) for job in jobs}
                for each in self._program.passes
            ]
            general = reader_for([], self._model, "")
            self._last_readers = tuple(r.pop() if len(r) == 1 else general for r in readers)
        return self._last_readers

    def _largest_first(
        self, jobs: Sequence[Job], places: Sequence[int], may_read: bool
    ) -> tuple[list[int], list[float]]:
        def cost(job: Job) -> float:
            batches = sum(
                estimate_batches(data_for(each, job), may_read=may_read)
                for each in self._program.passes
            )
            return 1 + job.work_share * batches  # Starting and reporting cost about a step.

        ranked = sorted((-cost(jobs[place]), jobs[place].name, place) for place in places)
        return [place for *_, place in ranked], [-negated for negated, *_ in ranked]

    def _make_plan(self, readers: tuple[Reader, ...]) -> _Plan:
        compiled, fetches = self._placement.compiled, self._program.row_sparse
        tables = (
            lookup_tables(self._model, readers)
            if kernels.enabled() and (fetches or not compiled)
            else []
        )
        tables = [table for table in tables if fetches or table.kind == "bag"]
        model = PureModel(
            self._model, compiled, tables, on_cpu=self._placement.device_type == "CPU"
        )
        graph = ClientGraph(self._program, model, readers, fetches)
        weights = model.weight_specs
        rows = [
            tf.TensorSpec([None, table.dimension], weights.trainable[table.weight_index].dtype)
            for table in graph.fetched
        ]
        weights = weights._replace(trainable=graph.without_tables(weights.trainable))
        specs = RoundSpecs(graph, weights, self._shared, ClientInputs(self._own, SEED_SPEC, rows))
        return _Plan(specs, self._placement)


class _Plan:
    """A client graph, and its executor once some client has needed it."""

    def __init__(self, specs: RoundSpecs, placement: Placement) -> None:
        self.specs = specs
        kind = Accelerators if placement.compiled else Lanes
        self.executor = functools.cache(lambda: kind(specs, placement))
