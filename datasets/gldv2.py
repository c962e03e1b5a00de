"""Google Landmarks: photographs, a client for each photographer (Hsu et al., 2020).

A record has a `class` of shape `[1]` and `image/encoded_jpeg`, as images differ in size. TFF's two
functions give `image/decoded` in its place.
"""

from __future__ import annotations

import collections
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from . import official, stored, synthesis, synthetic_images
from .cache_folder import PathLike, cache_folder
from .client_data import ClientData
from .federated_data import FederatedData
from .schema import LANDMARK as SCHEMA
from .sources import Source, open_source
from .synthesis import DEFAULT_NUM_CLIENTS, Layout, Split

_LAYOUT = Layout({"train": Split("user", 20), "test": Split("user", 4)}, spread=0.8, ceiling=8)


def load_data(
    num_worker: int = 1,
    cache_dir: PathLike | None = None,
    gld23k: bool = False,
    base_url: str | None = None,
) -> tuple[ClientData, tf.data.Dataset]:
    """The official training clients and central test data, from a cache that TFF has built.

    Nothing is downloaded, so `num_worker` and `base_url` have no effect.
    """
    data = load(official.OFFICIAL, cache_dir=cache_dir, gld23k=gld23k)
    return data.train.preprocess(_decoded), _decoded(
        data.test.create_tf_dataset_from_all_clients(0)
    )


def get_synthetic() -> ClientData:
    """Two small clients."""
    return synthetic(2, mean_examples=3).train.preprocess(_decoded)


def load(source: Source, *, gld23k: bool = False, **options: Any) -> FederatedData:
    """Reads labelled images. `"official"` is TFF's folder `gld160k` or `gld23k` in a cache."""
    if official.is_official(source):
        name, cache = "gld23k" if gld23k else "gld160k", cache_folder(options.get("cache_dir"))
        found = filter(Path.is_dir, [cache / name, Path("cache", name)])
        source = next(found, "")
        if not source:
            raise FileNotFoundError(
                f"There is no {cache / name}. Landmarks is picked out of 500 large archives, which "
                "fedsuite does not download. Put TFF's folder of that name there, or give a folder "
                "with the two split tables and the images as the data."
            )
    return stored.federated_data(
        open_source(source, "landmark", **options), SCHEMA, train="train", test="test"
    )


def synthetic(
    num_clients: int = DEFAULT_NUM_CLIENTS, *, seed: int = 0, mean_examples: float | None = None
) -> FederatedData:
    """The coloured textures of synthetic CIFAR-100, enlarged to from 112 to 192 pixels a side."""
    return synthesis.generate(
        SCHEMA, _LAYOUT, _draw, num_clients=num_clients, seed=seed, mean_examples=mean_examples
    )


def _draw(style: np.random.Generator, rng: np.random.Generator, count: int) -> dict[str, Any]:
    small = synthetic_images.photographs(style, rng, count)
    with tf.init_scope():
        images = [
            tf.io.encode_jpeg(image[np.ix_(*(np.arange(side) * 32 // side for side in size))])
            for image, size in zip(small["image"], rng.integers(112, 193, (count, 2)), strict=True)
        ]
    return {"class": small["label"][:, None], "image/encoded_jpeg": [i.numpy() for i in images]}


def _decoded(records: tf.data.Dataset) -> tf.data.Dataset:
    def decode(record: Any) -> Any:
        image = tf.io.decode_jpeg(record["image/encoded_jpeg"], channels=3)
        return collections.OrderedDict([("image/decoded", image), ("class", record["class"])])

    return records.map(decode)
