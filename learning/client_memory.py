"""What clients keep between rounds: in RAM up to a budget, and in temporary files past it."""

from __future__ import annotations

import atexit
import functools
import os
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

DEFAULT_BUDGET = 2**30

# Memories share the buckets in which they agree, so a round copies only those it writes to.
_BUCKETS = 1024


class _InRam:
    __slots__ = ("arrays", "resident_bytes")

    def __init__(self, arrays: Sequence[np.ndarray]) -> None:
        self.arrays = tuple(array.copy() for array in arrays)
        self.resident_bytes = sum(array.nbytes for array in arrays)
        for array in self.arrays:
            array.flags.writeable = False

    def read(self) -> list[np.ndarray]:
        return list(self.arrays)


class _OnDisk:
    """A file that lasts as long as some memory holds this object."""

    __slots__ = ("__weakref__", "count", "path")
    resident_bytes = 0

    def __init__(self, arrays: Sequence[np.ndarray]) -> None:
        self.count = len(arrays)
        try:
            handle, self.path = tempfile.mkstemp(dir=_folder())
            weakref.finalize(self, _remove, self.path).atexit = False
            with os.fdopen(handle, "wb") as file:
                for array in arrays:
                    np.save(file, array, allow_pickle=False)
        except OSError as error:
            raise OSError(
                f"Cannot keep clients' memory in {tempfile.gettempdir()}: {error}. Point TMPDIR at "
                "a disk with room, or raise `client_memory_bytes`."
            ) from error

    def read(self) -> list[np.ndarray]:
        with open(self.path, "rb") as file:
            return [np.load(file, allow_pickle=False) for _ in range(self.count)]


_Bucket = dict[str, _InRam | _OnDisk]


class ClientMemory:
    """An immutable map from a client's id to a list of arrays.

    Attributes:
        resident_bytes: How much of it is in RAM.
    """

    def __init__(
        self, buckets: Sequence[_Bucket] = ({},) * _BUCKETS, resident_bytes: int = 0
    ) -> None:
        self._buckets = tuple(buckets)
        self.resident_bytes = resident_bytes

    @classmethod
    def from_items(
        cls, items: Iterable[tuple[str, Sequence[Any]]], budget: int = DEFAULT_BUDGET
    ) -> ClientMemory:
        """Takes the `(id, arrays)` pairs one at a time, so they need not fit in RAM."""
        writer = cls().writer(budget)
        for client_id, arrays in items:
            writer.put(client_id, arrays)
        return writer.finish()

    def __len__(self) -> int:
        return sum(map(len, self._buckets))

    def __iter__(self) -> Iterator[str]:
        return (client_id for bucket in self._buckets for client_id in bucket)

    def __contains__(self, client_id: str) -> bool:
        return client_id in self._buckets[_bucket_of(client_id)]

    def __repr__(self) -> str:
        return f"ClientMemory({len(self)} entries, {self.resident_bytes} bytes in RAM)"

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy must not refer to files that go when the original does.
        return self.from_items, (list(self.items()),)

    def get(self, client_id: str) -> list[np.ndarray] | None:
        entry = self._buckets[_bucket_of(client_id)].get(client_id)
        return None if entry is None else entry.read()

    def items(self) -> Iterator[tuple[str, list[np.ndarray]]]:
        """Reads one entry at a time."""
        return ((key, entry.read()) for bucket in self._buckets for key, entry in bucket.items())

    def changed_since(self, older: ClientMemory) -> list[str]:
        """The ids whose entries are not the very ones that `older` holds. It reads none."""
        return [
            client_id
            for bucket, old in zip(self._buckets, older._buckets, strict=True)
            if bucket is not old
            for client_id, entry in bucket.items()
            if entry is not old.get(client_id)
        ]

    def writer(self, budget: int = DEFAULT_BUDGET) -> MemoryWriter:
        """Entries that would take the RAM in use past `budget` bytes go to disk."""
        return MemoryWriter(self._buckets, self.resident_bytes, budget)


class MemoryWriter:
    """Gathers changes into a new `ClientMemory`."""

    def __init__(self, buckets: Sequence[_Bucket], resident_bytes: int, budget: int) -> None:
        self._buckets = list(buckets)
        self._copied: set[int] = set()
        self._resident_bytes = resident_bytes
        self._budget = budget

    def put(self, client_id: str, tensors: Sequence[Any]) -> None:
        self.discard(client_id)
        arrays = [np.asarray(tensor) for tensor in tensors]
        fits = self._resident_bytes + sum(array.nbytes for array in arrays) <= self._budget
        entry = self._own_bucket(client_id)[client_id] = (_InRam if fits else _OnDisk)(arrays)
        self._resident_bytes += entry.resident_bytes

    def discard(self, client_id: str) -> None:
        if entry := self._own_bucket(client_id).pop(client_id, None):
            self._resident_bytes -= entry.resident_bytes

    def finish(self) -> ClientMemory:
        self._copied.clear()
        return ClientMemory(self._buckets, self._resident_bytes)

    def _own_bucket(self, client_id: str) -> _Bucket:
        index = _bucket_of(client_id)
        if index not in self._copied:
            self._copied.add(index)
            self._buckets[index] = dict(self._buckets[index])
        return self._buckets[index]


def _bucket_of(client_id: str) -> int:
    return zlib.crc32(repr(client_id).encode()) % _BUCKETS


def _remove(path: str) -> None:
    Path(path).unlink(missing_ok=True)


@functools.cache
def _folder() -> str:
    folder = tempfile.mkdtemp(prefix="fedsuite-clients-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
