"""How many clients and examples there are, and how unlike the clients are."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from .federated_data import FederatedData

_MAX_CLIENTS_READ, _MAX_EXAMPLES_READ = 1000, 200_000


@dataclasses.dataclass(frozen=True)
class Summary:
    """What `describe` finds.

    Attributes:
        sizes: For each split, the size of each client.
        label_counts: `[client, class]` for a fixed sample of training clients, or None.
    """

    description: str
    fingerprint: str
    num_clients: int
    sizes: dict[str, np.ndarray]
    label_counts: np.ndarray | None

    def facts(self) -> dict[str, Any]:
        """Plain values. `num_clients` counts distinct ids, and both totals cover all splits."""
        return {
            "description": self.description,
            "fingerprint": self.fingerprint,
            "num_clients": self.num_clients,
            "num_examples": sum(int(sizes.sum()) for sizes in self.sizes.values()),
            "splits": {name: _spread(sizes) for name, sizes in self.sizes.items()},
            "labels": None if self.label_counts is None else _skew(self.label_counts),
        }


def describe(data: FederatedData) -> Summary:
    """Sizes come from the index. Labels come from at most 1,000 clients, or 200,000 examples."""
    named = {"train": data.train, "validation": data.validation, "test": data.test}
    splits: dict[str, Any] = {name: split for name, split in named.items() if split is not None}
    return Summary(
        data.description,
        data.fingerprint,
        len({name for split in splits.values() for name in split.client_ids}),
        {
            name: np.array([split.records_of(client).count for client in split.client_ids])
            for name, split in splits.items()
        },
        _label_counts(data.train),
    )


def _label_counts(train: Any) -> np.ndarray | None:
    spec = train.element_type_structure
    field = next((n for n in ("label", "class", "y") if n in spec and spec[n].dtype.is_integer), "")
    if not field:
        return None
    parts = train.sample_records(_MAX_EXAMPLES_READ, seed=0)[:_MAX_CLIENTS_READ]
    labels = [part.read()[field].ravel() for part in parts if part.count]
    width = max(map(np.max, labels)) + 1
    return np.array([np.bincount(each, minlength=width) for each in labels])


def _spread(sizes: np.ndarray) -> dict[str, Any]:
    low, median, high = np.percentile(sizes, [10, 50, 90]).tolist()
    return {
        "num_clients": len(sizes),
        "num_examples": int(sizes.sum()),
        "min": int(sizes.min()),
        "p10": low,
        "median": median,
        "p90": high,
        "max": int(sizes.max()),
        "mean": float(sizes.mean()),
        "sd": float(sizes.std()),
    }


def _skew(counts: np.ndarray) -> dict[str, Any]:
    """`skew` is the mean total variation distance of a client's labels from the pooled ones."""
    shares, pooled = counts / counts.sum(1, keepdims=True), counts.sum(0) / counts.sum()
    return {
        "clients_read": len(counts),
        "num_classes": int((pooled > 0).sum()),
        "classes_per_client": float((counts > 0).sum(1).mean()),
        "skew": float(np.abs(shares - pooled).sum(1).mean() / 2),
    }
