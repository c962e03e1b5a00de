"""Federated CIFAR-100: photographs dealt to clients with skewed labels (Reddi et al., 2021).

A record has a `coarse_label` (0-19), a 32x32 RGB `image` and a `label` (0-99).
"""

from __future__ import annotations

import dataclasses
from typing import Any

from . import official, stored, synthesis, synthetic_images
from .cache_folder import PathLike
from .client_data import ClientData
from .federated_data import FederatedData
from .schema import CIFAR100 as SCHEMA
from .sources import Source, open_source
from .synthesis import DEFAULT_NUM_CLIENTS, Layout, Split

_LAYOUT = Layout(
    {"train": Split("client", 100), "test": Split("test", 100, share_of_clients=0.2)},
    spread=0,
    ceiling=1,
)


def load_data(cache_dir: PathLike | None = None) -> tuple[ClientData, ClientData]:
    """The official train and test data. Clients with the same id in both are unrelated."""
    data = load(official.OFFICIAL, cache_dir=cache_dir)
    return data.train, data.test


def get_synthetic() -> ClientData:
    """Two clients of five images."""
    return synthetic(2, mean_examples=5).train


def load(source: Source, **options: Any) -> FederatedData:
    """Reads `"official"` or any source of 32x32 colour images, with `DataOptions`."""
    database = open_source(source, "cifar100", **options)
    data = stored.federated_data(database, SCHEMA, train="train", test="test")
    return dataclasses.replace(data, shares_clients=database.manifest.get("shares_clients", False))


def synthetic(
    num_clients: int = DEFAULT_NUM_CLIENTS, *, seed: int = 0, mean_examples: float | None = None
) -> FederatedData:
    """Coloured textures. The test split has a fifth as many clients, none of them in train."""
    return synthesis.generate(
        SCHEMA,
        _LAYOUT,
        synthetic_images.photographs,
        num_clients=num_clients,
        seed=seed,
        mean_examples=mean_examples,
    )
