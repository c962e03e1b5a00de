"""Photographs of any size to square crops."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from ..baselines import ClientSpec, Pipeline
from .checks import Field

IMAGE_SIZE = 128
MAX_CLIENT_DATASET_SIZE = 3500
_ENCODED, _DECODED = "image/encoded_jpeg", "image/decoded"


def fields_of(record_spec: Any) -> dict[str, Field]:
    """What is read of such records: the class, and the image in whichever form they have."""
    is_encoded = isinstance(record_spec, Mapping) and _ENCODED in record_spec
    image = (
        {_ENCODED: Field("string")} if is_encoded else {_DECODED: Field("integer", (None, None, 3))}
    )
    return {**image, "class": Field("integer", (1,))}


class _AnySizes(Pipeline):
    def stream(self, records: Any) -> tf.data.Dataset:
        """Decoded images of different sizes make no batch, so they travel as lossless PNG."""

        def packed(record: Any) -> Any:
            png = tf.io.encode_png(tf.cast(record[_DECODED], tf.uint8), compression=0)
            return {_ENCODED: png, "class": record["class"]}

        return super().stream(records if _ENCODED in records.element_spec else records.map(packed))


def create_preprocess_fn(
    preprocess_spec: ClientSpec,
    is_training: bool,
    num_parallel_calls: int | None = tf.data.AUTOTUNE,
    debug_seed: int | None = None,
) -> Pipeline:
    """Batches of `x` `[batch, 128, 128, 3]`, from -1 to 1, and of the classes `[batch, 1]`.

    The crop is central, or if `is_training` random and mirrored half the time. Of an image with a
    side under 128, the central square is enlarged.
    """

    def crop(image: tf.Tensor, draws: tf.Tensor) -> tf.Tensor:
        if image.dtype == tf.string:
            image = tf.io.decode_image(image, channels=3, expand_animations=False)
        size = tf.shape(image)[:2]
        side = tf.minimum(tf.reduce_min(size), IMAGE_SIZE)
        corner = (size - side) // 2
        if is_training:
            drawn = tf.cast(draws[:2] * tf.cast(size - side + 1, tf.float32), tf.int32)
            corner = tf.where(side == IMAGE_SIZE, tf.minimum(drawn, size - side), corner)
        square = image[corner[0] : corner[0] + side, corner[1] : corner[1] + side]
        square = tf.image.resize(square, [IMAGE_SIZE, IMAGE_SIZE])
        return tf.where(draws[2] < 0.5, square[:, ::-1], square) if is_training else square

    def finish(rows: Any, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        images, classes = rows
        draws = tf.random.stateless_uniform(tf.stack([tf.shape(images)[0], 3]), seed)
        spec = tf.TensorSpec([IMAGE_SIZE, IMAGE_SIZE, 3])
        crops = tf.map_fn(lambda pair: crop(*pair), (images, draws), fn_output_signature=spec)
        return crops * (2 / 255) - 1, classes

    return _AnySizes(
        preprocess_spec,
        MAX_CLIENT_DATASET_SIZE,
        lambda records: (records[_ENCODED if _ENCODED in records else _DECODED], records["class"]),
        finish,
        debug_seed=debug_seed,
        num_parallel_calls=num_parallel_calls,
    )
