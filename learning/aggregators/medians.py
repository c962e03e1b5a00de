"""Medians and the trimmed mean."""

from collections.abc import Callable

import numpy as np

from .aggregator import Aggregator
from .checks import positive, within
from .stacked import Updates, stacking

_MOST_ITERATIONS = 1000


def coordinate_median() -> Aggregator:
    """The median of each coordinate (Yin et al., 2018)."""
    return _mean_of_middle(lambda count: count)


def trimmed_mean(fraction: float = 0.2) -> Aggregator:
    """The mean of each coordinate without its extremes (Yin et al., 2018).

    Of `n` values, `floor(fraction * n)` are left out at each end, but never the median.
    """
    within(0, 0.5, fraction=fraction)
    return _mean_of_middle(lambda count: int(fraction * count + 1e-9))  # 0.29 * 100 is below 29.


def _mean_of_middle(trimmed: Callable[[int], int]) -> Aggregator:
    def rule(updates: Updates) -> np.ndarray:
        count = len(updates)
        first = min(trimmed(count), (count - 1) // 2)
        shares = np.full(count - 2 * first, 1 / (count - 2 * first), np.float32)

        def middle(block: np.ndarray) -> np.ndarray:
            columns = block.T.copy()
            columns.sort()
            return columns[:, first : count - first] @ shares

        return updates.by_column(middle)

    return stacking(rule)


def geometric_median(*, weighted: bool = False, smoothing: float = 1e-6) -> Aggregator:
    """The point `z` that minimizes `sum(weight * |update - z|)` (Pillutla et al., 2022).

    From 0, smoothed Weiszfeld steps move `z` to the mean of the updates weighted by
    `weight / max(smoothing, |update - z|)`, until it settles. `z` is always a combination of the
    updates, so the steps need only their inner products.
    """
    positive(smoothing=smoothing)

    def rule(updates: Updates) -> np.ndarray:
        products, shares = updates.inner_products(), np.zeros(len(updates))
        for _ in range(_MOST_ITERATIONS):
            with_z = products @ shares
            squares = products.diagonal() - 2 * with_z + shares @ with_z
            pulls = updates.weights / np.sqrt(np.maximum(squares, smoothing**2))
            before, shares = shares, pulls / pulls.sum()
            if np.all(np.abs(shares - before) <= 1e-8 * shares):
                break
        return updates.combine(shares)

    return stacking(rule, weighted=weighted)
