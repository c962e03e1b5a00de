"""What clients keep between rounds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np


class ClientMemory:
    """An immutable map from a client's id to a list of arrays."""

    def __init__(self, entries: Mapping[str, Sequence[np.ndarray]] | None = None) -> None:
        self._entries = dict(entries or {})

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def get(self, client_id: str) -> Sequence[np.ndarray] | None:
        return self._entries.get(client_id)

    def writer(self) -> MemoryWriter:
        return MemoryWriter(self._entries)


class MemoryWriter:
    """Gathers one round's changes into a new `ClientMemory`."""

    def __init__(self, entries: Mapping[str, Sequence[np.ndarray]]) -> None:
        self._entries = dict(entries)

    def put(self, client_id: str, tensors: Sequence[Any]) -> None:
        self._entries[client_id] = [np.asarray(tensor) for tensor in tensors]

    def finish(self) -> ClientMemory:
        return ClientMemory(self._entries)
