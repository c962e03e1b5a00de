"""Checks of the arguments that aggregators are built from."""

import math
import numbers
from typing import Any

from .aggregator import Aggregator


def checked(aggregator: object) -> Aggregator:
    if not isinstance(aggregator, Aggregator):
        raise TypeError(f"Expected an aggregator such as `MeanFactory()`, found {aggregator!r}.")
    return aggregator


def positive(**values: Any) -> None:
    for name, value in values.items():
        if not 0 < value < math.inf:
            raise ValueError(f"`{name}` must be positive and finite, found {value}.")


def within(low: float, high: float, **values: Any) -> None:
    for name, value in values.items():
        if not (low <= value <= high and math.isfinite(value)):
            limits = f"at least {low} and finite" if high == math.inf else f"from {low} to {high}"
            raise ValueError(f"`{name}` must be {limits}, found {value}.")


def whole(low: int, high: float, **values: Any) -> None:
    for name, value in values.items():
        if not isinstance(value, numbers.Integral):
            raise ValueError(f"`{name}` must be a whole number, found {value!r}.")
    within(low, high, **values)


def only_none(**values: Any) -> None:
    """For TFF's arguments that replace the sum inside an aggregator."""
    for name, value in values.items():
        if value is not None:
            raise ValueError(
                f"`{name}` must be None. To change how values are summed, wrap the aggregator, "
                "as `simulated_secure_sum` and `stochastic_quantization` do."
            )


def sends_floats(inner: Aggregator, outer: str) -> None:
    if inner.own_format:
        raise ValueError(
            f"{outer} cannot wrap an aggregator that also quantizes, sparsifies or sums securely: "
            "a message travels in one format, and the second would undo the first. Choose one."
        )
