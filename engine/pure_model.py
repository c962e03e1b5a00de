"""A Keras model as a pure function of its weights.

With no variables in the graph, one trace serves every lane and every device, and several clients
can be vectorized.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from keras.src.backend.common import global_state
from keras.src.random.seed_generator import GLOBAL_SEED_GENERATOR

from ..baselines.traced import Traced
from ..mesh import Table
from ..models import KerasModel, ModelWeights
from . import kernels
from .nests import zeros
from .seeds import SEED_SPEC, fold_seed


class BatchData(NamedTuple):
    """A batch's tensors.

    Attributes:
        x: The model's inputs.
        y: The labels.
        lookups: For each of the model's `tables`, its input in terms of the rows at hand.
        row_weights: 0 for padding rows and 1 for the others, if the batch is padded.
    """

    x: Any
    y: Any
    lookups: Sequence[Any] = ()
    row_weights: tf.Tensor | None = None


class Outputs(NamedTuple):
    """A batch's loss (with regularisation), outputs, moved statistics and metric totals."""

    loss: tf.Tensor
    predictions: Any
    non_trainable: list[tf.Tensor]
    metrics: OrderedDict[str, list[tf.Tensor]]


@dataclasses.dataclass(frozen=True, eq=False)
class PureModel:
    """Calls `model` on the weights it is given. Only one thread may call it at a time.

    Attributes:
        model: Supplies the structure; its variables are never read or written.
        compiled: Whether the calls end up in an XLA program.
        tables: Layers that read `BatchData.lookups` instead of their input.
        vectorized: Whether several clients share each call, under `tf.vectorized_map`.
        on_cpu: Whether the calls run on a CPU.
    """

    model: KerasModel
    compiled: bool = False
    tables: Sequence[Table] = ()
    vectorized: bool = False
    on_cpu: bool = True
    _unseeded: Any = dataclasses.field(default_factory=lambda: keras.random.SeedGenerator(0))

    def __call__(
        self, weights: ModelWeights, data: BatchData, seed: tf.Tensor, *, training: bool
    ) -> Outputs:
        model = self.model
        variables = ModelWeights.from_model(model)
        where = self.compiled, self.vectorized, self.on_cpu
        call = kernels.Call(model, data.y, data.row_weights, training, *where, weights.trainable)
        patches = [
            kernels.table_lookup(table, weights.trainable[table.weight_index], lookup)
            for table, lookup in zip(self.tables, data.lookups, strict=True)
        ]
        scope = self._scope(
            *zip(variables.trainable, weights.trainable, strict=True),
            *zip(variables.non_trainable, weights.non_trainable, strict=True),
            *zip(model.local_variables, self._flat(self.no_metrics()), strict=True),
            *(
                (state, tf.cast(fold_seed(seed, index), state.dtype))
                for index, state in enumerate(self._random_states())
            ),
        )
        with scope, _serving_unseeded_draws(self._unseeded), kernels.applied(call, patches):
            batch = (self._with_bags_restored(data.x), data.y)
            output = model.forward_pass(batch, training, row_weights=data.row_weights)
            metrics = model.report_local_unfinalized_metrics()
        moved = [scope.get_current_value(variable) for variable in variables.non_trainable]
        return Outputs(output.loss, output.predictions, moved, metrics)

    @property
    def weight_specs(self) -> ModelWeights:
        variables = ModelWeights.from_model(self.model)
        return ModelWeights(*(_variable_specs(each) for each in variables))

    def no_metrics(self) -> OrderedDict[str, list[tf.Tensor]]:
        """The totals of no batch at all."""
        return OrderedDict(
            (metric.name, zeros(_variable_specs(metric.variables))) for metric in self.model.metrics
        )

    def finalize(self, totals: Any) -> OrderedDict[str, Any]:
        """The metrics' values from their totals."""
        with self._scope(*zip(self.model.local_variables, self._flat(totals), strict=True)):
            return OrderedDict(
                (metric.name, tf.nest.map_structure(tf.convert_to_tensor, metric.result()))
                for metric in self.model.metrics
            )

    def moving_statistics(self) -> list[int]:
        """The positions of the non-trainable weights that training changes: not the frozen ones."""
        if not self.model.non_trainable_variables:
            return []
        moving = []

        def trace(weights: ModelWeights, batch: Any, seed: tf.Tensor) -> tuple[()]:
            after = self(weights, BatchData(*batch), seed, training=True).non_trainable
            moving.extend(i for i, old in enumerate(weights.non_trainable) if after[i] is not old)
            return ()

        Traced(trace, self.weight_specs, self.model.split(self.model.input_spec), SEED_SPEC)
        return moving

    def reads_only_by_lookup(self, table: Table) -> bool:
        """False if something else reads the table too, as a tied output layer does."""
        probe = dataclasses.replace(self, tables=[table])
        readers = []

        def trace(weights: ModelWeights, batch: Any, seed: tf.Tensor) -> tuple[()]:
            x, y = batch
            data = BatchData(x, y, [tf.nest.flatten(x)[table.input_index]])
            probe(weights, data, seed, training=True)
            readers.extend(weights.trainable[table.weight_index].consumers())
            return ()

        Traced(trace, self.weight_specs, self.model.split(self.model.input_spec), SEED_SPEC)
        return len(readers) == 1

    def _flat(self, totals: Any) -> list[tf.Tensor]:
        return [total for metric in self.model.metrics for total in totals[metric.name]]

    def _scope(self, *values: tuple[Any, tf.Tensor]) -> keras.StatelessScope:
        scope = keras.StatelessScope(collect_losses=True, initialize_variables=False)
        for pair in values:
            scope.add_update(pair)  # Unlike the constructor, this accepts part of a table.
        return scope

    def _random_states(self) -> list[Any]:
        unseeded_draws = self._unseeded.state
        variables = self.model.keras_model.non_trainable_variables
        return [*(v for v in variables if v.name == unseeded_draws.name), unseeded_draws]

    def _with_bags_restored(self, x: Any) -> Any:
        """Gives a bag's input its full width again. Nothing reads it, so it is never computed."""
        inputs = tf.nest.flatten(x)
        for table in self.tables:
            if table.kind == "bag":
                stub = inputs[table.input_index]
                inputs[table.input_index] = tf.zeros(
                    [tf.shape(stub)[0], table.vocabulary_size], stub.dtype
                )
        return tf.nest.pack_sequence_as(x, inputs)


@contextlib.contextmanager
def _serving_unseeded_draws(generator: Any) -> Iterator[None]:
    """`keras.random` calls that name no seed use `generator` inside."""
    outer = global_state.get_global_attribute(GLOBAL_SEED_GENERATOR)
    global_state.set_global_attribute(GLOBAL_SEED_GENERATOR, generator)
    try:
        yield
    finally:
        global_state.set_global_attribute(GLOBAL_SEED_GENERATOR, outer)


def _variable_specs(variables: Sequence[Any]) -> list[tf.TensorSpec]:
    return [tf.TensorSpec(variable.shape, variable.dtype) for variable in variables]
