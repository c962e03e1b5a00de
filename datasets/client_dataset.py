"""Datasets that know whose they are, and that cost nothing until they are read.

Building a `tf.data` pipeline in Python takes longer than training a small model on one client.
These are real `tf.data.Dataset`s, but the pipeline is built only if somebody iterates or
transforms them: the engine reads their arrays directly.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

Columns = Any
"""A nest of NumPy arrays with a record along axis 0. Text is an object array of `bytes`."""


@dataclasses.dataclass(frozen=True)
class Records:
    """Records whose number is known without reading them. `read` may run on any thread."""

    count: int
    read: Callable[[], Columns]

    def slice(self, start: int, stop: int) -> Records:
        return Records(stop - start, lambda: take_rows(self.read(), slice(start, stop)))


def take_rows(columns: Columns, rows: slice | np.ndarray) -> Columns:
    return tf.nest.map_structure(lambda column: column[rows], columns)


class ClientDataset(tf.data.Dataset):
    """The dataset that `build` returns, labelled with a client's id (None if it pools many)."""

    def __init__(
        self, client_id: str | None, element_spec: Any, build: Callable[[], tf.data.Dataset]
    ) -> None:
        self.client_id = client_id
        self._element_spec = element_spec
        self._build = build

    @property
    def element_spec(self) -> Any:
        return self._element_spec

    def _inputs(self) -> list[tf.data.Dataset]:
        return []

    @functools.cached_property
    def _dataset(self) -> tf.data.Dataset:
        # Outside any function being traced, since the result outlives it.
        with tf.init_scope():
            return self._build()

    def __getattr__(self, name: str) -> Any:
        """What `tf.data.Dataset.__init__` would have set is the built dataset's."""
        if name in ("_variant_tensor_attr", "_graph_attr", "_options_attr"):
            return getattr(self._dataset, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")


def with_client_id(client_id: str, dataset: tf.data.Dataset) -> ClientDataset:
    """Labels any dataset, so that its client keeps its memory and its random draws."""
    if not isinstance(dataset, ClientDataset):
        return ClientDataset(client_id, dataset.element_spec, lambda: dataset)
    if dataset.client_id != client_id:
        dataset = copy.copy(dataset)  # Of the same class, so that it is still read as arrays.
        dataset.client_id = client_id
    return dataset


def check_ends(dataset: tf.data.Dataset, subject: str = "The dataset") -> None:
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise ValueError(f"{subject} never ends; give `repeat` a count.")


def read_once(dataset: tf.data.Dataset) -> Iterator[Any]:
    """The elements of one client's dataset. Tuning its pipeline would take longer than reading."""
    check_ends(dataset, "its dataset")
    return iter(dataset.with_options(untuned_options()))


def untuned_options() -> tf.data.Options:
    """Under these a pipeline runs as it is written, with no rewrites and no prefetching added."""
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    return options


class RecordDataset(ClientDataset):
    """Raw records that can be read as arrays: one client's, or many clients' end to end."""

    def __init__(self, client_id: str | None, element_spec: Any, parts: Sequence[Records]) -> None:
        super().__init__(client_id, element_spec, functools.partial(_stream, element_spec, parts))
        self.parts = parts
        self.count = sum(part.count for part in parts)

    def read(self) -> Columns:
        blocks = [part.read() for part in self.parts]
        if len(blocks) == 1:
            return blocks[0]
        return tf.nest.map_structure(lambda *columns: np.concatenate(columns), *blocks)

    def head(self, count: int) -> RecordDataset:
        """At most the first `count` records, reading none of them."""
        parts, room = [], count
        for part in self.parts:
            if room <= 0:
                break
            parts.append(part if part.count <= room else part.slice(0, room))
            room -= part.count
        return RecordDataset(self.client_id, self.element_spec, parts)

    def split(self, size: int) -> list[RecordDataset]:
        """Cuts the records into consecutive datasets of `size`, reading none of them."""
        pieces: list[list[Records]] = []
        room = 0
        for part in self.parts:
            start = 0
            while start < part.count:
                if room == 0:
                    pieces.append([])
                    room = size
                stop = min(part.count, start + room)
                pieces[-1].append(part.slice(start, stop))
                room -= stop - start
                start = stop
        return [RecordDataset(None, self.element_spec, piece) for piece in pieces]


def _stream(element_spec: Any, parts: Sequence[Records]) -> tf.data.Dataset:
    specs = tf.nest.flatten(element_spec)

    def read(index: int) -> list[np.ndarray]:
        pairs = zip(tf.nest.flatten(parts[index].read()), specs, strict=True)
        return [np.asarray(column, spec.dtype.as_numpy_dtype) for column, spec in pairs]

    def slices(columns: Sequence[Any]) -> tf.data.Dataset:
        tensors = [
            tf.ensure_shape(tf.convert_to_tensor(column, spec.dtype), [None, *spec.shape])
            for column, spec in zip(columns, specs, strict=True)
        ]
        return tf.data.Dataset.from_tensor_slices(tf.nest.pack_sequence_as(element_spec, tensors))

    if len(parts) == 1:
        return slices(read(0))
    # Not `from_generator`, which changes how the whole process frees memory.
    dtypes = [spec.dtype for spec in specs]
    records = tf.data.Dataset.range(len(parts)).flat_map(
        lambda index: slices(tf.nest.flatten(tf.numpy_function(read, [index], dtypes)))
    )
    count = sum(part.count for part in parts)
    return records.apply(tf.data.experimental.assert_cardinality(count))
