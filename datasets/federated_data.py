"""`FederatedData`: everything a task needs from a source of data."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Sequence

import numpy as np

from .client_data import ClientData


@dataclasses.dataclass(frozen=True, kw_only=True)
class FederatedData:
    """The splits of one dataset, and what is known about them.

    Attributes:
        words: The word vocabulary, most frequent first, if the data has one.
        tags: The tag vocabulary, likewise.
        label_names: The name of each class, if the labels are classes that have names.
        feature_names: The name of each number in the `x` of tabular data.
        shares_clients: Whether an id means the same client in every split.
        description: What the data is and where it came from, for the screen.
        fingerprint: A hash that depends on the data, and not on where or how it is packed.
    """

    train: ClientData
    test: ClientData
    validation: ClientData | None = None
    words: Sequence[str] = dataclasses.field(default=(), repr=False)
    tags: Sequence[str] = dataclasses.field(default=(), repr=False)
    label_names: Sequence[str] = dataclasses.field(default=(), repr=False)
    feature_names: Sequence[str] = dataclasses.field(default=(), repr=False)
    shares_clients: bool = True
    description: str
    is_synthetic: bool
    fingerprint: str


def fingerprint_of(*parts: object) -> str:
    """A hash of arrays, and of numbers, text and lists of them."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray) and part.dtype != object:
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(np.ascontiguousarray(part).data)
        else:
            digest.update(ascii([part.tolist() if isinstance(part, np.ndarray) else part]).encode())
    return digest.hexdigest()[:32]
