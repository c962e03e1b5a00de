"""Reads TFF's SQLite layout, one client at a time.

`examples(split_name, client_id, serialized_example_proto)` holds a `tf.train.Example` a row, and
`client_metadata(client_id, split_name, num_examples)` lists the clients. A prepared file
also has a manifest: `fedsuite(key, value)`, with values in JSON.
"""

from __future__ import annotations

import json
import logging
import sqlite3
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .cache_folder import sampled_digest
from .schema import KINDS, SCHEMAS

FORMAT_VERSION = 1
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
        self.manifest = self._read_manifest()

    def kind(self) -> str:
        """What the manifest says, or else what the fields of the first example suit."""
        if self.manifest:
            return self.manifest["kind"]
        first = self._query("SELECT CAST(serialized_example_proto AS BLOB) FROM examples LIMIT 1")
        for kind, schema in SCHEMAS.items():
            keys = [bytes([10, len(name)]) + name.encode() for name in schema.fields]
            if any(all(key in (proto or b"") for key in keys) for (proto,) in first):
                return kind
        raise ValueError(
            f"{self.origin} holds none of {', '.join(s.name for s in SCHEMAS.values())}."
        )

    def digest(self) -> str:
        return self.manifest.get("fingerprint") or sampled_digest(self.path)

    def totals(self) -> list[tuple[str, int, int]]:
        """Each split, with its numbers of clients and examples, by a scan of the index."""
        return self._query(
            "SELECT split_name, COUNT(DISTINCT client_id), COUNT(*) FROM examples GROUP BY 1"
        )[::-1]

    def place(self, split: str, client_id: str) -> str:
        return f"{self.origin}, split {split!r}, client {client_id!r}"

    def clients(
        self, split: str, title: str
    ) -> tuple[list[str], Callable[[str], int], Callable[[str], list[bytes]]]:
        """A split's sorted ids, and functions from an id to its size and to its examples."""
        stated = self._stated_counts(split, title)
        self._index_places()

        def count_of(client_id: str) -> int:
            if stated[client_id] is None:
                [(stated[client_id],)] = self._query(_COUNT, split, client_id)
            return stated[client_id]

        def examples_of(client_id: str) -> list[bytes]:
            rows = self._query(_READ, split, client_id)
            if len(rows) != count_of(client_id):
                raise ValueError(
                    f"{self.place(split, client_id)} has {len(rows)} examples, but "
                    f"`client_metadata` says {count_of(client_id)}. Correct its `num_examples`, or "
                    "set them to NULL."
                )
            return [row[0] for row in rows]

        if not any(map(count_of, stated)):
            raise ValueError(
                f"{self.origin} has no examples in its split {split!r}. {self._remedy}"
            )
        return sorted(stated), count_of, examples_of

    def _read_manifest(self) -> dict[str, Any]:
        if not self._columns("fedsuite"):
            return {}
        rows = self._query("SELECT key, value FROM fedsuite")
        try:
            manifest = {key: json.loads(value) for key, value in rows}
            is_newer = manifest["format_version"] > FORMAT_VERSION
            if is_newer or manifest["kind"] not in KINDS:
                raise ValueError(f"its format version is {manifest['format_version']}")
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(
                f"{self.origin} is damaged or was prepared by a newer fedsuite ({error}). Upgrade, "
                "or prepare it again."
            ) from None
        return manifest

    def _stated_counts(self, split: str, title: str) -> dict[str, Any]:
        """A split's clients, each with its size, or None where the rows are to be counted."""
        is_large = (self._query("SELECT MAX(rowid) FROM examples")[0][0] or 0) > _MAX_ROWS_TO_COUNT
        count = "NULL"
        if (is_large or "fields" in self.manifest) and "num_examples" in self._columns(
            "client_metadata"
        ):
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
                f"{self.origin} is not {title} data: it has no split {split!r}, only "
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
