"""The exponential and its relatives in float32, for use inside compiled loops.

Calls to the C library's would keep a loop from being vectorized. These are as accurate to within
a few units in the last place.
"""

import math
from typing import Any

import numpy as np

from .compiling import inlined

_ONE, _TWO = np.float32(1), np.float32(2)
_LIMIT = np.float32(87)  # Its exponential and the inverse of that are normal numbers.
_LOG2_E = np.float32(1 / math.log(2))
_LN2_HEAD = np.float32(355 / 512)  # So short that its multiples are exact.
_LN2_TAIL = np.float32(math.log(2) - 355 / 512)
# Adding it rounds to a whole number, whose lowest bits are then those of an exponent.
_ROUNDER = np.float32(1.5 * 2**23 + 127)
_SERIES = tuple(np.float32(1 / math.factorial(power)) for power in range(7, 0, -1))


@inlined
def _split_exp(x: Any) -> tuple[Any, Any]:
    """`(s, e)` with `exp(x) = s (1 + e)`: a power of two, and a series for what is left."""
    x = _LIMIT if x > _LIMIT else -_LIMIT if x < -_LIMIT else x
    rounded = np.float32(x * _LOG2_E + _ROUNDER)
    power = rounded - _ROUNDER
    rest = x - power * _LN2_HEAD - power * _LN2_TAIL
    series = np.float32(0)
    for index in range(len(_SERIES)):
        series = series * rest + _SERIES[index]
    return np.int32(rounded.view(np.int32) << 23).view(np.float32), series * rest


@inlined
def exp(x: Any) -> Any:
    scale, excess = _split_exp(x)
    return scale * excess + scale


@inlined
def sigmoid(x: Any) -> Any:
    return _ONE / (_ONE + exp(-x))


@inlined
def tanh(x: Any) -> Any:
    scale, excess = _split_exp(_TWO * x)
    exp_minus_one = scale * excess + (scale - _ONE)
    return exp_minus_one / (exp_minus_one + _TWO)
