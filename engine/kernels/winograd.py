"""Convolution with fewer multiplications (Lavin and Gray, "Fast Algorithms for Convolutional
Neural Networks", 2016), as plain matrix products.

Along one axis, `m` outputs of a filter `g` of size `r` on `n = m + r - 1` inputs `d` are
`A [(G g) * (B d)]`: `n` multiplications instead of `m r`. On images that happens along both axes,
and each of the `n²` multiplications becomes a product over channels.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .products import few_rows_times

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


def convolve(pixels: Any, kernel: Any, tile: int, output_size: Sequence[int]) -> tf.Tensor:
    """A convolution of stride 1 on pixel-major images, padded as Keras does to `output_size`."""
    (height, width, _, channels), (size, *_, filters) = pixels.shape, kernel.shape
    n, (down, across) = tile + size - 1, (-(-length // tile) for length in output_size)
    a, g = _powers(n, tile).T, _powers(n, size)

    x = _times(_tiling(height, output_size[0], tile, size), tf.reshape(pixels, [height, -1]))
    x = _times(_tiling(width, output_size[1], tile, size), tf.reshape(x, [n * down, width, -1]))
    x = tf.transpose(tf.reshape(x, [n, down, n, -1]), [0, 2, 1, 3])
    w = _times(np.kron(g, g), tf.reshape(kernel, [size * size, -1]))
    multiply = few_rows_times if down * across * _USUAL_BATCH < channels else tf.matmul
    y = multiply(tf.reshape(x, [n * n, -1, channels]), tf.reshape(w, [n * n, channels, filters]))
    y = _times(a, tf.reshape(_times(a, tf.reshape(y, [n, -1])), [tile, n, -1]))
    y = tf.transpose(tf.reshape(y, [tile, tile, down, across, -1]), [2, 0, 3, 1, 4])
    y = tf.reshape(y, [down * tile, across * tile, -1, filters])
    return y if y.shape[:2] == output_size else y[: output_size[0], : output_size[1]]


def with_exact_zeros(outputs: Any, pixels: Any, size: int, padding: str) -> tf.Tensor:
    """Clears the rounding noise from windows that hold only zeros.

    A bias starts at zero, so on a blank background the noise would open half of a ReLU's gates.
    """
    peaks = tf.reduce_max(tf.abs(tf.stop_gradient(pixels)), axis=-1)
    peaks = tf.nn.max_pool2d(peaks[None], size, 1, padding)[0]
    return _masked_forward(outputs, tf.sign(peaks)[..., None])


@tf.custom_gradient
def _masked_forward(values: Any, mask: Any) -> Any:
    return values * mask, lambda upstream: (upstream, None)


def _times(constant: np.ndarray, tensor: tf.Tensor) -> tf.Tensor:
    return tf.matmul(tf.constant(constant, tf.float32), tensor)


def _powers(num_points: int, count: int) -> np.ndarray:
    """Evaluates a polynomial of `count` coefficients at the points, the last being infinity."""
    finite = np.vander(np.array(_POINTS[: num_points - 1], float), count, increasing=True)
    return np.vstack([finite, np.eye(count)[-1]])


def _tiling(length: int, outputs: int, tile: int, size: int) -> np.ndarray:
    """`B` for each tile along an axis, padding included: `[n * tiles, length]`."""
    n, tiles, before = tile + size - 1, -(-outputs // tile), (outputs + size - 1 - length) // 2
    b = np.linalg.inv(_powers(n, n)).T
    windows = [np.eye(n, length, tile * each - before) for each in range(tiles)]
    return np.stack([b @ window for window in windows], axis=1).reshape(-1, length)
