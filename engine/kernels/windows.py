"""Where the windows of a convolution or a pooling lie in an image."""

from collections.abc import Sequence

import numpy as np


def window_places(
    places: np.ndarray,
    window: Sequence[int],
    strides: Sequence[int],
    output_size: Sequence[int],
    padding: int,
) -> np.ndarray:
    """A column for each window over `places`, `[height, width, channels]`, padded as Keras does."""
    pads = [
        max(0, (outputs - 1) * stride + size - length)
        for outputs, stride, size, length in zip(
            output_size, strides, window, places.shape[:2], strict=True
        )
    ]
    widths = [*((pad // 2, pad - pad // 2) for pad in pads), (0, 0)]
    padded = np.pad(places, widths, constant_values=padding)
    windows = np.lib.stride_tricks.sliding_window_view(padded, tuple(window), axis=(0, 1))
    windows = windows[:: strides[0], :: strides[1]].transpose(3, 4, 2, 0, 1)
    return windows.reshape(-1, np.prod(output_size))
