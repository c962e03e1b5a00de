"""How a tensor was made, so that a kernel can start from an earlier and smaller form of it.

The tensor itself stays valid for any other reader, and is never computed if there is none.
"""

from typing import Any, NamedTuple

import tensorflow as tf

_TO_PIXEL_MAJOR, _TO_BATCH_MAJOR = [1, 2, 0, 3], [2, 0, 1, 3]


def inputs_of(tensor: Any, op_type: str) -> list[tf.Tensor]:
    """The inputs of the operation that made `tensor`, if it is of this type."""
    op = getattr(tensor, "op", None)
    return list(op.inputs) if op is not None and op.type == op_type else []


class Repeats(NamedTuple):
    """Stands for `rows[chosen]`, as an LSTM's outputs do: padding repeats the last real one."""

    rows: tf.Tensor
    chosen: tf.Tensor

    def tensor(self) -> tf.Tensor:
        return _marked(tf.gather(self.rows, self.chosen), self)


def repeats_in(tensor: Any) -> Repeats | None:
    return origin_of(tensor, Repeats)


class FewTerms(NamedTuple):
    """Stands for `left.T @ right` over a batch's rows, as the gradient of a `Dense` kernel does."""

    left: tf.Tensor
    right: tf.Tensor

    def tensor(self) -> tf.Tensor:
        return _marked(tf.matmul(tf.transpose(self.left), self.right), self)


class PixelMajor(NamedTuple):
    """Images as `[height, width, batch, channels]`, where each pixel is one long run of memory."""

    pixels: tf.Tensor

    def tensor(self) -> tf.Tensor:
        """In Keras's layout."""
        return _marked(tf.transpose(self.pixels, _TO_BATCH_MAJOR), self)


def is_pixel_major(images: Any) -> bool:
    """Whether `pixel_major` costs nothing."""
    return origin_of(images, PixelMajor) is not None


def pixel_major(images: tf.Tensor) -> tf.Tensor:
    origin = origin_of(images, PixelMajor)
    return origin.pixels if origin else tf.transpose(images, _TO_PIXEL_MAJOR)


def _marked(tensor: Any, origin: Any) -> tf.Tensor:
    tensor._fedsuite_origin = origin
    return tensor


def origin_of(tensor: Any, kind: type) -> Any:
    origin = getattr(tensor, "_fedsuite_origin", None)
    if isinstance(origin, kind):
        return origin
    copied = inputs_of(tensor, "Identity") or inputs_of(tensor, "EnsureShape")
    return origin_of(copied[0], kind) if copied else None
