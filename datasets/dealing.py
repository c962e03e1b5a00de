"""Gives every record a client and a split, where the source has not."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from . import partitions
from .readers.reading import SPLITS, Reading
from .spool import Spool, mixed, ranks_within

TRAIN, TEST = SPLITS.index("train"), SPLITS.index("test")
NOBODY = -1
_DEFAULT_NUM_CLIENTS = 100
_PARTITION_OPTIONS = ("partition", "num_clients", "partition_alpha", "shards_per_client")


class Keys(NamedTuple):
    """For each record of a block: its client's code or `NOBODY`, and its place in `SPLITS`."""

    clients: np.ndarray
    splits: np.ndarray


def id_hashes(ids: list[str]) -> np.ndarray:
    return np.fromiter((zlib.crc32(name.encode()) for name in ids), np.int64, len(ids))


def with_test_split(keys: Spool, ids: list[str], reading: Reading) -> Spool:
    """The keys, with a train and a test split made of one if there are not both."""
    sizes = sum(np.bincount(block.splits, minlength=len(SPLITS)) for block in keys)
    if sizes[TRAIN] and sizes[TEST]:  # pyright: ignore[reportIndexIssue]
        reading.refuse(["test_share"], "has its own test split")
        return keys
    source = int(np.flatnonzero(sizes)[0])
    counts = np.zeros(len(ids) + 1, np.int64)  # the last is `NOBODY`'s
    for block in keys:
        np.add.at(counts, block.clients[block.splits == source], 1)
    if counts.sum() < 2:
        raise ValueError(f"{reading.name} has one record, which leaves none to test on.")
    pooled = counts.max() < 2  # then whole clients are held out
    counts = counts.sum(keepdims=True) if pooled else counts
    wanted = np.minimum(np.rint(counts * reading.test_share).clip(min=1), counts - 1).astype(int)
    hashes, seen = np.append(id_hashes(ids), 0), np.zeros_like(counts)

    def split(block: Keys) -> Keys:
        # A client's records are cut into `wanted` runs, and one of each run is drawn.
        rows = np.flatnonzero(block.splits == source)
        groups = block.clients[rows] * (not pooled)
        rank, count, runs = ranks_within(groups, seen), counts[groups], wanted[groups].clip(min=1)
        run = rank * runs // count
        start, stop = -(-run * count // runs), -(-(run + 1) * count // runs)
        offset = (mixed(reading.seed, hashes[groups], run) >> 1).astype(np.int64) % (stop - start)
        block.splits[rows] = np.where((rank == start + offset) & (count > 1), TEST, TRAIN)
        return block

    lacking = "no test split" if source == TRAIN else f"only a {SPLITS[source]} split"
    reading.note(
        f"it has {lacking}, so {wanted.clip(min=0).sum():,} of {counts.sum():,} records were drawn "
        f"for testing with seed {reading.seed}"
    )
    return Spool(reading.scratch, map(split, keys))


def with_clients(
    keys: Spool, ids: list[str], labels: Iterator[np.ndarray], reading: Reading
) -> tuple[Spool, list[str]]:
    """The keys with no `NOBODY`, and the ids. `labels` gives a block's classes, fine and coarse.

    Training records are partitioned. Any other goes to the owner of a random training record of
    its class, so that a client is tested on what it trains on.
    """
    if ids:
        reading.refuse(_PARTITION_OPTIONS, "has its own clients")
        if not any((block.clients == NOBODY).any() for block in keys):
            return keys, ids
    clients, splits = map(np.concatenate, zip(*keys, strict=True))
    fine, *coarse = np.concatenate(list(labels), axis=1)
    train, options = splits == TRAIN, reading.options
    if not ids:
        count = options.num_clients or min(_DEFAULT_NUM_CLIENTS, int(train.sum()))
        scheme = options.partition or "iid"
        if scheme in partitions.BY_LABEL and fine.max() < 0:
            raise ValueError(f"The partition {scheme} needs classes, and {reading.name} has none.")
        clients[train] = partitions.partition(
            fine[train],
            count,
            scheme,
            alpha=options.partition_alpha,
            shards_per_client=options.shards_per_client,
            coarse_labels=coarse[0][train] if coarse else None,
            seed=reading.seed,
        )
        ids = [str(client) for client in range(count)]
        reading.note(f"it has no clients, so {count:,} were made ({scheme}, seed {reading.seed})")
    elif (clients[train] == NOBODY).any():
        raise ValueError(f"Only some training records in {reading.name} have a client.")
    order = np.argsort(fine[train], kind="stable")
    classes, owners, rest = fine[train][order], clients[train][order], clients == NOBODY
    low, high = (np.searchsorted(classes, fine[rest], side) for side in ("left", "right"))
    low, high = np.where(low < high, low, 0), np.where(low < high, high, len(owners))
    clients[rest] = owners[np.random.default_rng([reading.seed, 1]).integers(low, high)]
    cuts = np.cumsum([len(block.splits) for block in keys])[:-1]
    return Spool(reading.scratch, map(Keys, np.split(clients, cuts), np.split(splits, cuts))), ids
