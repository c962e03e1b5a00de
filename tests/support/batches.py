"""Small record datasets, and the two ways a pipeline's batches are read."""

import numpy as np
import tensorflow as tf

from fedsuite.baselines import densify
from fedsuite.datasets import RecordDataset, Records


def column(values):
    """An array as the datasets hold it: text becomes an object array of bytes."""
    if len(values) and isinstance(values[0], str):
        return np.array([text.encode() for text in values], object)
    return np.asarray(values)


def record_dataset(client_id="client", **fields):
    columns = {name: column(values) for name, values in fields.items()}
    spec = {
        name: tf.TensorSpec(c.shape[1:], tf.string if c.dtype == object else c.dtype)
        for name, c in columns.items()
    }
    count = len(next(iter(columns.values())))
    return RecordDataset(client_id, spec, [Records(count, lambda: columns)])


def slices(**fields):
    return tf.data.Dataset.from_tensor_slices(fields)


def streamed(dataset):
    return list(dataset.as_numpy_iterator())


def indexed(dataset, seed=0):
    """The batches of a `BatchDataset` as the engine makes them, from arrays."""
    rows, order = dataset.rows_and_order(np.random.default_rng(seed))
    size = dataset.pipeline.spec.batch_size
    batches = []
    for start in range(0, len(order), size):
        picked = order[start : start + size]
        batch = tf.nest.map_structure(lambda part, picked=picked: tf.gather(part, picked), rows)
        finished = dataset.pipeline.finish(batch, tf.constant([seed, start], tf.int64))
        batches.append(tf.nest.map_structure(np.asarray, densify(finished)))
    return batches


def joined(batches):
    """All `x` and all `y`, each end to end."""
    return tuple(np.concatenate(part) for part in zip(*batches, strict=True))
