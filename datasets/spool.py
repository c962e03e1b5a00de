"""What lets a stream of any length be gone through again, in memory that does not grow."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np


class Spool:
    """A list on disk, in a file that only this object writes. One pass at a time."""

    def __init__(self, folder: Path, items: Iterable[Any] = ()) -> None:
        self._path, self._length = Path(tempfile.mkdtemp(dir=folder)) / "spool", 0
        for item in items:
            self.append(item)

    def append(self, item: Any) -> None:
        with self._path.open("ab") as file:
            pickle.dump(item, file, pickle.HIGHEST_PROTOCOL)
        self._length += 1

    def __iter__(self) -> Iterator[Any]:
        if self._length:
            with self._path.open("rb") as file:
                yield from (pickle.load(file) for _ in range(self._length))


class Codes(dict[str, int]):
    """Numbers names from 0, in the order in which they are first seen."""

    def __missing__(self, name: str) -> int:
        return self.setdefault(name, len(self))

    def of(self, names: Sequence[str]) -> np.ndarray:
        return np.fromiter(map(self.__getitem__, names), np.int32, len(names))

    def ranks(self) -> np.ndarray:
        """For each code, the place of its name among the sorted names."""
        return np.argsort([self[name] for name in sorted(self)])


def ranks_within(groups: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Each item's place in its group, counting on from `seen`, which is brought up to date."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    ranks += seen[groups]
    np.add.at(seen, groups, 1)
    return ranks


def mixed(*parts: Any) -> np.ndarray:
    """A 64-bit hash of arrays of whole numbers, item by item (SplitMix64's finaliser)."""
    state = np.zeros(1, np.uint64)
    for part in parts:
        state = (state ^ np.asarray(part).astype(np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return state
