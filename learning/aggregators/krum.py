"""Krum and multi-Krum (Blanchard et al., 2017)."""

import math

import numpy as np

from .aggregator import Aggregator
from .checks import whole
from .stacked import Updates, stacking


def krum(num_faulty: int | None = None) -> Aggregator:
    """The one update with the lowest score; see `multi_krum`."""
    return multi_krum(num_faulty, 1)


def multi_krum(num_faulty: int | None = None, num_selected: int | None = None) -> Aggregator:
    """The mean of the updates with the lowest scores.

    Among `n`, a score is the sum of squared distances to the `n - f - 2` nearest others.

    Args:
        num_faulty: `f`. A cohort withstands at most `(n - 3) // 2`, which is both the default and
            what a larger number is lowered to.
        num_selected: How many are averaged: by default, and at most, `n - f`.
    """
    whole(0, math.inf, num_faulty=0 if num_faulty is None else num_faulty)
    whole(1, math.inf, num_selected=1 if num_selected is None else num_selected)

    def rule(updates: Updates) -> np.ndarray:
        count, products = len(updates), updates.inner_products()
        faulty = max(0, min(count if num_faulty is None else num_faulty, (count - 3) // 2))
        selected = min(num_selected or count, count - faulty)
        squares = products.diagonal()
        distances = np.sort(np.add.outer(squares, squares) - 2 * products)
        scores = distances[:, 1 : max(2, count - faulty - 1)].sum(1)
        # The nearest pair always ties in a small cohort. Their places must not decide.
        best = np.lexsort([squares, distances.sum(1), scores])[:selected]
        return updates.combine(np.bincount(best, minlength=count) / selected)

    return stacking(rule)
