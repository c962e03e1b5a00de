"""The noise of tree aggregation (Kairouz et al., 2021).

Rounds are the leaves of a binary tree, and each node has noise of its own. The sum of the first
`t` rounds gets the noise of the few nodes that cover them: one for each set bit of `t`.
"""

from collections.abc import Callable

import numpy as np


def tree_noise(
    nodes: np.ndarray, fresh: Callable[[], np.ndarray], leaf: int, efficient: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that cover `leaf` rounds, and how far their sum is from that of `nodes`.

    Args:
        nodes: The noise of those that cover `leaf - 1` rounds, the highest first.
        fresh: Gives another vector of standard normal noise.
        leaf: The round within this tree, from 1.
        efficient: Averages each node with the sum of its children (Honaker, 2015), which lowers
            its variance at height `h` from 1 to `1 / (2 - 2^-h)`.
    """
    height = (leaf & -leaf).bit_length() - 1
    node = fresh()
    for level in range(1, height + 1) if efficient else ():
        variance = 1 / (2 - 2.0**-level)
        node = variance * fresh() + (1 - variance) * (nodes[-level] + node)
    if leaf == 1:
        return node[None], node
    kept = len(nodes) - height
    return np.concatenate([nodes[:kept], node[None]]), node - nodes[kept:].sum(0)
