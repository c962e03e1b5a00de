"""What the engine is asked to run: passes over a client's batches, and a report."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..models import ModelWeights
from .nests import as_tensors
from .pure_model import BatchData, Outputs, PureModel


class Gradient(NamedTuple):
    """A batch's gradient, its loss, and the non-trainable weights as the batch left them."""

    values: list[tf.Tensor]
    loss: tf.Tensor
    non_trainable: Sequence[tf.Tensor]


@dataclasses.dataclass(frozen=True)
class Batch:
    """One batch, as a step sees it. The step's first use of the model goes into the metrics.

    Attributes:
        data: The inputs `data.x` and the labels `data.y`.
        index: Steps this pass has taken before this one.
        seed: A stateless seed for this step. Every use of the model in it shares its dropout.
    """

    data: BatchData
    index: tf.Tensor
    seed: tf.Tensor
    model: PureModel
    uses: list[Outputs] = dataclasses.field(default_factory=list)

    @property
    def size(self) -> tf.Tensor:
        """The number of rows, as a float32."""
        if self.data.row_weights is not None:
            return tf.reduce_sum(self.data.row_weights)
        return tf.cast(tf.shape(tf.nest.flatten(self.data.y)[0])[0], tf.float32)

    def with_labels(self, y: Any) -> Batch:
        return dataclasses.replace(self, data=self.data._replace(y=y))

    def evaluate(self, weights: ModelWeights, *, training: bool = False) -> Outputs:
        self.uses.append(self.model(weights, self.data, self.seed, training=training))
        return self.uses[-1]

    def gradient(self, weights: ModelWeights) -> Gradient:
        trainable = list(weights.trainable)
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(trainable)
            outputs = self.evaluate(weights, training=True)
        values = tape.gradient(
            outputs.loss, trainable, unconnected_gradients=tf.UnconnectedGradients.ZERO
        )
        dense = [
            tf.ensure_shape(value, weight.shape)
            for value, weight in zip(values, trainable, strict=True)
        ]
        return Gradient(dense, outputs.loss, outputs.non_trainable)


class PassResult(NamedTuple):
    """A pass's state, with its metrics' totals and the rows and steps it took (as float32)."""

    state: Any
    metrics: Any
    num_examples: tf.Tensor
    num_steps: tf.Tensor

    @classmethod
    def first(cls, state: Any, model: PureModel) -> PassResult:
        return cls(as_tensors(state), model.no_metrics(), tf.constant(0.0), tf.constant(0.0))


@dataclasses.dataclass(frozen=True)
class ClientPass:
    """One pass over a client's batches. Both functions are traced: branch with `tf.cond`.

    Attributes:
        start: `(client, *results of earlier passes)` to the first state, a nest of tensors.
        step: `(client, state, batch)` to the next state.
        split: Which dataset it reads, where a client is a mapping of them.
        batches: Picks the batches it visits from the positions of all of them.
    """

    start: Callable[..., Any]
    step: Callable[[Any, Any, Batch], Any]
    split: str | None = None
    batches: Callable[[range], Sequence[int]] = lambda positions: positions


class Report(NamedTuple):
    """What one client hands in.

    Attributes:
        usable: If false, the rest is thrown away.
        sums: Tensors to add up over clients.
        per_weight: The same, for named lists that begin with one tensor for each trainable weight.
        kept: Tensors to bring home for each client.
    """

    usable: tf.Tensor
    sums: Any
    per_weight: Mapping[str, Sequence[tf.Tensor]]
    kept: Any


@dataclasses.dataclass(frozen=True)
class ClientProgram:
    """All that runs on a client.

    Attributes:
        make_client: `(weights, shared, own, seed)` to the `client` that the rest are given.
        passes: Run in order.
        finish: `(client, *results of the passes)` to its `Report`.
        row_sparse: Promises that the rows of a table that a client's data never looks up do not
            affect it and are zero in `Report.per_weight`. It is then given only the other rows.
    """

    make_client: Callable[[ModelWeights, Any, Any, tf.Tensor], Any]
    passes: Sequence[ClientPass]
    finish: Callable[..., Report]
    row_sparse: bool = False


class Job(NamedTuple):
    """One client of a round.

    Attributes:
        name: For messages, and to break ties when clients are dealt to lanes.
        data: A dataset or a list of batches, or a mapping of those by split.
        seed: Of all its draws.
        own: Gives the tensors that only this client receives, when its turn comes.
        work_share: The share of each pass's batches it gets through.
    """

    name: str
    data: Any
    seed: np.ndarray
    own: Callable[[], Any] = tuple
    work_share: float = 1.0
