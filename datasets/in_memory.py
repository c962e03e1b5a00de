"""Clients whose records are all held in memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from .client_data import RecordClientData
from .client_dataset import Columns, Records


def held_records(clients: Mapping[str, Columns]) -> Callable[[str], Records]:
    """The `records_of` of a `RecordClientData` over these arrays, which become read-only."""

    def hold(columns: Columns) -> Records:
        return Records(len(freeze(columns)[0]), lambda: columns)

    return {client_id: hold(columns) for client_id, columns in clients.items()}.__getitem__


def freeze(columns: Columns) -> list[np.ndarray]:
    """Makes the arrays read-only, as every reader of a client is handed the same ones."""
    arrays = tf.nest.flatten(columns)
    for array in arrays:
        array.flags.writeable = False
    return arrays


class TestClientData(RecordClientData):
    """Clients given as `{id: arrays or lists}`, each sliced as by `from_tensor_slices`."""

    __test__ = False  # not a test case, whatever pytest makes of the name

    def __init__(self, tensor_slices_dict: Mapping[str, Any]) -> None:
        if not isinstance(tensor_slices_dict, Mapping):
            found = type(tensor_slices_dict).__name__
            raise TypeError(f"tensor_slices_dict must be a dict of clients, found a {found}.")
        if not tensor_slices_dict:
            raise ValueError("At least one client_id is required.")
        clients = {name: _to_columns(slices) for name, slices in tensor_slices_dict.items()}
        spec = _common_spec(clients)
        for name, columns in clients.items():
            clients[name] = tf.nest.map_structure(_typed_if_empty, spec, columns, check_types=False)
        super().__init__(clients, spec, held_records(clients))


def _to_columns(slices: Any) -> Columns:
    if hasattr(slices, "_fields"):
        raise TypeError(
            "The tensor slices in the client data dictionary must be strictly lists, tuples (not "
            "namedtuples), or dictionaries, but the provided data was a namedtuple. Convert it "
            "with ._asdict()."
        )
    if isinstance(slices, dict):
        return type(slices)((name, _to_columns(part)) for name, part in slices.items())
    if isinstance(slices, tuple):
        return tuple(map(_to_columns, slices))
    if any(map(tf.is_tensor, slices if isinstance(slices, list) else [slices])):
        raise TypeError(
            "Tensor slices must not be TF tensors. Consider converting them to numpy values "
            "instead."
        )
    # By way of a tensor, for TensorFlow's types: Python floats are float32 and text is bytes.
    return np.asarray(tf.constant(slices).numpy())


def _common_spec(clients: Mapping[str, Columns]) -> Any:
    """The spec that all clients' records fit. An empty list has no type, and so no say."""
    specs = {name: _record_spec(name, columns) for name, columns in clients.items()}
    filled = [name for name in clients if len(tf.nest.flatten(clients[name])[0])] or list(clients)
    common = specs[filled[0]]
    for name in filled[1:]:
        try:
            common = tf.nest.map_structure(_merged, common, specs[name], check_types=True)
        except (TypeError, ValueError):
            raise ValueError(
                f"Client {name!r} has records of {specs[name]}, but client {filled[0]!r} has "
                f"{specs[filled[0]]}. Give all clients the same fields and types."
            ) from None
    return common


def _record_spec(name: str, columns: Columns) -> Any:
    lengths = {column.shape[:1] for column in tf.nest.flatten(columns)}
    if len(lengths) != 1 or () in lengths:
        shapes = tf.nest.map_structure(lambda column: str(column.shape), columns)
        raise ValueError(
            f"The fields of client {name!r} must have one row for each record, but their shapes "
            f"are {shapes}."
        )
    return tf.nest.map_structure(lambda c: tf.TensorSpec(c.shape[1:], c.dtype), columns)


def _merged(first: tf.TensorSpec, second: tf.TensorSpec) -> tf.TensorSpec:
    if (first.dtype, first.shape.rank) != (second.dtype, second.shape.rank):
        raise ValueError("no common type")
    return tf.TensorSpec(first.shape.most_specific_compatible_shape(second.shape), first.dtype)


def _typed_if_empty(spec: tf.TensorSpec, column: np.ndarray) -> np.ndarray:
    if len(column):
        return column
    return np.empty([0, *(size or 0 for size in spec.shape)], spec.dtype.as_numpy_dtype)
