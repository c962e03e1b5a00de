"""Writes `tf.train.Example`s a block at a time, without TensorFlow.

Protocol buffers allow a varint to be longer than it must be. Giving all of a field's varints one
width gives its records one layout, which NumPy fills in at once.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping

import numpy as np

_BYTES, _FLOATS, _INTEGERS = 1, 2, 3  # the members of `Feature`


def serialize(columns: Mapping[str, np.ndarray]) -> list[bytes]:
    """An example for each row. Text is an object array of `bytes`."""
    fields = [_entries(name, column) for name, column in columns.items()]
    return [_head(1, len(body)) + body for body in map(b"".join, zip(*fields, strict=True))]


def _entries(name: str, column: np.ndarray) -> list[bytes]:
    if column.dtype == object:
        return [_entry_head(name, _BYTES, len(value)) + value for value in column.tolist()]
    rows = column.reshape(len(column), -1)
    if column.dtype.kind == "f":
        member, data = _FLOATS, np.ascontiguousarray(rows, "<f4").view(np.uint8)
    else:
        member, data = _INTEGERS, _varints(rows)
    head = _entry_head(name, member, data.shape[1])
    return [head + row for row in data.view(f"V{data.shape[1]}").ravel().tolist()]


def _varints(rows: np.ndarray) -> np.ndarray:
    width, bits = (2, rows) if rows.dtype == np.uint8 else (10, rows.astype(np.uint64))
    groups = np.stack([(bits >> (7 * k)).astype(np.uint8) & 0x7F for k in range(width)], axis=-1)
    groups[..., :-1] |= 0x80
    return np.ascontiguousarray(groups.reshape(len(rows), -1))


@functools.lru_cache(2**14)
def _entry_head(name: str, member: int, size: int) -> bytes:
    """All that precedes `size` bytes of values in an entry of `Features.feature`."""
    head = b""
    for number in (1, member, 2):
        head = _head(number, len(head) + size) + head
    head = _head(1, len(name.encode())) + name.encode() + head
    return _head(1, len(head) + size) + head


@functools.lru_cache(2**14)
def _head(number: int, size: int) -> bytes:
    """The tag and length of a field of `size` bytes."""
    head = [number << 3 | 2]
    while size > 0x7F:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size])
