"""Finds TFF's official files: where the user points, in a cache, or by downloading them."""

from __future__ import annotations

import functools
import hashlib
from pathlib import Path
from typing import Any

from .cache_folder import (
    PathLike,
    cache_folder,
    progress_bar,
    sampled_digest,
    scratch_file,
    unpack,
    write_once,
)
from .sqlite_file import SQLITE_MAGIC, SqliteFile

OFFICIAL = "official"
BASE_URL = "https://storage.googleapis.com/tff-datasets-public/"

_PACKED_SUFFIXES = (".lzma", ".xz")
_PACKED_MAGICS = (b"\xfd7zXZ\0", b"\x5d\0\0")
_TIMEOUT_SECONDS = 30


def is_official(source: object) -> bool:
    """Whether `source` is the word itself. `Path("official")` and `"./official"` are folders."""
    return isinstance(source, str) and source == OFFICIAL


def user_path(source: PathLike) -> Path:
    path = Path(source).expanduser()
    if source == "" or not path.exists():
        raise FileNotFoundError(
            f"There is no file or folder {str(source)!r}. Check the path, or ask for 'official' "
            "or synthetic data."
        )
    return path


def is_database(path: Path) -> bool:
    """Whether a file is a SQLite database, packed or not, or is named like one."""
    return path.suffix.lower() in (".sqlite", ".db") or _is_packed(path) or _has(path, SQLITE_MAGIC)


def find_database(folder: Path, name: str) -> Path | None:
    candidates = (folder / f"{name}.sqlite{suffix}" for suffix in ("", *_PACKED_SUFFIXES))
    return next(filter(Path.is_file, candidates), None)


def open_database(source: PathLike, name: str, cache_dir: PathLike | None) -> SqliteFile:
    """The official database `name`, or the given file."""
    cache = cache_folder(cache_dir)
    if is_official(source):
        found = (find_database(folder, name) for folder in _cache_folders(cache))
        path = next(filter(None, found), None) or _download_database(name, cache)
        remedy = "Delete it to have it downloaded again."
    else:
        path, remedy = Path(source), "Get a complete copy."
    if not _is_packed(path):
        return SqliteFile(path, origin=str(path), remedy=remedy)
    # Named by content: under its official name, it would pass for the official file.
    target = cache / "unpacked" / f"{sampled_digest(path)}.sqlite"
    write_once(target, functools.partial(_unpack_database, path, origin=str(path), remedy=remedy))
    return SqliteFile(target, origin=str(path), remedy=f"{remedy} It was unpacked to {target}.")


def fetch_checked(filename: str, sha256: str, cache_dir: PathLike | None) -> Path:
    """A small official file with this checksum: from a cache if one has it, or else downloaded."""
    cache = cache_folder(cache_dir)
    for folder in _cache_folders(cache):
        if (folder / filename).is_file() and _sha256(folder / filename) == sha256:
            return folder / filename
    if (cache / filename).exists():
        raise ValueError(
            f"{cache / filename} is not the official file: its checksum differs. Delete it to "
            "have it downloaded again, or give its folder as the source of the data."
        )

    def write(partial: Path) -> None:
        _download(filename, partial)
        if _sha256(partial) != sha256:
            raise OSError(
                f"The download of {BASE_URL}{filename} has the wrong checksum. Try again, and "
                "check that no proxy answers in the server's place."
            )

    return write_once(cache / filename, write)


def _cache_folders(cache: Path) -> list[Path]:
    """Ours, then those where TFF and Keras keep what they have fetched."""
    return [cache, cache / "datasets", Path.home() / ".tff", Path.home() / ".keras" / "datasets"]


def _download_database(name: str, cache: Path) -> Path:
    filename = f"{name}.sqlite.lzma"

    def write(partial: Path) -> None:
        with scratch_file(partial, "lzma") as packed:
            _download(filename, packed)
            _unpack_database(packed, partial, origin=BASE_URL + filename, remedy="Try again.")

    return write_once(cache / f"{name}.sqlite", write)


def _unpack_database(packed: Path, target: Path, *, origin: str, remedy: str) -> None:
    unpack(packed, target, origin)
    SqliteFile(target, origin=origin, remedy=remedy).close()  # only a database is worth keeping


def _download(filename: str, target: Path) -> None:
    import pooch

    url = BASE_URL + filename
    with progress_bar() as bar:
        meter: Any = _Meter(bar, f"Downloading {filename}")
        fetch = pooch.HTTPDownloader(progressbar=meter, chunk_size=2**16, timeout=_TIMEOUT_SECONDS)
        try:
            fetch(url, str(target), None)
        except OSError as error:  # the errors of `requests` are all of this kind
            raise OSError(
                f"Cannot download {url} into {target.parent} ({_root_cause(error)}). Check the "
                "network, or fetch the file elsewhere and give its folder as the data; synthetic "
                "data needs no network."
            ) from None


class _Meter:
    """A task of a rich progress bar, with the members that pooch calls."""

    def __init__(self, bar: Any, description: str) -> None:
        self.total = 0
        self._bar = bar
        self._task = bar.add_task(description, total=None)

    def update(self, num_bytes: int) -> None:
        self._bar.update(self._task, total=self.total or None, advance=num_bytes)

    def reset(self) -> None:
        self._bar.reset(self._task)

    def close(self) -> None:
        self._bar.remove_task(self._task)


def _root_cause(error: BaseException) -> BaseException:
    cause = error.__cause__ or error.__context__
    return error if cause is None else _root_cause(cause)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_packed(path: Path) -> bool:
    if _has(path, SQLITE_MAGIC):
        return False
    return path.suffix.lower() in _PACKED_SUFFIXES or _has(path, *_PACKED_MAGICS)


def _has(path: Path, *magics: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(SQLITE_MAGIC)).startswith(magics)
