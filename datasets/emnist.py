"""Federated EMNIST: handwritten characters, a client for each writer (Caldas et al., 2018).

A record has a `label` (0-9 digits, 10-35 capitals, 36-61 small letters) and 28x28 `pixels`, from
0.0 for ink to 1.0 for paper.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

from . import official, stored, synthesis, synthetic_images
from .cache_folder import PathLike
from .client_data import ClientData
from .client_dataset import Columns, take_rows
from .federated_data import FederatedData, fingerprint_of
from .on_demand import on_demand
from .schema import DIGITS as DIGITS_SCHEMA
from .schema import EMNIST as SCHEMA
from .sources import Source, open_source
from .synthesis import DEFAULT_NUM_CLIENTS, Layout, Split


def load_data(
    only_digits: bool = True, cache_dir: PathLike | None = None
) -> tuple[ClientData, ClientData]:
    """The official train and test data, with 10 classes if `only_digits` and otherwise 62."""
    data = load(official.OFFICIAL, cache_dir=cache_dir, only_digits=only_digits)
    return data.train, data.test


def get_synthetic() -> ClientData:
    """Two small clients with digits."""
    return synthetic(2, only_digits=True, mean_examples=10).train


def load(source: Source, *, only_digits: bool = False, **options: Any) -> FederatedData:
    """Reads `"official"` or any source of 28x28 grey images, with `DataOptions`."""
    database = open_source(source, "emnist", **options)
    if only_digits and "splits" in database.manifest:
        return _digits_of(stored.federated_data(database, SCHEMA), database.origin)
    schema, prefix = (DIGITS_SCHEMA, "digits_only") if only_digits else (SCHEMA, "all")
    return stored.federated_data(database, schema, train=f"{prefix}_train", test=f"{prefix}_test")


def synthetic(
    num_clients: int = DEFAULT_NUM_CLIENTS,
    *,
    seed: int = 0,
    only_digits: bool = False,
    mean_examples: float | None = None,
) -> FederatedData:
    """Invented handwriting. Each writer has train and test images, in a style of their own."""
    train, test = (101.1, 12.1) if only_digits else (197.5, 22.8)
    splits = {"train": Split("writer", train), "test": Split("writer", test)}
    return synthesis.generate(
        DIGITS_SCHEMA if only_digits else SCHEMA,
        Layout(splits, spread=76.7 / 197.5, ceiling=418 / 197.5),
        functools.partial(synthetic_images.handwriting, num_classes=10 if only_digits else 62),
        num_clients=num_clients,
        seed=seed,
        mean_examples=mean_examples,
    )


def _digits_of(data: FederatedData, origin: str) -> FederatedData:
    """A prepared file has no splits of digits, so each writer is read once, to count theirs."""

    def digits(name: str, writers: Any) -> ClientData:
        def read(writer: str) -> Columns:
            records = writers.records_of(writer).read()
            return take_rows(records, records["label"] < 10)

        counts = {writer: len(read(writer)["label"]) for writer in writers.client_ids}
        if not any(counts.values()):
            raise ValueError(f"{origin}: the split {name} holds no digits. Leave only_digits out.")
        ids = [writer for writer, count in counts.items() if count]
        return on_demand(ids, DIGITS_SCHEMA.element_spec, counts.__getitem__, read)

    splits = {name: getattr(data, name) for name in ("train", "test", "validation")}
    kept: dict[str, Any] = {name: digits(name, split) for name, split in splits.items() if split}
    return dataclasses.replace(data, **kept, fingerprint=fingerprint_of(data.fingerprint, "digits"))
