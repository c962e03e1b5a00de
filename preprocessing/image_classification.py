"""Colour images to cropped, standardised batches."""

from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from ..baselines import ClientSpec, Pipeline
from .checks import Field, check_positive

FIELDS = {"image": Field("number", (None, None, 3)), "label": Field("integer")}
CIFAR_SHAPE = (32, 32, 3)
NUM_EXAMPLES_PER_CLIENT = 500


def create_preprocess_fn(
    preprocess_spec: ClientSpec,
    crop_shape: Iterable[int] = CIFAR_SHAPE,
    distort_image: bool = False,
    num_parallel_calls: int | None = tf.data.AUTOTUNE,
) -> Pipeline:
    """Batches of float32 `x` `[batch, *crop_shape]` and the labels `y`, from images of one size.

    The crop is central, or with `distort_image` random and mirrored half the time, anew for each
    use of an image. An image smaller than the crop is padded with zeros. Each crop of N values
    then becomes `(x - mean) / max(std, 1 / sqrt(N))`.
    """
    if not isinstance(crop_shape, Iterable):
        raise TypeError(f"Argument crop_shape must be an iterable. Found {crop_shape!r}.")
    shape = tuple(crop_shape)
    if len(shape) != 3:
        raise ValueError(
            "The crop_shape must have length 3, corresponding to a tensor of shape "
            f"[height, width, channels]. Found {shape}."
        )
    check_positive(crop_height=shape[0], crop_width=shape[1], crop_channels=shape[2])
    height, width, channels = map(int, shape)

    def finish(rows: Any, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        images, labels = rows
        if distort_image:
            crops = _random_crops(images, height, width, seed)
        else:
            crops = tf.image.resize_with_crop_or_pad(images, height, width)
        crops = tf.ensure_shape(tf.cast(crops, tf.float32), [None, height, width, channels])
        return tf.image.per_image_standardization(crops), labels

    return Pipeline(
        preprocess_spec,
        NUM_EXAMPLES_PER_CLIENT,
        lambda records: (records["image"], records["label"]),
        finish,
        num_parallel_calls=num_parallel_calls,
    )


def _random_crops(images: tf.Tensor, height: int, width: int, seed: tf.Tensor) -> tf.Tensor:
    """A window of each image at a uniform offset, its columns reversed with probability 1/2."""
    spare = tf.shape(images)[1:3] - [height, width]
    lacking = tf.maximum(-spare, 0)
    margins = tf.stack([lacking // 2, lacking - lacking // 2], axis=1)
    images = tf.pad(images, tf.pad(margins, [[1, 1], [0, 0]]))
    choices = tf.cast(tf.concat([spare + lacking + 1, [2]], 0), tf.float32)
    uniform = tf.random.stateless_uniform(tf.stack([tf.shape(images)[0], 3]), seed)
    top, left, mirror = tf.split(tf.cast(uniform * choices, tf.int32), 3, axis=1)
    columns = left + tf.where(mirror > 0, tf.range(width)[::-1], tf.range(width))
    strips = tf.gather(images, top + tf.range(height), axis=1, batch_dims=1)
    return tf.gather(strips, columns, axis=2, batch_dims=1)
