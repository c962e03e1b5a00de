"""What all synthetic data shares: client sizes, seeding, and making a client on demand.

The world (glyphs, textures, language) is the same for every seed. A seed draws the clients: their
sizes, styles and records. A client does not depend on how many others there are.
"""

from __future__ import annotations

import dataclasses
import math
import numbers
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .client_data import RecordClientData
from .client_dataset import Columns
from .federated_data import FederatedData, fingerprint_of
from .on_demand import on_demand
from .schema import Schema

DEFAULT_NUM_CLIENTS = 20
VERSION = 1  # part of the fingerprint: raise it whenever a generator's output changes
_MAX_CLIENTS = 10_000_000
_MAX_MEAN_EXAMPLES = 100_000

Draw = Callable[[np.random.Generator, np.random.Generator, int], Mapping[str, Any]]
"""(the client's style, which its splits share; this split's randomness; a count) to fields."""


@dataclasses.dataclass(frozen=True)
class Split:
    """The clients of one split.

    Attributes:
        population: Splits that share this name hold different records of the same clients.
        mean_examples: The mean size of a client in the real data.
        share_of_clients: How many clients it has, over the number in the training split.
    """

    population: str
    mean_examples: float
    share_of_clients: float = 1.0


@dataclasses.dataclass(frozen=True)
class Layout:
    """The splits, by `FederatedData`'s names, and the log-normal law of their clients' sizes.

    Attributes:
        spread: The standard deviation of a client's size, over the mean.
        ceiling: The largest size, over the mean.
    """

    splits: Mapping[str, Split]
    spread: float
    ceiling: float


def generate(
    schema: Schema,
    layout: Layout,
    draw: Draw,
    *,
    num_clients: int,
    seed: int,
    mean_examples: float | None,
    options: tuple[object, ...] = (),
) -> FederatedData:
    """Synthetic data whose clients come from `draw`, which depends on `options` alone."""
    check_population(num_clients, seed)
    real_mean = layout.splits["train"].mean_examples
    if mean_examples is not None and not 1 <= mean_examples <= _MAX_MEAN_EXAMPLES:
        raise ValueError(
            f"mean_examples must be from 1 to {_MAX_MEAN_EXAMPLES:,}, found {mean_examples}."
        )
    num_clients, seed = int(num_clients), int(seed)
    scale = float(mean_examples or real_mean) / real_mean

    def clients(name: str, split: Split) -> RecordClientData:
        count = math.ceil(num_clients * split.share_of_clients)
        sizes = _sizes(
            layout, scale * split.mean_examples, count, keyed_rng(seed, split.population)
        )
        ids = [f"{split.population}_{k}" for k in range(count)]

        def count_of(client_id: str) -> int:
            return int(sizes[int(client_id.rpartition("_")[2])])

        def read(client_id: str) -> Columns:
            style, rng = keyed_rng(seed, client_id), keyed_rng(seed, client_id, name)
            return schema.columns(draw(style, rng, count_of(client_id)))

        return on_demand(ids, schema.element_spec, count_of, read)

    splits = {name: clients(name, split) for name, split in layout.splits.items()}
    return FederatedData(
        train=splits["train"],
        test=splits["test"],
        validation=splits.get("validation"),
        description=f"synthetic {schema.name}-like data (seed {seed})",
        is_synthetic=True,
        fingerprint=fingerprint_of(VERSION, schema.name, num_clients, seed, scale, *options),
    )


def check_population(num_clients: int, seed: int) -> None:
    check_whole("num_clients", num_clients, 1, _MAX_CLIENTS)
    check_whole("seed", seed, 0, 2**64 - 1)


def check_whole(name: str, value: Any, least: int, most: int) -> None:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise ValueError(f"{name} must be an integer from {least} to {most:,}, found {value!r}.")


def world_rng(name: str) -> np.random.Generator:
    """Randomness for a part of the world, which no seed changes."""
    return np.random.default_rng(zlib.crc32(name.encode()))


def keyed_rng(seed: int, *names: str) -> np.random.Generator:
    return np.random.default_rng(int(fingerprint_of(seed, *names), 16))


def _sizes(layout: Layout, mean: float, count: int, rng: np.random.Generator) -> np.ndarray:
    variance = math.log1p(layout.spread**2)
    relative = np.exp(math.sqrt(variance) * rng.standard_normal(count) - variance / 2)
    return np.rint(mean * np.minimum(relative, layout.ceiling)).clip(min=1).astype(np.int64)
