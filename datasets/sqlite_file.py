"""Reads TFF's SQLite layout, one client at a time.

`examples(split_name, client_id, serialized_example_proto)` holds a `tf.train.Example` a row, and
`client_metadata(client_id, split_name, num_examples)` lists the clients.
"""

from __future__ import annotations

import logging
import sqlite3
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from .cache_folder import sampled_digest
from .client_data import RecordClientData
from .client_dataset import Columns
from .federated_data import FederatedData, fingerprint_of
from .on_demand import on_demand
from .schema import Schema

SQLITE_MAGIC = b"SQLite format 3\0"

# Up to this many rows, counting them all takes under a second, so the stated counts are ignored.
_MAX_ROWS_TO_COUNT = 5_000_000
_COLUMNS = {
    "examples": {"split_name", "client_id", "serialized_example_proto"},
    "client_metadata": {"split_name", "client_id"},
}
_PLACES = "SELECT split_name, client_id, rowid AS place FROM main.examples"
_OF_CLIENT = "FROM temp.places WHERE split_name = ? AND client_id = ?"
_COUNT = f"SELECT COUNT(*) {_OF_CLIENT}"
_READ = (
    "SELECT CAST(IFNULL(serialized_example_proto, '') AS BLOB) FROM main.examples "
    f"WHERE rowid IN (SELECT place {_OF_CLIENT}) ORDER BY rowid"
)
_log = logging.getLogger(__name__)


