"""The accelerator path: feeds waves of clients to the same XLA program on every core."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..mesh import Placement, gather
from ..models import ModelWeights
from .accelerator_program import Orders, Progress, advance
from .client_graph import ClientGraph, ClientInputs, ClientOutputs
from .feeds import POSITIONS
from .padding import check_fixed_shape, check_padding_is_ignored, pad_rows
from .pure_model import BatchData
from .round_work import LoadedClient, RoundSpecs, RoundWork, blaming
from .seeds import SEED_SPEC
from .tracing import Traced, add, as_tensors, zeros

_STEPS_PER_CALL = 8
_MOST_CLIENTS_PER_CORE = 4
_WEIGHTS_PER_CORE = 8_000_000  # A larger model keeps a core busy by itself.
_FEWEST_TABLE_ROWS = 1024
_PAST_EVERY_ID = np.iinfo(np.int64).max


def clients_per_core(num_weights: int) -> int:
    """How many clients a core trains side by side, unless the placement says."""
    return min(_MOST_CLIENTS_PER_CORE, max(1, _WEIGHTS_PER_CORE // max(1, num_weights)))


class Accelerators:
    """Runs rounds of one client graph on the replicas of a strategy."""

    def __init__(self, specs: RoundSpecs, placement: Placement) -> None:
        self._graph = graph = specs.graph
        check_fixed_shape(graph.model.model.input_spec)
        self._nothing = specs.nothing
        self._placement = placement
        self._strategy = strategy = placement.strategy or tf.distribute.get_strategy()
        self._num_cores = strategy.num_replicas_in_sync // placement.num_hosts
        size = sum(math.prod(weight.shape) for weight in specs.arguments[0].trainable)
        self._num_slots = placement.clients_per_core or clients_per_core(size)
        self._shapes = functools.cache(functools.partial(_Shapes, specs))
        self._padding_checked = False
        self.program = replicated_program(graph, strategy)

    def run(self, work: RoundWork) -> Any:
        """The sum over the round's usable clients."""
        weights, shared, total = self._to_cores((work.weights, work.shared, self._nothing))
        wave_size = self._num_cores * self._num_slots
        for first in range(0, len(work.jobs), wave_size):
            ranks = range(first, min(len(work.jobs), first + wave_size))
            clients = [work.load(rank) for rank in ranks]
            shapes = self._shapes_for(clients)
            self._check_padding(work, shapes, clients)
            results = self._to_cores(_stack([shapes.no_results] * self._num_slots))
            progress, outputs = Progress(results, total), None
            for orders in self._orders(work, ranks, clients, shapes):
                progress, outputs = self.program(weights, shared, progress, orders)
            total = progress.total
            self._hand_in(work, ranks, clients, outputs)
        return functools.reduce(add, self._strategy.experimental_local_results(total))

    def _shapes_for(self, clients: Sequence[LoadedClient]) -> _Shapes:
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
        return self._shapes(tuple(batch_sizes), tuple(capacities))

    def _check_padding(
        self, work: RoundWork, shapes: _Shapes, clients: Sequence[LoadedClient]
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
                check_padding_is_ignored(self._graph.model, weights, data)
                self._padding_checked = True

    def _orders(
        self, work: RoundWork, ranks: range, clients: Sequence[LoadedClient], shapes: _Shapes
    ) -> Any:
        """The orders of each call that a wave needs. Client `i` sits on core `i % cores`."""
        passes = range(len(self._graph.readers))
        size = self._num_cores * self._num_slots

        def seated(values: Sequence[Any], filler: Any) -> Any:
            seats = [*values, *[filler] * (size - len(values))]
            return self._per_core(lambda core: _stack(seats[core :: self._num_cores]))

        def on_all(value: Any) -> Any:
            return self._per_core(lambda _: value)

        padded = [shapes.padded(client.inputs) for client in clients]
        inputs, occupied = seated(padded, padded[0]), seated([True] * len(clients), False)
        idle = [seated([], shapes.no_batches[index]) for index in passes] if passes[1:] else [None]
        for index in passes:
            lengths = [len(client.feeds[index].positions) for client in clients]
            starts = range(0, max(1, *lengths), _STEPS_PER_CALL)
            for start in starts:
                chunks = []
                for rank, client in zip(ranks, clients, strict=True):
                    with blaming(work.jobs[rank]):
                        chunks.append(shapes.batches(index, client, start))
                batches: list[Any] = list(idle)
                batches[index] = seated(chunks, shapes.no_batches[index])
                steps = np.zeros([len(passes), size], np.int32)
                steps[index, : len(clients)] = np.clip(
                    np.array(lengths) - start, 0, _STEPS_PER_CALL
                )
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
            home = _stack(self._strategy.experimental_local_results(outputs))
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


def replicated_program(graph: ClientGraph, strategy: tf.distribute.Strategy) -> Any:
    """`advance`, compiled, on every replica."""

    @tf.function(jit_compile=True, autograph=False)
    def compiled(weights: ModelWeights, shared: Any, progress: Progress, orders: Orders) -> Any:
        return advance(graph, weights, shared, progress, orders)

    def on_replica(*arguments: Any) -> Any:
        # Handed the compiled function itself, a strategy runs its replicas one after another.
        return compiled(*arguments)

    return tf.function(lambda *arguments: strategy.run(on_replica, arguments), autograph=False)


class _Shapes:
    """Pads clients to a batch size for each pass and a number of rows for each table."""

    def __init__(
        self, specs: RoundSpecs, batch_sizes: Sequence[int], capacities: Sequence[int]
    ) -> None:
        self._capacities = capacities
        graph, (weights, shared, inputs) = specs.graph, specs.arguments
        rows = [
            tf.TensorSpec([capacity, *spec.shape[1:]], spec.dtype)
            for capacity, spec in zip(capacities, inputs.rows, strict=True)
        ]
        starts = Traced(
            lambda *arguments: graph.starts(graph.client(*arguments)),
            weights,
            shared,
            inputs._replace(rows=rows),
        )
        self.no_results = zeros(starts.output_specs)
        row_ids = [tf.TensorSpec([capacity], tf.int64) for capacity in capacities]

        def trace_reader(index: int) -> Traced:
            def read(arrays: Any, position: tf.Tensor, seed: tf.Tensor, row_ids: Any) -> BatchData:
                return pad_rows(
                    graph.read(index, arrays, position, seed, row_ids), batch_sizes[index]
                )

            position = tf.TensorSpec([], POSITIONS.dtype)
            return Traced(read, graph.readers[index].array_specs, position, SEED_SPEC, row_ids)

        self._readers = [trace_reader(index) for index in range(len(batch_sizes))]
        self._no_batch = [zeros(reader.output_specs) for reader in self._readers]
        self.no_batches = [_stack([batch] * _STEPS_PER_CALL) for batch in self._no_batch]

    def padded(self, inputs: ClientInputs) -> ClientInputs:
        pairs = zip(inputs.rows, self._capacities, strict=True)
        return inputs._replace(rows=[tf.pad(t, [[0, size - len(t)], [0, 0]]) for t, size in pairs])

    def batches(self, index: int, client: LoadedClient, start: int) -> BatchData:
        """One call's worth of a pass's batches, from step `start` on."""
        feed = client.feeds[index]
        positions = feed.positions[start : start + _STEPS_PER_CALL]
        if not len(positions):
            return self.no_batches[index]
        row_ids = [
            np.pad(ids, (0, size - len(ids)), constant_values=_PAST_EVERY_ID)
            for ids, size in zip(client.row_ids, self._capacities, strict=True)
        ]
        read = self._readers[index]
        batches = [read(feed.arrays, at, client.inputs.seed, row_ids) for at in positions]
        return _stack(batches + [self._no_batch[index]] * (_STEPS_PER_CALL - len(batches)))


def _stack(values: Sequence[Any]) -> Any:
    return tf.nest.map_structure(lambda *each: tf.stack(each), *values)
