"""`ClientData`: a population of clients, each with a dataset."""

from __future__ import annotations

import abc
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .client_dataset import ClientDataset, RecordDataset, Records, with_client_id
from .seeds import seed_or_drawn

DatasetFn = Callable[[Any], tf.data.Dataset]
Seed = int | Sequence[int] | None


class UnknownClientError(ValueError, KeyError):
    """Both kinds, as TFF raises a `KeyError` from `TestClientData` and a `ValueError` elsewhere."""

    __str__ = Exception.__str__  # `KeyError` would put the message in quotes


class ClientData(abc.ABC):
    """Client ids and their datasets. A subclass supplies the three abstract properties."""

    @property
    @abc.abstractmethod
    def client_ids(self) -> list[str]:
        """The ids, in a list that is shared: copy it before changing it."""

    @property
    @abc.abstractmethod
    def element_type_structure(self) -> Any:
        """The `element_spec` of every client's dataset."""

    @property
    @abc.abstractmethod
    def serializable_dataset_fn(self) -> DatasetFn:
        """A function from an id to its dataset that also works while TensorFlow traces it."""

    @functools.cached_property
    def dataset_computation(self) -> DatasetComputation:
        return DatasetComputation(self)

    def create_tf_dataset_for_client(self, client_id: str) -> ClientDataset:
        """The client's dataset, which carries its id."""
        client_id = _as_text(client_id)
        if client_id not in self._known_ids:
            raise UnknownClientError(
                f"ID [{client_id}] is not a client in this ClientData. "
                "See property `client_ids` for the list of valid ids."
            )
        return with_client_id(client_id, self._dataset_for(client_id))

    def datasets(
        self, limit_count: int | None = None, seed: Seed = None
    ) -> Iterator[ClientDataset]:
        """The datasets of `limit_count` clients (all by default), in random order."""
        return map(self.create_tf_dataset_for_client, self._shuffled_ids(seed)[:limit_count])

    def create_tf_dataset_from_all_clients(self, seed: Seed = None) -> ClientDataset:
        """All clients' datasets end to end, the clients in random order."""
        ids = self._shuffled_ids(seed)

        def chain() -> tf.data.Dataset:
            stream = tf.data.Dataset.from_tensor_slices(tf.constant(ids))
            return stream.flat_map(self.serializable_dataset_fn)

        return ClientDataset(None, self.element_type_structure, chain)

    def preprocess(self, preprocess_fn: Callable[[tf.data.Dataset], tf.data.Dataset]) -> ClientData:
        """The same clients, with `preprocess_fn` applied to a dataset when it is asked for."""
        if not callable(preprocess_fn):
            raise TypeError(f"preprocess_fn must be callable, found {preprocess_fn!r}.")
        return _FunctionClientData(
            self.client_ids,
            lambda client_id: preprocess_fn(self.create_tf_dataset_for_client(client_id)),
            lambda client_id: preprocess_fn(self.serializable_dataset_fn(client_id)),
        )

    @classmethod
    def from_clients_and_tf_fn(
        cls, client_ids: Iterable[str], serializable_dataset_fn: DatasetFn
    ) -> ClientData:
        """Clients whose datasets come from a function of the id, a string or a string tensor."""
        if not callable(serializable_dataset_fn):
            raise TypeError(
                f"serializable_dataset_fn must be callable, found {serializable_dataset_fn!r}."
            )
        ids = [_as_text(client_id) for client_id in client_ids]
        return _FunctionClientData(ids, serializable_dataset_fn, serializable_dataset_fn)

    @classmethod
    def train_test_client_split(
        cls, client_data: ClientData, num_test_clients: int, seed: Seed = None
    ) -> tuple[ClientData, ClientData]:
        """Deals the clients at random into train and test. Every test client has data."""
        if num_test_clients <= 0:
            raise ValueError("Please specify num_test_clients > 0.")
        if len(client_data.client_ids) <= num_test_clients:
            raise ValueError(
                f"The client_data supplied has only {len(client_data.client_ids)} clients, "
                f"but {num_test_clients} test clients were requested."
            )
        unseen = client_data._shuffled_ids(seed)
        test, empty = [], []
        while len(test) < num_test_clients:
            if not unseen:
                raise ValueError("Encountered too many clients with no data.")
            client_id = unseen.pop()
            has_data = _has_data(client_data.create_tf_dataset_for_client(client_id))
            (test if has_data else empty).append(client_id)
        return client_data._subset(unseen + empty), client_data._subset(test)

    @functools.cached_property
    def _known_ids(self) -> frozenset[str]:
        return frozenset(map(_as_text, self.client_ids))

    def _dataset_for(self, client_id: str) -> tf.data.Dataset:
        return self.serializable_dataset_fn(client_id)

    def _subset(self, client_ids: list[str]) -> ClientData:
        return _FunctionClientData(
            client_ids, self.create_tf_dataset_for_client, self.serializable_dataset_fn
        )

    def _shuffled_ids(self, seed: Seed) -> list[str]:
        ids = self.client_ids
        return [ids[position] for position in _permutation(len(ids), seed).tolist()]