class SqliteFile:
    """A database opened read-only, which any thread may use.

    Args:
        path: The unpacked file.
        origin: What messages call it: the file the user knows.
        remedy: What to do if it is damaged.
    """

    def __init__(self, path: Path, *, origin: str, remedy: str) -> None:
        self.path, self.origin, self._remedy = path, origin, remedy
        with path.open("rb") as file:
            header = file.read(len(SQLITE_MAGIC))
        if not SQLITE_MAGIC.startswith(header):
            raise ValueError(
                f"{origin} is not a SQLite database. Give a file in TFF's layout (.sqlite or "
                ".sqlite.lzma), or another kind of data that this task reads."
            )
        uri = f"{path.resolve().as_uri()}?mode=ro"
        self._connection = sqlite3.connect(
            uri, uri=True, check_same_thread=False, isolation_level=None
        )
        self.close = weakref.finalize(self, self._connection.close)
        self._lock = threading.Lock()
        # SQLite notices missing pages, but fills up a partial last one with zeros.
        size = path.stat().st_size
        if size == 0 or size % self._query("PRAGMA page_size")[0][0]:
            raise ValueError(f"{origin} is cut short, at {size:,} bytes. {remedy}")
        for table, needed in _COLUMNS.items():
            if not needed <= self._columns(table):
                raise ValueError(
                    f"{origin} is not in TFF's layout: it needs a table `{table}` with the columns "
                    f"{', '.join(sorted(needed))}. Give a file of federated data."
                )

    def federated_data(self, schema: Schema, **split_names: str) -> FederatedData:
        """The data, given the file's names for `train`, `test` and perhaps `validation`."""
        splits = {role: self.split(name, schema) for role, name in split_names.items()}
        return FederatedData(
            train=splits["train"],
            test=splits["test"],
            validation=splits.get("validation"),
            description=f"{schema.name} data in {self.origin}",
            is_synthetic=False,
            fingerprint=fingerprint_of(sampled_digest(self.path), sorted(split_names.items())),
        )

    def split(self, name: str, schema: Schema) -> RecordClientData:
        """A split's clients, sorted by id, with their records in the order they were written."""
        stated = self._stated_counts(name, schema)
        self._index_places()
        parse = _parser(schema)

        def count_of(client_id: str) -> int:
            if stated[client_id] is None:
                [(stated[client_id],)] = self._query(_COUNT, name, client_id)
            return stated[client_id]

        def read(client_id: str) -> Columns:
            place = f"{self.origin}, split {name!r}, client {client_id!r}"
            rows = self._query(_READ, name, client_id)
            if len(rows) != count_of(client_id):
                raise ValueError(
                    f"{place} has {len(rows)} examples, but `client_metadata` says "
                    f"{count_of(client_id)}. Correct its `num_examples`, or set them to NULL."
                )
            return schema.checked_columns(parse([row[0] for row in rows], place), place)

        clients = on_demand(sorted(stated), schema.element_spec, count_of, read)
        # Data of another task is refused now, and not in the middle of a round.
        first_filled = next(filter(count_of, clients.client_ids), None)
        if first_filled is None:
            raise ValueError(f"{self.origin} has no examples in its split {name!r}. {self._remedy}")
        clients.records_of(first_filled).read()
        return clients

    def _stated_counts(self, split: str, schema: Schema) -> dict[str, Any]:
        """A split's clients, each with its size, or None where the rows are to be counted."""
        is_large = (self._query("SELECT MAX(rowid) FROM examples")[0][0] or 0) > _MAX_ROWS_TO_COUNT
        count = "NULL"
        if is_large and "num_examples" in self._columns("client_metadata"):
            # A count of 0 could never be checked, as nobody would read that client.
            count = "NULLIF(MAX(CAST(num_examples AS INTEGER), 0), 0)"
        rows = self._query(
            f"SELECT CAST(client_id AS TEXT), {count} FROM client_metadata "
            "WHERE split_name = ? AND client_id IS NOT NULL",
            split,
        )
        if not rows:
            found = self._query("SELECT DISTINCT split_name FROM client_metadata ORDER BY 1")
            raise ValueError(
                f"{self.origin} is not {schema.name} data: it has no split {split!r}, only "
                f"{[name for (name,) in found]}. Give this task's file, or choose another task."
            )
        return dict(rows)

    def _index_places(self) -> None:
        """Makes `temp.places`, which finds a client's rows without scanning the file."""
        if self._columns("places", "temp"):
            return
        indexes = self._query("SELECT name FROM pragma_index_list('examples') WHERE NOT partial")
        for (index,) in indexes:
            columns = self._query("SELECT name FROM pragma_index_info(?) ORDER BY seqno", index)
            if columns[:1] == [("client_id",)] or columns[:2] == [("split_name",), ("client_id",)]:
                self._query(f"CREATE TEMP VIEW places AS {_PLACES}")
                return
        _log.info("Scanning %s once: it has no index on (split_name, client_id).", self.origin)
        self._query("CREATE TEMP TABLE places (split_name TEXT, client_id TEXT, place INTEGER)")
        self._query(f"INSERT INTO temp.places {_PLACES}")
        self._query("CREATE INDEX temp.by_client ON places (split_name, client_id, place)")

    def _columns(self, table: str, database: str = "main") -> set[str]:
        rows = self._query("SELECT lower(name) FROM pragma_table_info(?, ?)", table, database)
        return {name for (name,) in rows}

    def _query(self, sql: str, *parameters: str) -> list[Any]:
        try:
            with self._lock:
                return self._connection.execute(sql, parameters).fetchall()
        except sqlite3.OperationalError as error:
            raise OSError(
                f"Cannot read {self.origin} ({error}). Check that no program is writing to it, "
                "or copy it to a local folder."
            ) from None
        except sqlite3.DatabaseError as error:
            message = f"{self.origin} is cut short or damaged ({error}). {self._remedy}"
            raise ValueError(message) from None


def _parser(schema: Schema) -> Callable[[list[bytes], str], dict[str, np.ndarray]]:
    """A function from serialised examples, and their place for messages, to stored values."""

    def stored(dtype: tf.DType) -> tf.DType:
        return tf.int64 if dtype.is_integer else tf.float32 if dtype.is_floating else tf.string

    features = {
        name: tf.io.FixedLenFeature(field.shape, stored(field.dtype))
        for name, field in schema.fields.items()
    }
    with tf.init_scope():
        traced = tf.function(
            lambda protos: tf.io.parse_example(protos, features), autograph=False
        ).get_concrete_function(tf.TensorSpec([None], tf.string))

    def parse(protos: list[bytes], place: str) -> dict[str, np.ndarray]:
        try:
            with tf.init_scope():
                values = traced(tf.constant(protos, tf.string))
        except tf.errors.InvalidArgumentError:
            needed = ", ".join(
                f"`{name}` {stored(field.dtype).name}{list(field.shape)}"
                for name, field in schema.fields.items()
            )
            raise ValueError(
                f"{place} is not {schema.name} data: each example must be a tf.train.Example "
                f"with {needed}. Give this task's file, or choose another task."
            ) from None
        return {name: value.numpy() for name, value in values.items()}

    return parse
