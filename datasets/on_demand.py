"""Clients that are read or generated when first used, over one bounded cache."""

from __future__ import annotations

import collections
import concurrent.futures
import functools
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from .client_data import ClientData, RecordClientData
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


_CACHE = _ClientCache(96 * 2**20)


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


class ReadAhead:
    """Brings clients into the cache on a thread of its own. That changes no result."""

    def __init__(self, clients: ClientData) -> None:
        self._clients = clients
        self._pool = concurrent.futures.ThreadPoolExecutor(1, "read_ahead")
        self._wanted: Iterable[str] = ()

    def __call__(self, client_ids: Iterable[str]) -> concurrent.futures.Future[None]:
        """Starts on these and gives up on earlier ones. A fault shows when its client is used."""
        self._wanted = client_ids
        return self._pool.submit(self._read, client_ids)

    def _read(self, client_ids: Iterable[str]) -> None:
        room = _CACHE.max_bytes // 2  # the other half is for the clients at work
        for client_id in client_ids if isinstance(self._clients, RecordClientData) else ():
            if room <= 0 or client_ids is not self._wanted:
                return
            columns = self._clients.records_of(client_id).read()  # pyright: ignore
            room -= sum(map(_size_in_bytes, tf.nest.flatten(columns)))


def _size_in_bytes(array: np.ndarray) -> int:
    size = array.nbytes + _ARRAY_OVERHEAD
    if array.dtype == object:
        size += sum(map(len, array.ravel().tolist())) + _BYTES_OVERHEAD * array.size
    return size
