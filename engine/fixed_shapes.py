"""The accelerator program for one set of shapes, and how a client is padded to fit them."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..baselines.traced import Traced
from .accelerator_program import Orders, Progress, advance
from .client_graph import ClientInputs
from .feeds import POSITIONS
from .nests import stack, zeros
from .padding import pad_rows
from .pure_model import BatchData
from .round_work import LoadedClient, RoundSpecs
from .seeds import SEED_SPEC

STEPS_PER_CALL = 8
_PAST_EVERY_ID = np.iinfo(np.int64).max


class FixedShapes:
    """`num_slots` clients a core, a batch size for each pass, and rows for each fetched table.

    Attributes:
        no_results: What a core holds before its clients begin.
        no_batches: For each pass, what a slot with nothing to do is given.
        argument_specs: The types of what `advance` takes on one core.
    """

    def __init__(
        self,
        specs: RoundSpecs,
        num_slots: int,
        batch_sizes: Sequence[int],
        capacities: Sequence[int],
    ) -> None:
        model = dataclasses.replace(specs.graph.model, vectorized=num_slots > 1)
        self.graph = graph = dataclasses.replace(specs.graph, model=model)
        self._capacities = capacities
        weights, shared, inputs = specs.arguments
        pairs = zip(capacities, inputs.rows, strict=True)
        inputs = inputs._replace(rows=[tf.TensorSpec([n, t.shape[1]], t.dtype) for n, t in pairs])
        starts = Traced(lambda *given: graph.starts(graph.client(*given)), weights, shared, inputs)
        self.no_results = stack([zeros(starts.output_specs)] * num_slots)
        self._readers = [self._trace_reader(*pair) for pair in enumerate(batch_sizes)]
        self._no_batch = [zeros(reader.output_specs) for reader in self._readers]
        self.no_batches = [stack([batch] * STEPS_PER_CALL) for batch in self._no_batch]
        orders = Orders(
            inputs=stack([zeros(inputs)] * num_slots),
            occupied=np.zeros(num_slots, bool),
            begins=0,
            batches=[stack([batches] * num_slots) for batches in self.no_batches],
            num_steps=np.zeros([len(batch_sizes), num_slots], np.int32),
            reports=False,
        )
        arguments = weights, shared, Progress(self.no_results, specs.nothing), orders
        self._program = Traced(functools.partial(advance, graph), *arguments, jit_compile=True)
        self.argument_specs = self._program.argument_specs

    def replicated(self, strategy: tf.distribute.Strategy) -> Any:
        """A `tf.function` that runs `advance` on every replica, from the one trace."""

        def on_replica(*arguments: Any) -> Any:
            return self._program(*arguments)

        def advance_all(*arguments: Any) -> Any:  # A TPU cluster takes its name: no lambda.
            return strategy.run(on_replica, arguments)

        return tf.function(advance_all, autograph=False)

    def _trace_reader(self, index: int, batch_size: int) -> Traced:
        def read(arrays: Any, position: tf.Tensor, seed: tf.Tensor, row_ids: Any) -> BatchData:
            return pad_rows(self.graph.read(index, arrays, position, seed, row_ids), batch_size)

        arrays, position = self.graph.readers[index].array_specs, tf.TensorSpec([], POSITIONS.dtype)
        row_ids = [tf.TensorSpec([capacity], tf.int64) for capacity in self._capacities]
        return Traced(read, arrays, position, SEED_SPEC, row_ids)

    def padded(self, inputs: ClientInputs) -> ClientInputs:
        pairs = zip(inputs.rows, self._capacities, strict=True)
        return inputs._replace(rows=[tf.pad(t, [[0, size - len(t)], [0, 0]]) for t, size in pairs])

    def batches(self, index: int, client: LoadedClient, start: int) -> BatchData:
        """One call's worth of a pass's batches, from step `start` on."""
        feed = client.feeds[index]
        positions = feed.positions[start : start + STEPS_PER_CALL]
        if not len(positions):
            return self.no_batches[index]
        row_ids = [
            np.pad(ids, (0, size - len(ids)), constant_values=_PAST_EVERY_ID)
            for ids, size in zip(client.row_ids, self._capacities, strict=True)
        ]
        read = self._readers[index]
        batches = [read(feed.arrays, at, client.inputs.seed, row_ids) for at in positions]
        return stack(batches + [self._no_batch[index]] * (STEPS_PER_CALL - len(batches)))
