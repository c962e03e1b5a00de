"""One client's work as pieces of graph. Lanes and accelerators put the same pieces together."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..baselines import densify
from ..baselines.traced import Traced
from ..mesh import Table
from ..models import ModelWeights
from .feeds import Reader
from .nests import add, as_tensors
from .program import Batch, ClientProgram, PassResult
from .pure_model import BatchData, PureModel
from .seeds import fold_seed

_DATA_DRAWS, _STEP_DRAWS, _OTHER_DRAWS = range(3)


class ClientInputs(NamedTuple):
    """What differs between clients, apart from their data: `rows` is of each fetched table."""

    own: Any
    seed: Any
    rows: Sequence[Any]


class ClientOutputs(NamedTuple):
    """A `Report`, with the rows of fetched tables taken out of what is summed."""

    usable: Any
    summed: Any
    rows: dict[str, list[Any]]
    kept: Any


@dataclasses.dataclass(frozen=True, eq=False)
class ClientGraph:
    """A program, for one reader a pass.

    Attributes:
        fetches: Whether a client gets only its own rows of `model.tables`, or all of them.
    """

    program: ClientProgram
    model: PureModel
    readers: Sequence[Reader]
    fetches: bool

    @property
    def fetched(self) -> Sequence[Table]:
        return self.model.tables if self.fetches else ()

    def without_tables(self, trainable: Sequence[Any]) -> list[Any]:
        fetched = {table.weight_index for table in self.fetched}
        return [value for index, value in enumerate(trainable) if index not in fetched]

    def with_tables(self, others: Sequence[Any], tables: Sequence[Any]) -> list[Any]:
        values = list(others)
        for table, value in sorted(
            zip(self.fetched, tables, strict=True), key=lambda pair: pair[0].weight_index
        ):
            values.insert(table.weight_index, value)
        return values

    def client(self, weights: ModelWeights, shared: Any, inputs: ClientInputs) -> Any:
        weights = weights._replace(trainable=self.with_tables(weights.trainable, inputs.rows))
        seed = fold_seed(inputs.seed, _OTHER_DRAWS)
        return self.program.make_client(weights, shared, inputs.own, seed)

    def start(self, index: int, client: Any, earlier: Sequence[PassResult]) -> PassResult:
        return PassResult.first(self.program.passes[index].start(client, *earlier), self.model)

    def read(
        self, index: int, arrays: Any, position: tf.Tensor, seed: tf.Tensor, row_ids: Sequence[Any]
    ) -> BatchData:
        """Batch `position` of pass `index`, with table lookups in terms of `row_ids`."""
        seed = fold_seed(fold_seed(seed, _DATA_DRAWS), position)
        x, y = self.readers[index].batch(arrays, position, seed)
        inputs, lookups = tf.nest.flatten(x), []
        for number, table in enumerate(self.model.tables):
            lookup = inputs[table.input_index]
            if table.kind == "bag":
                inputs[table.input_index] = tf.zeros([tf.shape(lookup)[0], 0], lookup.dtype)
            lookups.append(_in_terms_of(row_ids[number], lookup) if self.fetches else lookup)
        wrapper = self.model.model
        specs = tf.nest.flatten(wrapper.split(wrapper.input_spec)[0])
        inputs = [
            densify(value) if isinstance(spec, tf.TensorSpec) else value
            for value, spec in zip(inputs, specs, strict=True)
        ]
        return BatchData(tf.nest.pack_sequence_as(x, inputs), y, lookups)

    def step(
        self, index: int, client: Any, result: PassResult, data: BatchData, seed: tf.Tensor
    ) -> PassResult:
        steps = tf.cast(result.num_steps, tf.int32)
        seed = fold_seed(fold_seed(fold_seed(seed, _STEP_DRAWS), index), steps)
        batch = Batch(data, steps, seed, self.model)
        state = as_tensors(self.program.passes[index].step(client, result.state, batch))
        metrics = add(result.metrics, batch.uses[0].metrics) if batch.uses else result.metrics
        return PassResult(state, metrics, result.num_examples + batch.size, result.num_steps + 1)

    def finish(self, client: Any, results: Sequence[PassResult]) -> ClientOutputs:
        report = as_tensors(self.program.finish(client, *results))
        dense = {name: self.without_tables(each) for name, each in report.per_weight.items()}
        rows = {
            name: [each[table.weight_index] for table in self.fetched]
            for name, each in report.per_weight.items()
        }
        return ClientOutputs(report.usable, (report.sums, dense), rows, report.kept)

    def starts(self, client: Any) -> list[PassResult]:
        """The results of a client that has no data."""
        results: list[PassResult] = []
        for index in range(len(self.program.passes)):
            results.append(self.start(index, client, results))
        return results

    def row_ids(self, arrays: Sequence[Any]) -> list[np.ndarray]:
        """For each fetched table, the sorted rows a client uses. Row 0 keeps it from being none."""
        if not self.fetched:
            return []
        row_ids = [np.sort(ids.numpy()) for ids in self._distinct_ids(arrays)]
        for table, ids in zip(self.fetched, row_ids, strict=True):
            if ids[0] < 0 or ids[-1] >= table.vocabulary_size:
                raise ValueError(
                    f"it has the id {ids[0] if ids[0] < 0 else ids[-1]}, but layer {table.name} "
                    f"takes 0 to {table.vocabulary_size - 1}"
                )
        return row_ids

    @functools.cached_property
    def _distinct_ids(self) -> Traced:
        def distinct_ids(arrays: Sequence[Any]) -> list[tf.Tensor]:
            inputs = [r.all_inputs(each) for r, each in zip(self.readers, arrays, strict=True)]
            return [
                tf.unique(tf.concat([[0], *(_ids(x[table.input_index]) for x in inputs)], 0)).y
                for table in self.fetched
            ]

        return Traced(distinct_ids, [reader.array_specs for reader in self.readers])


def _ids(lookup: Any) -> tf.Tensor:
    if isinstance(lookup, tf.SparseTensor):
        return lookup.indices[:, 1]
    return tf.cast(tf.reshape(lookup, [-1]), tf.int64)


def _in_terms_of(row_ids: tf.Tensor, lookup: Any) -> Any:
    """Renumbers ids, or a bag's columns, by their position in `row_ids`."""
    positions = tf.searchsorted(row_ids, _ids(lookup), out_type=tf.int64)
    if not isinstance(lookup, tf.SparseTensor):
        return tf.ensure_shape(tf.reshape(positions, tf.shape(lookup)), lookup.shape)
    return tf.SparseTensor(
        tf.stack([lookup.indices[:, 0], positions], axis=1),
        lookup.values,
        [lookup.dense_shape[0], tf.size(row_ids, tf.int64)],
    )
