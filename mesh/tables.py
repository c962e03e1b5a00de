"""Tables split by rows over devices, read and summed at a cost that follows the rows used."""

import dataclasses
import threading
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import tensorflow as tf

Sharding = Literal["div", "mod"]


@dataclasses.dataclass(frozen=True)
class RowSharding:
    """Which shard holds each row, as `tf.nn.embedding_lookup` and the TPU lay them out.

    "div" gives each shard a run of consecutive rows, and "mod" deals rows out in turn. Either
    way the first `num_rows % num_shards` shards hold one row more than the rest.
    """

    num_rows: int
    num_shards: int
    kind: Sharding = "div"

    def __post_init__(self) -> None:
        if self.kind not in ("div", "mod"):
            raise ValueError(f"Sharding must be 'div' or 'mod', got {self.kind!r}.")
        if self.num_rows < 0 or self.num_shards < 1:
            raise ValueError(f"Cannot split {self.num_rows} rows into {self.num_shards} shards.")

    @property
    def shard_sizes(self) -> tuple[int, ...]:
        size, num_long = divmod(self.num_rows, self.num_shards)
        return (size + 1,) * num_long + (size,) * (self.num_shards - num_long)

    def rows_of(self, shard: int) -> slice:
        """The rows that one shard holds."""
        if self.kind == "mod":
            return slice(shard, self.num_rows, self.num_shards)
        return slice(int(self._start(shard)), int(self._start(shard + 1)), 1)

    def locate(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shard of each id, and its row within that shard."""
        ids = self.check(ids)
        if self.kind == "mod":
            return ids % self.num_shards, ids // self.num_shards
        shards = np.searchsorted(self._start(np.arange(self.num_shards)), ids, side="right") - 1
        return shards, ids - self._start(shards)

    def check(self, ids: np.ndarray) -> np.ndarray:
        """`ids` as int64. A GPU would answer one that is out of range with zeros, silently."""
        ids = np.asarray(ids)
        if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
            raise ValueError(f"Row ids must be a vector of integers, got {ids.dtype}{ids.shape}.")
        outside = ids[(ids < 0) | (ids >= self.num_rows)]
        if outside.size:
            raise ValueError(f"Row {outside[0]} is outside a table of {self.num_rows} rows.")
        return ids.astype(np.int64, copy=False)

    def split(self, ids: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """For each shard: its number, the positions in `ids` of its rows, and their offsets."""
        shards, offsets = self.locate(ids)
        for shard in range(self.num_shards):
            positions = np.flatnonzero(shards == shard)
            yield shard, positions, offsets[positions]

    def _start(self, shard: int | np.ndarray) -> np.ndarray:
        size, num_long = divmod(self.num_rows, self.num_shards)
        return shard * size + np.minimum(shard, num_long)


class ShardedTable:
    """A read-only table with a shard on each device. On one device it is not copied."""

    def __init__(
        self, table: tf.Tensor, devices: Sequence[str], sharding: Sharding = "div"
    ) -> None:
        table = tf.convert_to_tensor(table)
        self.devices = tuple(devices)
        self.sharding = RowSharding(len(table), len(self.devices), sharding)
        shards = []
        for shard, device in enumerate(self.devices):
            rows = table if len(self.devices) == 1 else table[self.sharding.rows_of(shard)]
            with tf.device(device):
                shards.append(tf.identity(rows))
        self.shards = tuple(shards)

    def fetch(self, ids: np.ndarray) -> tf.Tensor:
        """`table[ids]`, for a vector of ids in any order. Safe to call from many threads."""
        if len(self.shards) == 1:
            return self._read(0, self.sharding.check(ids))
        parts = [(at, self._read(shard, rows)) for shard, at, rows in self.sharding.split(ids)]
        return _stitch(*zip(*parts, strict=True))

    def _read(self, shard: int, offsets: np.ndarray) -> tf.Tensor:
        with tf.device(self.devices[shard]):
            return _take(self.shards[shard], offsets)


class ShardedSum:
    """A table that starts at zero, has a shard on each device, and is added to in place."""

    def __init__(
        self,
        shape: Sequence[int],
        dtype: tf.DType | str,
        devices: Sequence[str],
        sharding: Sharding = "div",
    ) -> None:
        num_rows, *self._row_shape = shape
        self.devices = tuple(devices)
        self.sharding = RowSharding(num_rows, len(self.devices), sharding)
        self._dtype = tf.as_dtype(dtype)
        self._lock = threading.Lock()
        self._shards = []
        for size, device in zip(self.sharding.shard_sizes, self.devices, strict=True):
            with tf.device(device):
                zeros = tf.zeros([size, *self._row_shape], self._dtype)
                self._shards.append(tf.Variable(zeros, trainable=False))

    def add(self, ids: np.ndarray, rows: tf.Tensor) -> None:
        """`table[ids] += rows`. Distinct ids make the sum the same bits on every run."""
        rows = tf.convert_to_tensor(rows, self._dtype)
        if tuple(rows.shape) != (len(ids), *self._row_shape):
            raise ValueError(
                f"{len(ids)} ids need rows of shape {(len(ids), *self._row_shape)}, "
                f"got {tuple(rows.shape)}."
            )
        if len(self._shards) == 1:
            self._scatter(0, self.sharding.check(ids), rows)
            return
        for shard, positions, offsets in self.sharding.split(ids):
            if positions.size:
                self._scatter(shard, offsets, _take(rows, positions))

    def total(self) -> tf.Tensor:
        """The sum so far. Later additions leave the returned tensor as it is."""
        with self._lock:
            for shard in self._shards:
                # After a scatter every read would copy; this defers the copy to the next scatter.
                tf.raw_ops.DisableCopyOnRead(resource=shard.handle)
            parts = [shard.value() for shard in self._shards]
        if len(parts) == 1:
            return parts[0]
        rows = np.arange(self.sharding.num_rows)
        return _stitch([rows[self.sharding.rows_of(i)] for i in range(len(parts))], parts)

    def _scatter(self, shard: int, offsets: np.ndarray, rows: tf.Tensor) -> None:
        with self._lock:
            tf.raw_ops.ResourceScatterAdd(
                resource=self._shards[shard].handle, indices=tf.constant(offsets), updates=rows
            )


def _take(table: tf.Tensor, rows: np.ndarray) -> tf.Tensor:
    # For a client's few rows, the Python around `tf.gather` costs more than the copy.
    return tf.raw_ops.GatherV2(params=table, indices=tf.constant(rows), axis=0)


def _stitch(positions: Sequence[np.ndarray], parts: Sequence[tf.Tensor]) -> tf.Tensor:
    indices = [tf.constant(at.astype(np.int32)) for at in positions]
    return tf.raw_ops.DynamicStitch(indices=indices, data=list(parts))
