"""One host's share of a round: loading each client, and taking in what it returns."""

from __future__ import annotations

import contextlib
import heapq
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..baselines.traced import Traced
from ..mesh import Placement, ShardedSum, ShardedTable, host_watch
from ..models import ModelWeights
from .client_graph import ClientGraph, ClientInputs, ClientOutputs
from .feeds import Feed, load_feed
from .nests import zeros
from .program import Job


class LoadedClient(NamedTuple):
    inputs: ClientInputs
    feeds: Sequence[Feed]
    row_ids: Sequence[np.ndarray]


class RoundSpecs:
    """The types that a client graph takes and gives. `weights` leaves out the fetched tables."""

    def __init__(
        self, graph: ClientGraph, weights: ModelWeights, shared: Any, inputs: ClientInputs
    ) -> None:
        def without_data(*arguments: Any) -> ClientOutputs:
            client = graph.client(*arguments)
            return graph.finish(client, graph.starts(client))

        self.graph = graph
        self.arguments = weights, shared, inputs
        self.outputs: ClientOutputs = Traced(without_data, *self.arguments).output_specs
        self.nothing = zeros(self.outputs.summed)


def deal(costs: Sequence[float], num_hands: int) -> list[list[int]]:
    """Gives each item in turn to the hand with the least so far. Pass the largest first."""
    hands: list[list[int]] = [[] for _ in range(num_hands)]
    loads = [(0.0, hand) for hand in range(num_hands)]
    for item, cost in enumerate(costs):
        load, hand = loads[0]
        hands[hand].append(item)
        heapq.heapreplace(loads, (load + cost, hand))
    return hands


@contextlib.contextmanager
def blaming(job: Job) -> Iterator[None]:
    """Turns a failure on a client's data into an error that names the client."""
    try:
        yield
    except tf.errors.InvalidArgumentError as error:
        lines = [line for line in error.message.splitlines() if line[:1].strip()]
        raise ValueError(f"Client {job.name} does not fit the model: {lines[-1]}") from error
    except ValueError as error:
        raise ValueError(f"Client {job.name} cannot be used: {error}") from error


class RoundWork:
    """Clients are known by their rank in `jobs`, which has the costliest first.

    Attributes:
        weights: Those that every client gets whole. Fetched tables are sharded instead.
    """

    def __init__(
        self,
        specs: RoundSpecs,
        placement: Placement,
        weights: ModelWeights,
        shared: Any,
        jobs: Sequence[Job],
        costs: Sequence[float],
        receive: Callable[[int, Any], None],
    ) -> None:
        self.graph = graph = specs.graph
        self.weights = weights._replace(trainable=graph.without_tables(weights.trainable))
        self.shared = shared
        self.jobs = jobs
        self.costs = costs
        self._receive = receive
        self._check_hosts = host_watch(placement)
        self._devices = placement.table_devices
        self._whole_tables = [weights.trainable[table.weight_index] for table in graph.fetched]
        self._tables = [ShardedTable(table, self._devices) for table in self._whole_tables]
        self._row_sums: dict[str, list[ShardedSum]] = {}
        self._waiting: dict[int, Any] = {}
        self._next_rank = 0
        self._lock = threading.Lock()

    def load(self, rank: int) -> LoadedClient:
        self._check_hosts()
        job, graph = self.jobs[rank], self.graph
        with blaming(job):
            pairs = zip(graph.readers, graph.program.passes, strict=True)
            feeds = [load_feed(reader, client_pass, job) for reader, client_pass in pairs]
            row_ids = graph.row_ids([feed.arrays for feed in feeds])
        rows = [table.fetch(ids) for table, ids in zip(self._tables, row_ids, strict=True)]
        return LoadedClient(ClientInputs(job.own(), job.seed, rows), feeds, row_ids)

    def hand_in(self, rank: int, row_ids: Sequence[np.ndarray], outputs: ClientOutputs) -> None:
        """Takes clients in by rank, whichever lane ends first, so that sums repeat exactly."""
        with self._lock:
            self._waiting[rank] = row_ids, outputs._replace(summed=())
            while self._next_rank in self._waiting:
                self._take_in(self._next_rank, *self._waiting.pop(self._next_rank))
                self._next_rank += 1

    def _take_in(self, rank: int, row_ids: Sequence[np.ndarray], outputs: ClientOutputs) -> None:
        if outputs.usable:
            for name, tables in outputs.rows.items():
                for total, ids, rows in zip(self._sums_of(name), row_ids, tables, strict=True):
                    total.add(ids, rows)
            self._receive(rank, outputs.kept)

    def _sums_of(self, name: str) -> list[ShardedSum]:
        if name not in self._row_sums:
            self._row_sums[name] = [
                ShardedSum(table.shape, table.dtype, self._devices) for table in self._whole_tables
            ]
        return self._row_sums[name]

    def with_table_sums(self, summed: Any) -> tuple[Any, dict[str, list[tf.Tensor]]]:
        sums, dense = summed
        return sums, {
            name: self.graph.with_tables(each, [total.total() for total in self._sums_of(name)])
            for name, each in dense.items()
        }
