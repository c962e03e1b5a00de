"""A bound that follows a quantile of the clients' norms (Andrew et al., 2021)."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import tensorflow as tf

from .checks import positive, within


@dataclasses.dataclass(frozen=True)
class PrivateQuantileEstimationProcess:
    """A round uses the bound `multiplier * e + increment`, and then moves the estimate `e`.

    `e *= exp(-learning_rate * (b - target_quantile))`, where `b` is the share of clients whose
    norm is at most `e`. The name is TFF's: only in `gaussian_adaptive` is the share private.
    """

    initial_estimate: float
    target_quantile: float
    learning_rate: float
    multiplier: float = 1.0
    increment: float = 0.0

    def __post_init__(self) -> None:
        positive(initial_estimate=self.initial_estimate, multiplier=self.multiplier)
        within(0, 1, target_quantile=self.target_quantile)
        within(0, math.inf, learning_rate=self.learning_rate, increment=self.increment)

    @classmethod
    def no_noise(
        cls,
        initial_estimate: float,
        target_quantile: float,
        learning_rate: float,
        multiplier: float = 1.0,
        increment: float = 0.0,
    ) -> PrivateQuantileEstimationProcess:
        """An adaptive bound for `clipping_factory` or `zeroing_factory`."""
        return cls(initial_estimate, target_quantile, learning_rate, multiplier, increment)

    @classmethod
    def fixed(cls, bound: float) -> PrivateQuantileEstimationProcess:
        return cls(bound, 0.5, learning_rate=0.0)

    @property
    def adapts(self) -> bool:
        return self.learning_rate > 0

    def initialize(self) -> tf.Tensor:
        return tf.constant(float(self.initial_estimate))

    def report(self, estimate: Any) -> Any:
        return self.multiplier * estimate + self.increment

    def moved(self, estimate: tf.Tensor, share_below: tf.Tensor) -> tf.Tensor:
        return estimate * tf.exp(-self.learning_rate * (share_below - self.target_quantile))
