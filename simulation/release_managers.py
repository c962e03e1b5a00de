"""TFF's release managers: each takes a round's metrics to one place."""

from __future__ import annotations

import abc
import collections
import dataclasses
import enum
import operator
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from absl import logging

from .events import EventFile
from .metrics_file import MetricsFile, Row, flatten
from .report.tables import guarded, read_cells


class ReleaseManager(abc.ABC):
    @abc.abstractmethod
    async def release(self, value: Any, key: Any) -> None:
        """Hands on `value`, a nest of numbers, arrays and text. `key` is usually the round."""


class MemoryReleaseManager(ReleaseManager):
    def __init__(self) -> None:
        self._values: collections.OrderedDict[Any, Any] = collections.OrderedDict()

    async def release(self, value: Any, key: Any) -> None:
        self._values[key] = value

    def values(self) -> collections.OrderedDict[Any, Any]:
        """What was released, by key."""
        return self._values.copy()

    def remove_all(self) -> None:
        self._values.clear()


class LoggingReleaseManager(ReleaseManager):
    """Logs each value to absl's logger, at level INFO."""

    async def release(self, value: Any, key: Any = None) -> None:
        logging.info("Released%s: %s", "" if key is None else f" under key {key}", value)


class TensorBoardReleaseManager(ReleaseManager):
    """Writes numbers as scalars and arrays as histograms. A key replaces itself and later keys."""

    def __init__(self, summary_dir: str | os.PathLike[str]) -> None:
        self._events = EventFile(named_path(summary_dir, "summary_dir"))

    async def release(self, value: Any, key: int) -> None:
        self._events.write(_leaves(value), operator.index(key))


class CSVSaveMode(enum.Enum):
    """`APPEND` adds to the file. `WRITE` replaces it whole each time, which is slower."""

    APPEND = "append"
    WRITE = "write"


class CSVFileReleaseManager(ReleaseManager):
    """A row for each key. Releasing a key first deletes the rows of that key and later ones."""

    def __init__(
        self,
        file_path: str | os.PathLike[str],
        save_mode: CSVSaveMode = CSVSaveMode.APPEND,
        key_fieldname: str = "key",
    ) -> None:
        if not key_fieldname:
            raise ValueError("key_fieldname must not be empty.")
        path = named_path(file_path, "file_path")
        self._key, self._mode = key_fieldname, CSVSaveMode(save_mode)
        self._file = MetricsFile(path, key_fieldname)
        self._last_key: int | None = None
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():
            self._rows()
        else:
            self._file.rewrite([])

    async def release(self, value: Any, key: int) -> None:
        key = operator.index(key)
        row = guarded({name: np.asarray(leaf).tolist() for name, leaf in _leaves(value).items()})
        if row.setdefault(self._key, key) != key:
            raise ValueError(
                f"The value released under key {key} has its own {self._key}, {row[self._key]}. "
                "Choose another key_fieldname."
            )
        row[self._key] = key
        if self._mode is CSVSaveMode.APPEND and self._last_key is not None and key > self._last_key:
            self._file.append(row)
        else:
            self._file.rewrite([*(old for number, old in self._rows() if number < key), row])
        self._last_key = key

    def _rows(self) -> list[tuple[int, Row]]:
        path = self._file.path
        header, lines = read_cells(path)
        if self._key not in header:
            raise ValueError(
                f"{path} has no column {self._key!r}; its columns are {header}. Choose another "
                "file_path or key_fieldname."
            )
        rows = [dict(zip(header, line, strict=True)) for line in lines]
        try:
            return [(int(row[self._key]), row) for row in rows]
        except ValueError as error:
            raise ValueError(f"The keys in {path} must be whole numbers: {error}.") from None


def named_path(path: str | os.PathLike[str], argument: str) -> Path:
    if not os.fspath(path) or "://" in os.fspath(path):
        raise ValueError(f"{argument} must be a path on this machine, found {path!r}.")
    return Path(path).expanduser()


@dataclasses.dataclass(frozen=True)
class _Leaf:
    """Keeps `flatten` from taking an array apart."""

    value: Any


def _leaves(value: Any) -> Row:
    """Under TFF's names and in its order: keys sorted, a named tuple's fields as they come."""

    def ordered(part: Any) -> Any:
        if isinstance(part, Mapping):
            return {key: ordered(part[key]) for key in sorted(part)}
        if dataclasses.is_dataclass(part):
            return {f.name: ordered(getattr(part, f.name)) for f in dataclasses.fields(part)}
        if isinstance(part, list | tuple):
            names = getattr(part, "_fields", range(len(part)))
            return dict(zip(names, map(ordered, part), strict=True))
        return _Leaf(part)

    return {name: leaf.value for name, leaf in flatten(ordered(value)).items()}
