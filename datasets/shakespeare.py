"""Federated Shakespeare: a client for each speaking role (McMahan et al., 2017).

A record has `snippets`: a run of the role's lines.
"""

from __future__ import annotations

from typing import Any

from . import official, stored, synthesis, synthetic_text
from .cache_folder import PathLike
from .client_data import ClientData
from .federated_data import FederatedData
from .schema import SHAKESPEARE as SCHEMA
from .sources import Source, open_source
from .synthesis import DEFAULT_NUM_CLIENTS, Layout, Split

_LAYOUT = Layout(
    {"train": Split("speaker", 22.5), "test": Split("speaker", 3.3)}, spread=35.2 / 22.5, ceiling=20
)


def load_data(cache_dir: PathLike | None = None) -> tuple[ClientData, ClientData]:
    """The official train and test data."""
    data = load(official.OFFICIAL, cache_dir=cache_dir)
    return data.train, data.test


def get_synthetic() -> ClientData:
    """Two small clients."""
    return synthetic(2, mean_examples=4).train


def load(source: Source, **options: Any) -> FederatedData:
    """Reads `"official"`, a play or any other source of text, with `DataOptions`."""
    database = open_source(source, "shakespeare", **options)
    return stored.federated_data(database, SCHEMA, train="train", test="test")


def synthetic(
    num_clients: int = DEFAULT_NUM_CLIENTS, *, seed: int = 0, mean_examples: float | None = None
) -> FederatedData:
    """Speeches in an invented language. Each speaker has favourite topics."""
    return synthesis.generate(
        SCHEMA,
        _LAYOUT,
        synthetic_text.speeches,
        num_clients=num_clients,
        seed=seed,
        mean_examples=mean_examples,
    )
