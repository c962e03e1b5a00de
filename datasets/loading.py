"""One call that reads any data."""

from __future__ import annotations

from typing import Any

from . import cifar100, emnist, gldv2, shakespeare, stackoverflow, tabular
from .federated_data import FederatedData
from .options import DataOptions
from .sources import Source, open_source

MODULES = {
    "emnist": emnist,
    "shakespeare": shakespeare,
    "stackoverflow": stackoverflow,
    "cifar100": cifar100,
    "landmark": gldv2,
    "tabular": tabular,
}


def load(source: Source, kind: str | None = None, **options: Any) -> FederatedData:
    """Reads a file, a folder, arrays by name or `"official"` as data of `kind`.

    Without a `kind`, the data says which it is. `options` are those of `DataOptions` and, with a
    `kind`, those of its module's `load`.
    """
    if kind not in MODULES:
        source = open_source(source, kind, **options)
        kind = source.kind()
    return MODULES[kind].load(source, **options)


def select(options: DataOptions, kind: str | None, **details: Any) -> FederatedData:
    """The data that `options.data` names, which may be synthetic. `details` are its module's."""
    given = options.given()
    if options.data != "synthetic" or kind is None:
        return load(options.data, kind, cache_dir=options.cache_dir, **given, **details)
    seed = given.pop("data_seed", 0)
    for name in sorted(given.keys() - {"num_clients"}):
        raise ValueError(f"{name} has no effect on synthetic data. Give data, or leave it out.")
    return MODULES[kind].synthetic(**given, seed=seed, **details)
