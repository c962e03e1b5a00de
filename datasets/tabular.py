"""Rows of numbers, each with a class or a number to predict.

A record has the features `x` and the label `y`: an int64 class or a float32 number.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from . import stored, synthesis
from .client_data import RecordClientData
from .client_dataset import Columns
from .federated_data import FederatedData, fingerprint_of
from .on_demand import on_demand
from .schema import Field, Schema
from .sources import Source, open_source

_NUM_FEATURES, _NUM_CLASSES = 60, 10
_SYNTHETIC = Schema("FedProx", {"x": Field("float32", (_NUM_FEATURES,)), "y": Field("int64")})


def load(source: Source, **options: Any) -> FederatedData:
    """Reads a table, arrays or LEAF's feature vectors, with `DataOptions`."""
    database = open_source(source, "tabular", **options)
    if database.kind() != "tabular":
        raise ValueError(f"{database.origin} is not tabular data but {database.kind()} data.")
    fields = {name: Field(*field) for name, field in database.manifest["fields"].items()}
    return stored.federated_data(database, Schema("tabular", fields))


def synthetic(
    num_clients: int = 30, *, seed: int = 0, alpha: float = 1.0, beta: float = 1.0
) -> FederatedData:
    """Synthetic(alpha, beta) of Li et al., "Federated Optimization in Heterogeneous Networks".

    A client has `lognormal(4, 2) + 50` examples, of which the last tenth is for testing. With
    `u ~ N(0, alpha)` and `B ~ N(0, beta)`, the entries of its `W` and `b` are `N(u, 1)` and those
    of its `v` are `N(B, 1)`. Then `x ~ N(v, diag(j^-1.2))` and `y = argmax(Wx + b)`. As in the
    authors' code, alpha and beta are standard deviations.
    """
    synthesis.check_population(num_clients, seed)
    if not (0 <= alpha < math.inf and 0 <= beta < math.inf):
        raise ValueError(f"alpha and beta must be 0 or more, found {alpha} and {beta}.")
    num_clients, seed, alpha, beta = int(num_clients), int(seed), float(alpha), float(beta)
    totals = synthesis.keyed_rng(seed, "sizes").lognormal(4, 2, num_clients).astype(int) + 50
    ids = [f"f_{k:05}" for k in range(num_clients)]

    def clients(name: str, sizes: np.ndarray) -> RecordClientData:
        def count_of(client_id: str) -> int:
            return int(sizes[int(client_id[2:])])

        def read(client_id: str) -> Columns:
            style = synthesis.keyed_rng(seed, client_id)
            model = style.normal(style.normal(0, alpha), 1, (_NUM_FEATURES + 1, _NUM_CLASSES))
            centre = style.normal(style.normal(0, beta), 1, _NUM_FEATURES)
            spread = np.arange(1, _NUM_FEATURES + 1) ** -0.6
            shape = (count_of(client_id), _NUM_FEATURES)
            x = synthesis.keyed_rng(seed, client_id, name).normal(centre, spread, shape)
            return _SYNTHETIC.columns({"x": x, "y": np.argmax(x @ model[:-1] + model[-1], axis=1)})

        return on_demand(ids, _SYNTHETIC.element_spec, count_of, read)

    return FederatedData(
        train=clients("train", totals * 9 // 10),
        test=clients("test", totals - totals * 9 // 10),
        label_names=[str(label) for label in range(_NUM_CLASSES)],
        description=f"FedProx's Synthetic({alpha:g}, {beta:g}) (seed {seed})",
        is_synthetic=True,
        fingerprint=fingerprint_of(synthesis.VERSION, "FedProx", num_clients, seed, alpha, beta),
    )
