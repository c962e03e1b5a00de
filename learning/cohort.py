"""Who the clients of a round are."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..engine import derive_seed


def as_clients(client_data: Iterable[Any]) -> list[Any]:
    if isinstance(client_data, tf.data.Dataset | Mapping | str):
        raise TypeError(f"Expected a list with one dataset for each client, found {client_data!r}.")
    return list(client_data)


def id_of(data: Any) -> str | None:
    datasets = data.values() if isinstance(data, Mapping) else [data]
    ids = [getattr(dataset, "client_id", None) for dataset in datasets]
    return next((client_id for client_id in ids if client_id is not None), None)


def names_of(clients: Sequence[Any]) -> list[str]:
    """Each client's id or, for a plain dataset, its place in the cohort."""
    ids = enumerate(map(id_of, clients))
    return [f"#{place}" if client_id is None else client_id for place, client_id in ids]


def client_seeds(seed: int, round_num: int, names: Sequence[str]) -> list[np.ndarray]:
    """A client that is drawn twice in a round gets two different seeds."""
    times_seen: collections.Counter[str] = collections.Counter()
    seeds = []
    for name in names:
        seeds.append(derive_seed(seed, round_num, name, times_seen[name]))
        times_seen[name] += 1
    return seeds
