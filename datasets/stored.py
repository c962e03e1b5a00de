"""A database's splits as `ClientData`, read a client at a time."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from .client_data import RecordClientData
from .client_dataset import Columns
from .federated_data import FederatedData, fingerprint_of
from .on_demand import on_demand
from .schema import Schema, title
from .sqlite_file import SqliteFile


def federated_data(database: SqliteFile, schema: Schema, **split_names: str) -> FederatedData:
    """The data, given TFF's names for `train`, `test` and perhaps `validation`."""
    manifest = database.manifest
    if "fields" in manifest and not schema.fields.keys() <= manifest["fields"].keys():
        raise ValueError(
            f"{database.origin} was prepared as {title(manifest['kind'])} data, not "
            f"{schema.name} data. Choose its task, or prepare the original with --task."
        )
    split_names = manifest.get("splits", split_names)
    splits = {role: split(database, name, schema) for role, name in split_names.items()}
    notes = "; ".join(manifest.get("notes", ()))
    kind = "data" if "fields" in manifest else f"{schema.name} data"
    return FederatedData(
        train=splits["train"],
        test=splits["test"],
        validation=splits.get("validation"),
        label_names=manifest.get("label_names", ()),
        feature_names=manifest.get("feature_names", ()),
        shares_clients=manifest.get("shares_clients", True),
        description=f"{kind} in {database.origin}" + (notes and f" ({notes})"),
        is_synthetic=False,
        fingerprint=fingerprint_of(database.digest(), sorted(split_names.items())),
    )


def split(database: SqliteFile, name: str, schema: Schema) -> RecordClientData:
    """A split's clients, sorted by id, with their records in the order they were written."""
    ids, count_of, examples_of = database.clients(name, schema.name)
    parse = _parser(schema)

    def read(client_id: str) -> Columns:
        place = database.place(name, client_id)
        return schema.checked_columns(parse(examples_of(client_id), place), place)

    clients = on_demand(ids, schema.element_spec, count_of, read)
    # Data of another task is refused now, and not in the middle of a round.
    clients.records_of(next(filter(count_of, ids))).read()
    return clients


def _parser(schema: Schema) -> Callable[[list[bytes], str], dict[str, np.ndarray]]:
    """A function from serialised examples, and their place for messages, to stored values."""

    def stored(name: str) -> tf.DType:
        dtype = tf.as_dtype(name)
        return tf.int64 if dtype.is_integer else tf.float32 if dtype.is_floating else tf.string

    # The bare operation: for a small client, `tf.io.parse_example` costs more than the parsing.
    with tf.init_scope():
        nothing, fields = tf.constant([], tf.string), schema.fields.values()
        arguments = dict.fromkeys(("names", "sparse_keys", "ragged_keys"), nothing) | {
            "dense_keys": tf.constant(list(schema.fields)),
            "dense_defaults": [tf.constant([], stored(field.dtype)) for field in fields],
            "dense_shapes": [list(field.shape) for field in fields],
            "num_sparse": 0,
            **{name: [] for name in ("sparse_types", "ragged_value_types", "ragged_split_types")},
        }

    def parse(protos: list[bytes], place: str) -> dict[str, np.ndarray]:
        try:
            with tf.init_scope():
                serialized = tf.constant(protos, tf.string)
                values = tf.raw_ops.ParseExampleV2(serialized=serialized, **arguments).dense_values
        except tf.errors.InvalidArgumentError:
            needed = ", ".join(
                f"`{name}` {stored(field.dtype).name}{list(field.shape)}"
                for name, field in schema.fields.items()
            )
            raise ValueError(
                f"{place} is not {schema.name} data: each example must be a tf.train.Example "
                f"with {needed}. Give this task's file, or choose another task."
            ) from None
        return {name: value.numpy() for name, value in zip(schema.fields, values, strict=True)}

    return parse
