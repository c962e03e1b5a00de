"""Winograd's convolution on a few tiles and channels at a time, so that its points stay in cache.

`b`, `g` and `a` take a window of the pixels, of the kernel and of the outputs to `n` by `n` points.
`tiles` and `windows` are the top left corners in the outputs and in the pixels.
"""

from typing import Any

import numpy as np

from ..loops import helper, multiply

_RUN = 512  # Numbers of each pixel that are transformed at a time.
# A kernel of up to this many weights a pixel is transformed once, and kept.
_FEW_WEIGHTS = 64 * 64
# The channels, and the rows of points, that are worked on at a time.
_WITH_FEW_WEIGHTS, _WITH_MANY_WEIGHTS = (_FEW_WEIGHTS, 20), (32, 256)
# Not plain integers, for each of which Numba would compile `_move` again.
_TO_POINTS, _FROM_POINTS, _ADD_FROM_POINTS = np.arange(3)
_FIRST = np.int64(0)


@helper
def forward(
    b: Any,
    g: Any,
    a: Any,
    tiles: Any,
    windows: Any,
    pixels: Any,
    kernel: Any,
    exact_zeros: Any,
    outputs: Any,
) -> None:
    count, x, y, w, half = _workspace(len(b), len(tiles), pixels, kernel)
    batch, channels, block = pixels.shape[2], kernel.shape[2], w.shape[2]
    for first in range(0, len(tiles), count):
        some = slice(first, first + count)
        rows = _move(_TO_POINTS, b, windows[some], pixels, _FIRST, batch, x, half)
        for start in range(0, channels, block):
            size = min(block, channels - start)
            if first == 0 or block < channels:
                _move(_TO_POINTS, g, tiles[:1], kernel, start, size, w, half)
            for i in range(len(b)):
                for j in range(len(b)):
                    part = x[i, j, :rows, start : start + size]
                    multiply(y[i, j, :rows], part, w[i, j], start > 0)
        _move(_FROM_POINTS, a, tiles[some], outputs, _FIRST, batch, y, half)
    if exact_zeros[0]:
        _clear_blanks(pixels, len(kernel), -windows[0, 0], -windows[0, 1], outputs)


@helper
def backward(
    b: Any,
    g: Any,
    a: Any,
    tiles: Any,
    windows: Any,
    pixels: Any,
    kernel: Any,
    upstream: Any,
    d_pixels: Any,
    d_kernel: Any,
) -> None:
    count, x, dy, dw, half = _workspace(len(b), len(tiles), pixels, kernel)
    (n, _, block, filters), batch, channels = dw.shape, pixels.shape[2], kernel.shape[2]
    flipped, w = _empty(len(kernel), filters, block), _empty(n, filters, block)
    whole = block == channels
    d_pixels.ravel()[:] = 0
    for first in range(0, len(tiles), count):
        some = slice(first, first + count)
        rows = _move(_TO_POINTS, b, windows[some], pixels, _FIRST, batch, x, half)
        _move(_TO_POINTS, a, tiles[some], upstream, _FIRST, batch, dy, half)
        for start in range(0, channels, block):
            size = min(block, channels - start)
            if first == 0 or not whole:
                _flip(kernel, start, size, flipped)
                _move(_TO_POINTS, g, tiles[:1], flipped, _FIRST, filters, w, half)
            for i in range(n):
                for j in range(n):
                    part = x[i, j, :rows, start : start + size]
                    multiply(dw[i, j, :size], part.T, dy[i, j], whole and first > 0)
                    multiply(part, dy[i, j], w[i, j], False)
            if first + count >= len(tiles) or not whole:
                way = _FROM_POINTS if whole or first == 0 else _ADD_FROM_POINTS
                _move(way, g, tiles[:1], d_kernel, start, size, dw, half)
        _move(_ADD_FROM_POINTS, b, windows[some], d_pixels, _FIRST, batch, x, half)


@helper
def _workspace(n: int, tiles: int, pixels: Any, kernel: Any) -> Any:
    """The tiles at a time; and room for their points, the kernel's, and half a transform."""
    batch, (_, _, channels, filters) = pixels.shape[2], kernel.shape
    block, rows = _WITH_FEW_WEIGHTS if channels * filters <= _FEW_WEIGHTS else _WITH_MANY_WEIGHTS
    count = min(tiles, max(1, rows // max(1, batch)))
    x, y = _empty(n, count * batch, channels), _empty(n, count * batch, filters)
    return (
        count,
        x,
        y,
        _empty(n, min(block, channels), filters),
        np.empty((n, n, _RUN + 16), np.float32),
    )


@helper
def _empty(n: int, rows: int, columns: int) -> Any:
    return np.empty((n, n, rows, columns), np.float32)


@helper
def _move(
    way: Any, matrix: Any, corners: Any, image: Any, start: Any, rows: int, points: Any, half: Any
) -> int:
    """`points = matrix @ window @ matrix.T` at each corner; or back, by the transposed matrix.

    It reads `rows` rows of each pixel, from `start`, and returns the rows of points that makes.
    """
    height, width, _, columns = image.shape
    size, length = matrix.shape[1], rows * columns
    pixel_runs, point_runs = _runs(image), _runs(points)
    for tile in range(len(corners)):
        y, x = corners[tile, 0], corners[tile, 1]
        down, across = matrix[:, max(0, -y) : height - y], matrix[:, max(0, -x) : width - x]
        source = pixel_runs[max(0, y) : y + size, max(0, x) : x + size, start * columns :]
        target = point_runs[:, :, tile * length :]
        if way != _TO_POINTS:
            source, target, down, across = target, source, down.T, across.T
        for at in range(0, length, _RUN):
            run = min(_RUN, length - at)
            for j in range(source.shape[1]):
                multiply(half[: len(down), j, :run], down, source[:, j, at:], False)
            for i in range(len(down)):
                multiply(target[i, :, at : at + run], across, half[i], way == _ADD_FROM_POINTS)
    return len(corners) * rows


@helper
def _runs(array: Any) -> Any:
    height, width, rows, columns = array.shape
    return array.reshape(height, width, rows * columns)


@helper
def _flip(kernel: Any, start: int, size: int, flipped: Any) -> None:
    for y, x, row in np.ndindex(len(kernel), len(kernel), size):
        for column in range(kernel.shape[3]):
            flipped[y, x, column, row] = kernel[y, x, start + row, column]


@helper
def _clear_blanks(pixels: Any, size: int, top: int, left: int, outputs: Any) -> None:
    """Zeroes the outputs whose windows hold only zeros."""
    height, width, batch, _ = pixels.shape
    blank = np.ones((len(outputs) + size - 1, outputs.shape[1] + size - 1, batch), np.bool_)
    for y, x, image in np.ndindex(height, width, batch):
        for value in pixels[y, x, image]:
            if value:
                blank[top + y, left + x, image] = False
                break
    for y, x, image in np.ndindex(outputs.shape[:3]):
        for down, across in np.ndindex(size, size):
            if not blank[y + down, x + across, image]:
                break
        else:
            outputs[y, x, image] = 0
