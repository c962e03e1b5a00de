"""Clients that are read or generated when first used, over one bounded cache."""

from __future__ import annotations

import collections
import functools
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from .client_data import RecordClientData
from .client_dataset import Columns, Records
from .in_memory import freeze

_BYTES_OVERHEAD = sys.getsizeof(b"")
_ARRAY_OVERHEAD = 512  # the array object and its share of the entry: it matters for tiny clients


class _ClientCache:
    """The most recently used clients of all sources, up to a number of bytes."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.num_bytes = 0
        self._entries: collections.OrderedDict[Any, tuple[Columns, int]] = collections.OrderedDict()
        self._lock = threading.Lock()

    def get(self, source: object, read: Callable[[str], Columns], client_id: str) -> Columns:
        key = (source, client_id)
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key][0]
        columns = read(client_id)  # outside the lock, so that lanes read side by side
        size = sum(map(_size_in_bytes, freeze(columns)))
        with self._lock:
            if key not in self._entries:
                self._entries[key] = (columns, size)
                self.num_bytes += size
            # The newest stays whatever its size: it may be read in many slices.
            while self.num_bytes > self.max_bytes and len(self._entries) > 1:
                self.num_bytes -= self._entries.popitem(last=False)[1][1]
        return columns


_CACHE = _ClientCache(256 * 2**20)


def on_demand(
    client_ids: list[str],
    element_spec: Any,
    count_of: Callable[[str], int],
    read: Callable[[str], Columns],
) -> RecordClientData:
    """Clients whose sizes `count_of` knows and whose arrays `read` makes, on any thread."""
    source = object()  # not `read` itself, which would keep its file open while cached

    def records_of(client_id: str) -> Records:
        return Records(count_of(client_id), functools.partial(_CACHE.get, source, read, client_id))

    return RecordClientData(client_ids, element_spec, records_of)


def _size_in_bytes(array: np.ndarray) -> int:
    size = array.nbytes + _ARRAY_OVERHEAD
    if array.dtype == object:
        size += sum(map(len, array.ravel().tolist())) + _BYTES_OVERHEAD * array.size
    return size