@dataclasses.dataclass(frozen=True)
class DatasetComputation:
    """A function from a client's id (text, bytes or a string tensor) to its dataset."""

    client_data: ClientData

    @property
    def element_type_structure(self) -> Any:
        return self.client_data.element_type_structure

    def __call__(self, client_id: Any) -> tf.data.Dataset:
        if tf.is_symbolic_tensor(client_id):
            return self.client_data.serializable_dataset_fn(client_id)
        return self.client_data.create_tf_dataset_for_client(client_id)


class _FunctionClientData(ClientData):
    """Clients given by two functions: one of an id that is known, one of an id being traced."""

    def __init__(self, client_ids: list[str], eager: DatasetFn, traced: DatasetFn) -> None:
        if not client_ids:
            raise ValueError("At least one client_id is required.")
        self._client_ids = client_ids
        self._eager = eager
        self._traced = traced
        self._element_spec: Any = None

    @property
    def client_ids(self) -> list[str]:
        return self._client_ids

    @property
    def element_type_structure(self) -> Any:
        if self._element_spec is None:
            self._element_spec = self._eager(self._client_ids[0]).element_spec
        return self._element_spec

    @property
    def serializable_dataset_fn(self) -> DatasetFn:
        return self._any_dataset_for

    def _any_dataset_for(self, client_id: Any) -> tf.data.Dataset:
        if tf.is_symbolic_tensor(client_id):
            return self._traced(client_id)
        return self.create_tf_dataset_for_client(client_id)

    def _dataset_for(self, client_id: str) -> tf.data.Dataset:
        return self._eager(client_id)


class RecordClientData(_FunctionClientData):
    """Clients whose records can be read as arrays, which lets the engine bypass `tf.data`.

    Args:
        client_ids: The ids. A list is kept, not copied.
        element_spec: A nest of `tf.TensorSpec` for one record.
        records_of: An id to its records. It is called often, so it must not read them.
    """

    def __init__(
        self, client_ids: Iterable[str], element_spec: Any, records_of: Callable[[str], Records]
    ) -> None:
        super().__init__(
            client_ids if isinstance(client_ids, list) else list(client_ids),
            lambda client_id: RecordDataset(client_id, element_spec, [records_of(client_id)]),
            self._read_when_run,
        )
        self._element_spec = element_spec
        self.records_of = records_of

    def create_tf_dataset_from_all_clients(self, seed: Seed = None) -> RecordDataset:
        parts = [self.records_of(client_id) for client_id in self._shuffled_ids(seed)]
        return RecordDataset(None, self._element_spec, parts)

    def sample_records(self, count: int, seed: Seed = None) -> list[Records]:
        """Whole clients in random order, until they hold `count` records. No other is touched."""
        parts, ids = [], self.client_ids
        for position in _permutation(len(ids), seed):
            if count <= 0:
                break
            parts.append(self.records_of(ids[position]))
            count -= parts[-1].count
        return parts

    def _subset(self, client_ids: list[str]) -> RecordClientData:
        return RecordClientData(client_ids, self._element_spec, self.records_of)

    @tf.autograph.experimental.do_not_convert
    def _read_when_run(self, client_id: tf.Tensor) -> tf.data.Dataset:
        def read(client_id: bytes) -> list[np.ndarray]:
            dataset: Any = self.create_tf_dataset_for_client(_as_text(client_id))
            return tf.nest.flatten(dataset.read())

        specs = tf.nest.flatten(self._element_spec)
        columns = tf.nest.flatten(tf.numpy_function(read, [client_id], [s.dtype for s in specs]))
        for column, spec in zip(columns, specs, strict=True):
            column.set_shape([None, *spec.shape])
        records = tf.nest.pack_sequence_as(self._element_spec, columns)
        return tf.data.Dataset.from_tensor_slices(records)


def _permutation(count: int, seed: Seed) -> np.ndarray:
    return np.random.RandomState(seed_or_drawn(None) if seed is None else seed).permutation(count)


def _as_text(client_id: Any) -> str:
    if type(client_id) is str:
        return client_id
    if isinstance(client_id, tf.Tensor):
        client_id = client_id.numpy()
    if isinstance(client_id, np.generic | np.ndarray):
        client_id = client_id.item()
    return client_id.decode() if isinstance(client_id, bytes) else client_id


def _has_data(dataset: tf.data.Dataset) -> bool:
    if isinstance(dataset, RecordDataset):
        return dataset.count > 0
    return any(True for _ in dataset)
