"""The accelerator path: feeds waves of clients to the same XLA program on every core."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from absl import logging

from ..mesh import Placement, gather
from .accelerator_program import Orders, Progress
from .client_graph import ClientOutputs
from .fixed_shapes import STEPS_PER_CALL, FixedShapes
from .nests import add, as_tensors, stack
from .padding import check_fixed_shape, check_padding_is_ignored
from .round_work import LoadedClient, RoundSpecs, RoundWork, blaming

_MOST_CLIENTS_PER_CORE = 4
_WEIGHTS_PER_CORE = 8_000_000  # A larger model keeps a core busy by itself.
_FEWEST_TABLE_ROWS = 1024
_Sizes = tuple[int, ...]


def clients_per_core(num_weights: int) -> int:
    """How many clients a core trains side by side, unless the placement says."""
    return min(_MOST_CLIENTS_PER_CORE, max(1, _WEIGHTS_PER_CORE // max(1, num_weights)))


class Accelerators:
    """Runs rounds of one client graph on the replicas of a strategy."""

    def __init__(self, specs: RoundSpecs, placement: Placement) -> None:
        self._graph = graph = specs.graph
        check_fixed_shape(graph.model.model.input_spec)
        self._specs = specs
        self._placement = placement
        self._strategy = strategy = placement.strategy or tf.distribute.get_strategy()
        self._num_cores = strategy.num_replicas_in_sync // placement.num_hosts
        size = sum(math.prod(weight.shape) for weight in specs.arguments[0].trainable)
        self._num_slots = placement.clients_per_core or clients_per_core(size)
        self._shapes = functools.cache(self._compile)
        self._padding_checked = False

    def run(self, work: RoundWork) -> Any:
        """The sum over the round's usable clients."""
        weights, shared, total = self._to_cores((work.weights, work.shared, self._specs.nothing))
        first = 0
        while first < len(work.jobs):
            ranks = range(first, min(len(work.jobs), first + self._num_cores * self._num_slots))
            clients = [work.load(rank) for rank in ranks]
            try:
                shapes, program = self._shapes(*self._sizes_for(clients))
            except (TypeError, ValueError) as error:
                self._stop_vectorizing(error)
                continue
            self._check_padding(work, shapes, clients)
            progress, outputs = Progress(self._to_cores(shapes.no_results), total), None
            for orders in self._orders(work, ranks, clients, shapes):
                progress, outputs = program(weights, shared, progress, orders)
            total, first = progress.total, ranks.stop
            self._hand_in(work, ranks, clients, outputs)
        return functools.reduce(add, self._strategy.experimental_local_results(total))

    def _compile(self, batch_sizes: _Sizes, capacities: _Sizes) -> tuple[FixedShapes, Any]:
        shapes = FixedShapes(self._specs, self._num_slots, batch_sizes, capacities)
        return shapes, shapes.replicated(self._strategy)

    def _stop_vectorizing(self, error: Exception) -> None:
        """TensorFlow cannot vectorize every operation, and cannot be asked beforehand."""
        if self._num_slots == 1 or self._placement.clients_per_core:
            raise error
        logging.warning("This model cannot be vectorized; each core takes one client at a time.")
        self._num_slots = 1
        self._shapes.cache_clear()

    def _sizes_for(self, clients: Sequence[LoadedClient]) -> tuple[_Sizes, _Sizes]:
        """Depends on the wave alone, so that a resumed run compiles the same shapes."""
        feeds = zip(*(client.feeds for client in clients), strict=True)
        row_ids = zip(*(client.row_ids for client in clients), strict=True)
        capacities = []
        for table, each in zip(self._graph.fetched, row_ids, strict=True):
            capacity = _FEWEST_TABLE_ROWS
            while capacity < max(map(len, each)):
                capacity *= 4
            capacities.append(min(capacity, table.vocabulary_size))
        batch_sizes = [max(feed.batch_size for feed in each) for each in feeds]
        return tuple(batch_sizes), tuple(capacities)

    def _check_padding(
        self, work: RoundWork, shapes: FixedShapes, clients: Sequence[LoadedClient]
    ) -> None:
        for client in clients:
            if self._padding_checked:
                return
            batches = shapes.batches(0, client, 0)
            data = tf.nest.map_structure(lambda tensor: tf.constant(tensor[0]), batches)
            if np.sum(data.row_weights) >= 2:
                tables = shapes.padded(client.inputs).rows
                trainable = self._graph.with_tables(work.weights.trainable, tables)
                weights = work.weights._replace(trainable=trainable)
                check_padding_is_ignored(shapes.graph.model, weights, data)
                self._padding_checked = True

    def _orders(
        self, work: RoundWork, ranks: range, clients: Sequence[LoadedClient], shapes: FixedShapes
    ) -> Any:
        """The orders of each call that a wave needs. Client `i` sits on core `i % cores`."""
        passes = range(len(self._graph.readers))
        size = self._num_cores * self._num_slots

        def seated(values: Sequence[Any], filler: Any) -> Any:
            seats = [*values, *[filler] * (size - len(values))]
            return self._per_core(lambda core: stack(seats[core :: self._num_cores]))

        def on_all(value: Any) -> Any:
            return self._per_core(lambda _: value)

        padded = [shapes.padded(client.inputs) for client in clients]
        inputs, occupied = seated(padded, padded[0]), seated([True] * len(clients), False)
        idle = [seated([], shapes.no_batches[index]) for index in passes] if passes[1:] else [None]
        for index in passes:
            lengths = [len(client.feeds[index].positions) for client in clients]
            starts = range(0, max(1, *lengths), STEPS_PER_CALL)
            for start in starts:
                chunks = []
                for rank, client in zip(ranks, clients, strict=True):
                    with blaming(work.jobs[rank]):
                        chunks.append(shapes.batches(index, client, start))
                batches: list[Any] = list(idle)
                batches[index] = seated(chunks, shapes.no_batches[index])
                steps = np.zeros([len(passes), size], np.int32)
                steps[index, : len(clients)] = np.clip(np.array(lengths) - start, 0, STEPS_PER_CALL)
                yield Orders(
                    inputs,
                    occupied,
                    on_all(index if start == 0 else -1),
                    batches,
                    self._per_core(lambda core, steps=steps: steps[:, core :: self._num_cores]),
                    on_all(index == passes[-1] and start == starts[-1]),
                )

    def _hand_in(
        self, work: RoundWork, ranks: range, clients: Sequence[LoadedClient], outputs: Any
    ) -> None:
        if self._placement.num_hosts == 1:
            home = gather(self._strategy, outputs)
        else:  # Hosts make different numbers of calls, so they exchange results after the round.
            home = stack(self._strategy.experimental_local_results(outputs))
        for seat, (rank, client) in enumerate(zip(ranks, clients, strict=True)):
            where = seat % self._num_cores, seat // self._num_cores
            own: ClientOutputs = tf.nest.map_structure(lambda t, where=where: t[where], home)
            rows = {
                name: [t[: len(ids)] for t, ids in zip(tables, client.row_ids, strict=True)]
                for name, tables in own.rows.items()
            }
            work.hand_in(rank, client.row_ids, own._replace(rows=rows))

    def _to_cores(self, values: Any) -> Any:
        """A copy on each core, so that it is not sent again with every call."""

        def copy(core: int) -> Any:
            with tf.device(self._placement.lanes[core]):
                return tf.nest.map_structure(tf.identity, as_tensors(values))

        return self._per_core(copy)

    def _per_core(self, value_on: Callable[[int], Any]) -> Any:
        return self._strategy.experimental_distribute_values_from_function(
            lambda context: as_tensors(value_on(context.replica_id_in_sync_group % self._num_cores))
        )
