"""Federated EMNIST: handwritten characters, a client for each writer (Caldas et al., 2018).

A record has a `label` (0-9 digits, 10-35 capitals, 36-61 small letters) and 28x28 `pixels`, from
0.0 for ink to 1.0 for paper.
"""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from . import leaf, official, synthesis, synthetic_images
from .cache_folder import PathLike
from .client_data import ClientData
from .client_dataset import Columns, take_rows
from .federated_data import FederatedData, from_columns
from .schema import Field, Schema
from .synthesis import DEFAULT_NUM_CLIENTS, Layout, Split

_DATABASE = "emnist_all"
_PIXELS = Field(tf.float32, (28, 28), bounds=(0, 1))
SCHEMA = Schema("EMNIST", {"label": Field(tf.int32, bounds=(0, 61)), "pixels": _PIXELS})
DIGITS_SCHEMA = Schema("EMNIST digit", {"label": Field(tf.int32, bounds=(0, 9)), "pixels": _PIXELS})


def load_data(
    only_digits: bool = True, cache_dir: PathLike | None = None
) -> tuple[ClientData, ClientData]:
    """The official train and test data, with 10 classes if `only_digits` and otherwise 62."""
    data = load(official.OFFICIAL, cache_dir=cache_dir, only_digits=only_digits)
    return data.train, data.test


def get_synthetic() -> ClientData:
    """Two small clients with digits."""
    return synthetic(2, only_digits=True, mean_examples=10).train


def load(
    source: PathLike, *, cache_dir: PathLike | None = None, only_digits: bool = False
) -> FederatedData:
    """Reads `"official"`, a file in its layout, a folder with one, or a LEAF FEMNIST folder."""
    if not official.is_official(source):
        path = official.user_path(source)
        if not official.find_database(path, _DATABASE) and leaf.is_leaf(path):
            return _load_leaf(path, only_digits)
    schema, prefix = (DIGITS_SCHEMA, "digits_only") if only_digits else (SCHEMA, "all")
    database = official.open_database(source, _DATABASE, cache_dir)
    return database.federated_data(schema, train=f"{prefix}_train", test=f"{prefix}_test")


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


def _load_leaf(folder: Path, only_digits: bool) -> FederatedData:
    def split(name: str) -> dict[str, Columns]:
        writers = leaf.read_split(folder, name, _from_leaf)
        if only_digits:
            for writer, records in list(writers.items()):
                writers[writer] = take_rows(records, records["label"] < 10)
            writers = {writer: kept for writer, kept in writers.items() if len(kept["label"])}
        if not writers:
            kind = "digits" if only_digits else "examples"
            raise ValueError(f"{folder / name} holds no {kind}. Give a folder that has some.")
        return writers

    description = f"LEAF FEMNIST {'digits' if only_digits else 'data'} in {folder}"
    return from_columns(SCHEMA, split("train"), split("test"), description)


def _from_leaf(x: list[Any], y: list[Any], place: str) -> Columns:
    try:
        pixels, label = np.array(x, np.float32), np.array(y, np.float64)
        if pixels.shape[1:] not in [(784,), (28, 28), (28, 28, 1)] or label.ndim != 1:
            raise ValueError(f"their shapes are {pixels.shape[1:]} and {label.shape[1:]}")
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"{place} is not FEMNIST data: each `x` must be 784 numbers and each `y` one "
            f"({error!s:.120}). Give FEMNIST's folder, or choose another task."
        ) from None
    return SCHEMA.checked_columns({"label": label, "pixels": pixels.reshape(-1, 28, 28)}, place)
