"""A client's data as a few arrays, and the graph that cuts batch `i` out of them.

Graphs depend on the reader alone, so they are traced once whatever the clients' sizes.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from ..baselines import BatchDataset, Pipeline
from ..baselines.traced import as_specified
from ..datasets import read_once
from ..models import KerasModel
from .program import ClientPass, Job
from .seeds import numpy_generator

POSITIONS = tf.TensorSpec([None], tf.int64)


class Reader(Protocol):
    """Knows one layout of arrays. Equal readers share their graphs."""

    @property
    def array_specs(self) -> Any: ...

    def load(self, data: Any, seed: np.ndarray) -> tuple[Any, int, int]:
        """A client's arrays, its number of batches, and the most rows a batch can have."""
        ...

    def batch(self, arrays: Any, position: tf.Tensor, seed: tf.Tensor) -> tuple[Any, Any]: ...

    def all_inputs(self, arrays: Any) -> list[Any]:
        """For each input of the model, its values over all batches, in any shape."""
        ...


class Feed(NamedTuple):
    """What one pass reads: the arrays, and the positions of the batches it visits."""

    arrays: Any
    positions: np.ndarray
    batch_size: int


@dataclasses.dataclass(frozen=True)
class _RowReader:
    """For our pipelines' datasets: encoded rows, and the order in which they are used."""

    pipeline: Pipeline
    encoder: Any

    @property
    def array_specs(self) -> Any:
        return self.encoder.row_spec, POSITIONS

    def load(self, data: BatchDataset, seed: np.ndarray) -> tuple[Any, int, int]:
        rows, order = data.rows_and_order(numpy_generator(seed))
        size = self.pipeline.spec.batch_size
        return (rows, order), -(-len(order) // size), size

    def batch(self, arrays: Any, position: tf.Tensor, seed: tf.Tensor) -> tuple[Any, Any]:
        rows, order = arrays
        size = self.pipeline.spec.batch_size
        chosen = order[position * size : (position + 1) * size]
        batch = tf.nest.map_structure(lambda column: tf.gather(column, chosen), rows)
        return KerasModel.split(self.pipeline.finish(batch, seed))

    def all_inputs(self, arrays: Any) -> list[Any]:
        x, _ = KerasModel.split(self.pipeline.finish(arrays[0], tf.zeros([2], tf.int64)))
        return tf.nest.flatten(x)


@dataclasses.dataclass(frozen=True)
class _BatchReader:
    """For any other data: each tensor's batches flattened end to end, with bounds and shapes."""

    model: KerasModel

    @functools.cached_property
    def _spec(self) -> tuple[Any, Any]:
        return self.model.split(self.model.input_spec)

    @functools.cached_property
    def _parts(self) -> list[tf.TensorSpec]:
        return tf.nest.flatten(self._spec, expand_composites=True)

    @property
    def array_specs(self) -> Any:
        return [
            (
                tf.TensorSpec([None], part.dtype),
                POSITIONS,
                tf.TensorSpec([None, part.shape.rank], tf.int64),
            )
            for part in self._parts
        ]

    def load(self, data: Iterable[Any], seed: np.ndarray) -> tuple[Any, int, int]:
        elements = read_once(data) if isinstance(data, tf.data.Dataset) else data
        batches = [self.model.split(batch) for batch in elements]
        flat = [tf.nest.flatten(batch, expand_composites=True) for batch in batches]
        arrays = []
        for index, part in enumerate(self._parts):
            values = [np.asarray(batch[index], part.dtype.as_numpy_dtype) for batch in flat]
            for value in values:
                if not part.shape[1:].is_compatible_with(value.shape[1:]) or not value.ndim:
                    raise ValueError(f"found a batch of shape {value.shape}, not {part.shape}")
            empty = np.zeros(0, part.dtype.as_numpy_dtype)
            shapes = np.array([value.shape for value in values], np.int64)
            arrays.append(
                (
                    np.concatenate([empty, *(value.ravel() for value in values)]),
                    np.cumsum([0, *(value.size for value in values)]),
                    shapes.reshape(len(values), part.shape.rank),
                )
            )
        # A power of two, so that few shapes are ever compiled.
        most_rows = int(arrays[-1][2][:, 0].max(initial=8))
        return arrays, len(batches), 1 << (most_rows - 1).bit_length()

    def batch(self, arrays: Any, position: tf.Tensor, seed: tf.Tensor) -> tuple[Any, Any]:
        parts = [
            tf.ensure_shape(
                tf.reshape(values[bounds[position] : bounds[position + 1]], shapes[position]),
                [None, *part.shape[1:]],
            )
            for (values, bounds, shapes), part in zip(arrays, self._parts, strict=True)
        ]
        return tf.nest.pack_sequence_as(self._spec, parts, expand_composites=True)

    def all_inputs(self, arrays: Any) -> list[Any]:
        inputs, first = [], 0
        for spec in tf.nest.flatten(self._spec[0]):
            inputs.append(arrays[first][0])
            first += len(tf.nest.flatten(spec, expand_composites=True))
        return inputs


def data_for(client_pass: ClientPass, job: Job) -> Any:
    if not isinstance(job.data, Mapping):
        return job.data
    if client_pass.split not in job.data:
        wanted = repr(client_pass.split) if client_pass.split else "a single dataset"
        raise ValueError(f"Client {job.name} has the keys {list(job.data)}; expected {wanted}.")
    return job.data[client_pass.split]


def reader_for(data: Any, model: KerasModel, client: str) -> Reader:
    """The reader for a client's dataset or list of batches, if it suits the model."""
    if isinstance(data, tf.data.Dataset):
        _check_batches_fit(data.element_spec, model, client)
        if isinstance(data, BatchDataset):
            return _RowReader(data.pipeline, data.encoder)
    elif not isinstance(data, list | tuple):
        raise TypeError(
            f"Client {client} must be a tf.data.Dataset or a list of batches, found {data!r}."
        )
    return _BatchReader(model)


def load_feed(reader: Reader, client_pass: ClientPass, job: Job) -> Feed:
    arrays, num_batches, batch_size = reader.load(data_for(client_pass, job), job.seed)
    arrays = as_specified(reader.array_specs, arrays)  # Copied once, not by each call that reads.
    positions = np.array(client_pass.batches(range(num_batches)), np.int64)
    finished = max(1, round(len(positions) * job.work_share))
    return Feed(arrays, positions[:finished], batch_size)


def estimate_batches(data: Any, *, may_read: bool) -> float:
    """About how many batches a client has; 1 if that cannot be told."""
    if isinstance(data, BatchDataset):
        return data.estimate_rows(may_read=may_read) / data.pipeline.spec.batch_size
    return max(1, int(data.cardinality()) if isinstance(data, tf.data.Dataset) else len(data))


def _check_batches_fit(element_spec: Any, model: KerasModel, client: str) -> None:
    if element_spec == model.input_spec:
        return
    try:
        fits = tf.nest.map_structure(
            lambda found, wanted: found.is_compatible_with(wanted),
            model.split(element_spec),
            model.split(model.input_spec),
            check_types=False,
        )
    except (KeyError, TypeError, ValueError):
        fits = False
    if not all(tf.nest.flatten(fits)):
        raise TypeError(
            f"Client {client} has elements of type {element_spec}, but the model takes batches of "
            f"type {model.input_spec}. Has the dataset been preprocessed?"
        )
