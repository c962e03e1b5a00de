"""Any source as a database: TFF's as they are, and all else prepared into the cache."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import official, readers, storing
from .cache_folder import PathLike, cache_folder, write_once
from .options import DataOptions
from .schema import KINDS
from .sentences import MAX_VOCABULARY
from .sqlite_file import FORMAT_VERSION, SqliteFile

Source = PathLike | Mapping[str, Any] | SqliteFile
"""`"official"`, a file or folder, or arrays by name, as in an `.npz` file."""

_READERS_VERSION = 1  # part of the cache key: raise it whenever a source is read differently
_MAX_BYTES_TO_HASH = 2**28
_DATABASES = {
    "emnist": "emnist_all",
    "shakespeare": "shakespeare",
    "stackoverflow": "stackoverflow",
    "cifar100": "cifar100",
}


def open_source(source: Source, kind: str | None, **options: Any) -> SqliteFile:
    """The database of `source`, read as data of `kind`, or as what it looks like if None."""
    settings = DataOptions(**options)
    if database := _existing_database(source, kind, settings):
        return database
    name = _name(source)
    target = (
        cache_folder(settings.cache_dir) / "prepared" / f"{_key(source, kind, settings)}.sqlite"
    )
    write_once(target, lambda draft: _write(source, kind, settings, draft))
    return SqliteFile(target, origin=name, remedy=f"Delete {target} to have it prepared again.")


def prepare(
    source: Source, output: PathLike, kind: str | None = None, **options: Any
) -> SqliteFile:
    """Writes `source` to the new file `output`, whole or not at all.

    `options` are those of `DataOptions`.
    """
    settings, target = DataOptions(**options), Path(output).expanduser()
    if target.exists():
        raise FileExistsError(f"{target} exists. Delete it, or choose another output.")
    database = _existing_database(source, kind, settings)
    target.parent.mkdir(parents=True, exist_ok=True)
    with _scratch_beside(target) as folder:
        draft = folder / "draft.sqlite"
        if database:
            _copy(database, source, kind, settings, draft)
        else:
            _write(source, kind, settings, draft)
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    return SqliteFile(target, origin=str(target), remedy="Prepare it again.")


def _existing_database(source: Any, kind: str | None, settings: DataOptions) -> SqliteFile | None:
    given = settings.given()
    if kind is not None and kind not in KINDS:
        raise ValueError(f"Unknown kind of data {kind!r}. The choices are: {', '.join(KINDS)}.")
    if isinstance(source, SqliteFile | Mapping):
        return source if isinstance(source, SqliteFile) else None
    name = _DATABASES.get(kind or "")
    if not official.is_official(source):
        source = _database_in(official.user_path(source), name)
        if source is None:
            return None
    elif name is None:
        raise ValueError(f"Official data needs one of these kinds: {', '.join(_DATABASES)}.")
    database = official.open_database(source, name or "", settings.cache_dir)
    for option, value in given.items():
        if database.manifest.get("options", {}).get(option) != value:
            raise ValueError(
                f"{database.origin} has its clients, splits and fields already; leave {option} out."
            )
    return database


def _database_in(path: Path, name: str | None) -> Path | None:
    if not path.is_dir():
        return path if official.is_database(path) else None
    names = [name] if name else _DATABASES.values()
    found = [file for each in names if (file := official.find_database(path, each))]
    if len(found) > 1:
        listed = ", ".join(file.name for file in found)
        raise ValueError(f"The folder {path} holds {listed}. Give one of these files.")
    return found[0] if found else None


def _name(source: Any) -> str:
    return "the arrays given" if isinstance(source, Mapping) else str(Path(source).expanduser())


def _key(source: Any, kind: str | None, settings: DataOptions) -> str:
    """Changes whenever the result could. Large sources are known by their files' stamps."""
    digest = hashlib.sha256(
        repr([FORMAT_VERSION, _READERS_VERSION, kind, settings.given()]).encode()
    )
    if isinstance(source, Mapping):
        for name, array in readers.arrays.named(source, _name(source)).items():
            digest.update(repr([name, array.dtype, array.shape]).encode())
            digest.update(np.ascontiguousarray(array).tobytes())
        return digest.hexdigest()[:32]
    path = Path(source).expanduser()
    root, files = readers.files_of(path)
    stats = [file.stat() for file in files]
    is_large = sum(stat.st_size for stat in stats) > _MAX_BYTES_TO_HASH
    for file, stat in zip(files, stats, strict=True):
        digest.update(ascii([str(file.relative_to(root)), stat.st_size, path == root]).encode())
        stamp = [stat.st_dev, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns]
        digest.update(repr(stamp).encode() if is_large else file.read_bytes())
    return digest.hexdigest()[:32]


@contextlib.contextmanager
def _scratch_beside(target: Path) -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix=".preparing-", dir=target.parent) as folder:
            yield Path(folder)
    except sqlite3.OperationalError as error:
        raise OSError(f"Cannot write in {target.parent} ({error}). Make room there.") from None


def _write(source: Any, kind: str | None, settings: DataOptions, draft: Path) -> None:
    draft.unlink(missing_ok=True)  # what a killed process left
    with _scratch_beside(draft) as scratch:
        reading = readers.Reading(_name(source), kind, settings, scratch)
        with contextlib.closing(readers.blocks_of(source, reading)) as blocks:
            try:
                storing.store(blocks, reading, draft)
            except UnicodeEncodeError as error:
                text = ascii(error.object[:60])
                raise ValueError(f"{reading.name} has text that is not Unicode: {text}.") from None


def _copy(
    database: SqliteFile, source: Any, kind: str | None, settings: DataOptions, draft: Path
) -> None:
    """A database of TFF's keeps its splits and its fingerprint, and takes in its vocabularies."""
    from .loading import load

    kind = kind or database.kind()
    limits = {"num_words": MAX_VOCABULARY} if kind == "stackoverflow" else {}
    data = load(source, kind, **limits, **dataclasses.asdict(settings))
    shutil.copyfile(database.path, draft)
    if not database.manifest:
        manifest = {"kind": kind, "fingerprint": database.digest()}
        with storing.writing(draft) as copy:
            storing.seal(copy, manifest | {"words": data.words, "tags": data.tags})
