"""The one path from any reader's blocks to a database in TFF's layout."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import itertools
import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import dealing
from .conversion import Conversion
from .dealing import NOBODY, TRAIN, Keys
from .examples import serialize
from .readers.reading import SPLITS, Block, Reading
from .sentences import most_used
from .spool import Codes, Spool, mixed, ranks_within
from .sqlite_file import FORMAT_VERSION

_STORED_SPLITS = ("train", "test", "heldout")  # TFF's names for `SPLITS`
_TABLES = """
CREATE TABLE examples (split_name TEXT, client_id TEXT, serialized_example_proto BLOB);
CREATE TABLE client_metadata (client_id TEXT, split_name TEXT, num_examples INTEGER);
"""
_INDEXES = """
CREATE INDEX IF NOT EXISTS examples_by_client ON examples (split_name, client_id);
CREATE INDEX IF NOT EXISTS clients_by_id ON client_metadata (client_id);
"""


def store(blocks: Iterator[Block], reading: Reading, target: Path) -> None:
    """Reads the blocks once, into spools; then splits, deals, converts and writes them."""
    blocks = filter(len, blocks)
    first = next(blocks, None)
    if first is None:
        counts = "".join(f"; {remark}" for remark in reading.remarks() if "left out" in remark)
        raise ValueError(f"{reading.name} holds no records{counts}.")
    conversion, codes = Conversion(first, reading), Codes()
    records, keys = Spool(reading.scratch), Spool(reading.scratch)
    for block in itertools.chain([first], blocks):
        records.append(conversion.convert(block))
        keys.append(_keys(block, codes))
    _note_lookalikes(codes, reading)
    keys = dealing.with_test_split(keys, list(codes), reading)

    def training() -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
        for (clients, splits), columns in zip(keys, records, strict=True):
            rows = splits == TRAIN
            yield clients[rows], {name: column[rows] for name, column in columns.items()}

    schema = conversion.fit(columns for _, columns in training())
    keys, ids = dealing.with_clients(keys, list(codes), map(conversion.classes, records), reading)
    vocabularies = {
        name: most_used(((who, c[field]) for who, c in training()), sep, reading.scratch / name)
        for name, field, sep in [("words", "tokens", b" "), ("tags", "tags", b"|")]
        if field in schema.fields
    }
    with writing(target) as database:
        database.executescript(_TABLES)
        splits, digest = _insert(database, ids, keys, map(conversion.finish, records))
        fields = {name: dataclasses.astuple(field) for name, field in schema.fields.items()}
        manifest = {
            "kind": conversion.kind,
            "fields": fields,
            "splits": splits,
            "fingerprint": hashlib.sha256(json.dumps([digest, fields]).encode()).hexdigest()[:32],
            "label_names": conversion.label_names,
            "feature_names": conversion.feature_names,
            "shares_clients": reading.shares_clients,
            "options": reading.options.given(),
            "notes": reading.remarks(),
        }
        seal(database, manifest | vocabularies)


@contextlib.contextmanager
def writing(draft: Path) -> Iterator[sqlite3.Connection]:
    """A connection with no journal: the draft is thrown away unless it is completed."""
    with contextlib.closing(sqlite3.connect(draft)) as database:
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        yield database
        database.commit()


def seal(database: sqlite3.Connection, manifest: Mapping[str, Any]) -> None:
    """Adds the indexes, and the table of what TFF's layout leaves out."""
    database.executescript(_INDEXES + "CREATE TABLE fedsuite (key TEXT PRIMARY KEY, value TEXT)")
    entries = {"format_version": FORMAT_VERSION, **manifest}.items()
    database.executemany(
        "INSERT INTO fedsuite VALUES (?, ?)", [(key, json.dumps(value)) for key, value in entries]
    )


def _keys(block: Block, codes: Codes) -> Keys:
    clients, splits = block.clients, block.splits or "train"
    if isinstance(clients, list):
        owners = codes.of(clients)
    else:
        owners = np.full(len(block), NOBODY if clients is None else codes[clients], np.int32)
    places = [SPLITS.index(name) for name in ([splits] if isinstance(splits, str) else splits)]
    return Keys(owners, np.broadcast_to(places, len(block)).astype(np.int8))


def _note_lookalikes(ids: Iterable[str], reading: Reading) -> None:
    seen: dict[str, str] = {}
    for name in ids:
        if (other := seen.setdefault(name.casefold(), name)) != name:
            reading.note(f"ids that differ only in case, like {other!r} and {name!r}, stay apart")
            return


def _insert(
    database: sqlite3.Connection,
    ids: list[str],
    keys: Iterable[Keys],
    records: Iterable[Mapping[str, np.ndarray]],
) -> tuple[dict[str, str], int]:
    """Returns the splits there are, and a hash that ignores how clients' rows are interleaved."""
    names, hashes = np.array(ids, object), dealing.id_hashes(ids)
    stored, counts = np.array(_STORED_SPLITS, object), np.zeros(len(ids) * len(SPLITS), np.int64)
    digest = 0
    for (clients, splits), columns in zip(keys, records, strict=True):
        protos = serialize(columns)
        rows = zip(stored[splits].tolist(), names[clients].tolist(), protos, strict=True)
        database.executemany("INSERT INTO examples VALUES (?, ?, ?)", rows)
        ranks = ranks_within(clients * len(SPLITS) + splits, counts)
        contents = np.fromiter(map(zlib.crc32, protos), np.int64, len(protos))
        digest = (digest + int(mixed(hashes[clients], splits, ranks, contents).sum())) % 2**64
    filled = np.flatnonzero(counts)
    clients, splits = np.divmod(filled, len(SPLITS))
    rows = zip(names[clients], stored[splits], counts[filled].tolist(), strict=True)
    database.executemany("INSERT INTO client_metadata VALUES (?, ?, ?)", rows)
    return {SPLITS[split]: _STORED_SPLITS[split] for split in np.unique(splits)}, digest
