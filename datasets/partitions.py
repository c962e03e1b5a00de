"""Deals examples to clients. Each example goes to exactly one, and none stays empty."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

_DEFAULT_ALPHA = {"dirichlet": 0.5, "quantity": 0.5, "pachinko": 0.1}
_FINE_ALPHA = 10.0
BY_LABEL = ("dirichlet", "shards", "pachinko")
_SCHEMES = ("iid", "quantity", *BY_LABEL)


def partition(
    labels: np.ndarray,
    num_clients: int,
    scheme: str = "iid",
    *,
    alpha: float | None = None,
    shards_per_client: int | None = None,
    coarse_labels: np.ndarray | None = None,
    seed: int = 0,
) -> np.ndarray:
    """The client of each example, from 0. Sizes are as equal as can be, but for `quantity`.

    - `iid`: at random.
    - `dirichlet`: a client draws its classes from shares ~ Dirichlet(alpha, ..., alpha), among the
      examples that are left (Hsu et al., 2019).
    - `shards`: sorted by label, cut into shards, and those dealt at random (McMahan et al., 2017).
    - `quantity`: at random, with sizes in proportion to Dirichlet(alpha, ..., alpha).
    - `pachinko`: as `dirichlet` over the coarse classes, then with Dirichlet(10) over the fine
      classes of each (Reddi et al., 2021).
    """
    check_scheme(scheme, alpha, shards_per_client)
    labels, rng = np.asarray(labels), np.random.default_rng(seed)
    pieces = num_clients * ((shards_per_client or 2) if scheme == "shards" else 1)
    if not 1 <= pieces <= len(labels):
        raise ValueError(
            f"Cannot deal {len(labels):,} training examples into {pieces:,} "
            f"{'shards' if scheme == 'shards' else 'clients'}. Lower num_clients."
        )
    alpha = alpha or _DEFAULT_ALPHA.get(scheme, 1.0)
    sizes = np.diff(np.arange(pieces + 1) * len(labels) // pieces)
    order, clients = rng.permutation(len(labels)), np.arange(pieces)
    if scheme in BY_LABEL:
        order = order[np.argsort(labels[order], kind="stable")]
    if scheme == "quantity":
        shares = _softmax(_log_gammas(rng, alpha, num_clients))
        sizes = 1 + rng.multinomial(len(labels) - num_clients, shares)
    elif scheme == "shards":
        clients = rng.permutation(clients) % num_clients
    elif scheme != "iid":
        _, first, stock = np.unique(labels, return_index=True, return_counts=True)
        parents = np.arange(len(stock))
        if scheme == "pachinko":
            if coarse_labels is None:
                raise ValueError("The partition pachinko needs a `coarse_label` for each example.")
            parents = np.unique(np.asarray(coarse_labels)[first], return_inverse=True)[1]
        # A class's examples lie in one run of `order`, and clients take them from its end.
        starts, owners = np.cumsum(stock) - stock, np.empty(len(labels), np.int32)
        for client, size in zip(rng.permutation(num_clients), sizes, strict=True):
            taken = _draw(rng, _class_shares(rng, alpha, parents), stock, size)
            stock -= taken
            runs = np.repeat(starts + stock - (np.cumsum(taken) - taken), taken)
            owners[order[runs + np.arange(size)]] = client
        return owners
    owners = np.empty(len(labels), np.int32)
    owners[order] = np.repeat(clients.astype(np.int32), sizes)
    return owners


def check_scheme(scheme: str, alpha: float | None, shards_per_client: int | None) -> None:
    if scheme not in _SCHEMES:
        raise ValueError(f"Unknown partition {scheme!r}. The choices are: {', '.join(_SCHEMES)}.")
    if alpha is not None and (scheme not in _DEFAULT_ALPHA or not 0 < alpha < np.inf):
        raise ValueError(
            f"partition_alpha must be above 0, and the partition {' or '.join(_DEFAULT_ALPHA)}."
        )
    if shards_per_client is not None and scheme != "shards":
        raise ValueError("shards_per_client has no effect without the partition shards.")


def _class_shares(
    rng: np.random.Generator, alpha: float, parents: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """One client's taste: from the classes that are left to the share it wants of each."""
    coarse = _log_gammas(rng, alpha, parents.max() + 1)
    fine = rng.gamma(_FINE_ALPHA, size=len(parents))

    def shares(left: np.ndarray) -> np.ndarray:
        among_siblings = fine[left] / np.bincount(parents[left], fine[left])[parents[left]]
        return _softmax(coarse[parents[left]] + np.log(among_siblings))

    return shares


def _draw(
    rng: np.random.Generator,
    shares: Callable[[np.ndarray], np.ndarray],
    stock: np.ndarray,
    size: int,
) -> np.ndarray:
    """How many of each class a client takes. What a class cannot supply is drawn again."""
    taken = np.zeros_like(stock)
    while missing := size - taken.sum():
        left = np.flatnonzero(taken < stock)
        taken[left] = np.minimum(taken[left] + rng.multinomial(missing, shares(left)), stock[left])
    return taken


def _log_gammas(rng: np.random.Generator, alpha: float, size: int) -> np.ndarray:
    """Logarithms, as the draws themselves round to 0 for a tiny alpha: G(a) = G(a + 1) U^(1/a)."""
    return np.log(rng.gamma(alpha + 1, size=size)) - rng.exponential(size=size) / max(alpha, 1e-12)


def _softmax(logs: np.ndarray) -> np.ndarray:
    weights = np.exp(logs - logs.max())
    return weights / weights.sum()
