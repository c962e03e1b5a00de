"""Convolution with fewer multiplications (Lavin and Gray, "Fast Algorithms for Convolutional
Neural Networks", 2016).

Along one axis, `m` outputs of a filter `g` of size `r` on `n = m + r - 1` inputs `d` are
`A [(G g) * (B d)]`: `n` multiplications instead of `m r`. On images that happens along both axes,
and each of the `n²` multiplications becomes a product over channels.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .. import loops
from . import winograd_loops

# With infinity, the points that round best in float32. More of them would round too much.
_POINTS = (0, 1, -1, 0.5, -2)
# What it costs to transform one number, in multiply-adds of a large product.
_PER_INPUT, _PER_OUTPUT, _PER_WEIGHT = 20, 40, 30
_USUAL_BATCH = 20  # The real one is not known while tracing.


def best_tile(kernel_shape: Sequence[int], output_size: Sequence[int]) -> int | None:
    """The `m` that should be fastest; None if a direct convolution is."""
    size, other_size, channels, filters = kernel_shape
    height, width = output_size
    costs: dict[int | None, float] = {None: height * width * size**2 * channels * filters}
    per_tile = channels * (filters + _PER_INPUT + max(height, width)) + filters * _PER_OUTPUT
    for tile in range(2, len(_POINTS) + 3 - size) if size == other_size > 1 else ():
        tiles = -(-height // tile) * -(-width // tile)
        per_point = tiles * per_tile + channels * filters * _PER_WEIGHT / _USUAL_BATCH
        costs[tile] = (tile + size - 1) ** 2 * per_point
    return min(costs, key=costs.__getitem__)


def convolve(
    pixels: Any, kernel: Any, tile: int, output_size: Sequence[int], exact_zeros: bool = False
) -> tf.Tensor:
    """A convolution of stride 1 on pixel-major images, padded as Keras does to `output_size`.

    With `exact_zeros`, windows that hold only zeros are cleared of rounding noise. A bias starts
    at zero, so on a blank background the noise would open half of a ReLU's gates.
    """
    (*input_size, _, channels), (size, *_, filters) = pixels.shape, kernel.shape
    n = tile + size - 1
    corners = np.array(list(itertools.product(*(range(0, each, tile) for each in output_size))))
    padding = np.subtract(output_size, input_size) + size - 1
    b, g, a = np.linalg.inv(_powers(n, n)).T, _powers(n, size), _powers(n, tile)
    plan = [*(tf.constant(each, tf.float32) for each in (b, g, a)), corners, corners - padding // 2]

    @tf.custom_gradient
    def differentiable(pixels: Any, kernel: Any) -> Any:
        batch = tf.shape(pixels)[2]
        inputs, shape = [*plan, pixels, kernel], [*output_size, batch, filters]
        (outputs,) = loops.run(winograd_loops.forward, [*inputs, [int(exact_zeros)]], shape)

        def gradient(upstream: Any) -> list[tf.Tensor]:
            shapes = [*input_size, batch, channels], kernel.shape
            upstream = tf.reshape(upstream, shape)
            return loops.run(winograd_loops.backward, [*inputs, upstream], *shapes)

        return outputs, gradient

    return differentiable(pixels, kernel)


def _powers(num_points: int, count: int) -> np.ndarray:
    """Evaluates a polynomial of `count` coefficients at the points, the last being infinity."""
    finite = np.vander(np.array(_POINTS[: num_points - 1], float), count, increasing=True)
    return np.vstack([finite, np.eye(count)[-1]])
