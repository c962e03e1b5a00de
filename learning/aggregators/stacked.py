"""Aggregators that need every update at once, written in NumPy on blocks of columns."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from .. import vectors
from .aggregator import Aggregator, Contribution, Decoded, Encoded, Received

_ENTRIES_A_BLOCK = 2**17  # Stays in a core's cache.


class Updates:
    """The updates of the clients that had data, as the rows of a matrix that is never copied."""

    def __init__(self, stacks: list[np.ndarray], weights: np.ndarray) -> None:
        self._stacks = [stack.reshape(len(weights), math.prod(stack.shape[1:])) for stack in stacks]
        self._rows = slice(None) if weights.all() else np.flatnonzero(weights)
        self.weights = weights[self._rows].astype(np.float64)

    def __len__(self) -> int:
        return len(self.weights)

    def by_column(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Joins the results of a function from `[clients, columns]` to `[columns]`."""
        return np.concatenate([function(block) for block in self._blocks()])

    def combine(self, shares: np.ndarray) -> np.ndarray:
        """`sum(share * update)`."""
        return self.by_column(shares.astype(np.float32).__matmul__)

    def inner_products(self) -> np.ndarray:
        """Of all pairs; in float64, so that huge updates do not overflow nor near ones cancel."""
        products = np.zeros([len(self), len(self)])
        for block in self._blocks():
            block = block.astype(np.float64)
            products += block @ block.T
        return products

    def _blocks(self) -> Iterator[np.ndarray]:
        width = max(256, _ENTRIES_A_BLOCK // len(self))
        for stack in self._stacks:
            for start in range(0, stack.shape[1], width):
                yield stack[self._rows, start : start + width]


def stacking(rule: Callable[[Updates], np.ndarray], *, weighted: bool = False) -> Aggregator:
    """The aggregator whose result is `rule(updates)`, one flat vector. There is at least one row.

    The rule runs on the host, where NumPy sorts many times faster than TensorFlow.
    """

    def encode(state: Any, contribution: Contribution) -> Encoded:
        weight = contribution.weight * contribution.has_data
        return Encoded(contribution.value, weight if weighted else tf.sign(weight))

    def on_host(weights: tf.Tensor, *stacks: Any) -> np.ndarray:
        updates = Updates([np.asarray(stack) for stack in stacks], np.asarray(weights))
        if not updates:
            return np.zeros(sum(math.prod(stack.shape[1:]) for stack in stacks), np.float32)
        return np.asarray(rule(updates), np.float32)

    def decode(state: Any, received: Received) -> Decoded:
        flat: Any = tf.py_function(on_host, [received.extras, *received.value], tf.float32)
        flat = tf.ensure_shape(flat, [vectors.size(received.specs)])
        return Decoded(vectors.unflatten(flat, received.specs))

    return Aggregator(encode, decode, weighted=weighted, stacks=True)
