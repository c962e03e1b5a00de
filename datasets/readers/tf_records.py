"""Reads the folder that TFF builds for Landmarks: `train/<user>` and `test.tfRecord`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

from .pictures import IMAGES_A_BLOCK
from .reading import Block, Reading, numbered


def read(files: Mapping[Path, str | None], reading: Reading) -> Iterator[Block]:
    import tensorflow as tf

    features = {
        "image/encoded_jpeg": tf.io.FixedLenFeature([], tf.string),
        "class": tf.io.FixedLenFeature([], tf.int64),
    }
    if len({path.parent for path in files if not path.suffix}) > 1:
        raise ValueError(f"{reading.name} holds several datasets. Give gld23k or gld160k itself.")
    for path, split in files.items():
        batches = tf.data.TFRecordDataset(str(path.resolve())).batch(IMAGES_A_BLOCK)
        try:
            for number, batch in enumerate(batches):
                found = tf.io.parse_example(batch, features)
                images, labels = (found[name].numpy() for name in features)
                place = numbered(path, number * IMAGES_A_BLOCK)
                client = None if path.suffix else path.name
                yield Block({"encoded": images, "label": labels}, place, client, split)
        except tf.errors.OpError:
            raise ValueError(
                f"{path} is cut short, or is not a TFRecord file with {' and '.join(features)}."
            ) from None
