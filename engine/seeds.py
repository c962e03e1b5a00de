"""Stateless seeds: every draw is a function of (seed, round, client, step)."""

import contextlib
import hashlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

SEED_SPEC: Any = tf.TensorSpec([2], tf.int64)

# Odd multipliers, so that folding loses no bit. Philox does the real mixing later.
_OLD = np.array([6364136223846793005, 2862933555777941757], np.int64)
_NEW = np.array([1442695040888963407, 7046029254386353131], np.int64)


def derive_seed(*path: int | str) -> np.ndarray:
    """The `int64[2]` seed of a path such as `(seed, round, client_id)`."""
    text = repr([part if isinstance(part, str) else int(part) for part in path])
    return np.frombuffer(hashlib.blake2b(text.encode(), digest_size=16).digest(), "<i8")


def fold_seed(seed: tf.Tensor, number: int | tf.Tensor) -> tf.Tensor:
    """Another seed for each `number`, in a graph."""
    return seed * tf.constant(_OLD) + tf.cast(number, tf.int64) * tf.constant(_NEW)


def numpy_generator(seed: np.ndarray) -> np.random.Generator:
    return np.random.default_rng(np.asarray(seed).view(np.uint64))


def random_bits(count: int | tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """`count` Philox words (uint32) that are the same with and without XLA, on every device.

    A longer draw begins with the shorter one, so padding a batch changes no row's bits.
    """
    key, stream = tf.unstack(tf.cast(seed, tf.uint64))
    return tf.raw_ops.StatelessRandomUniformFullIntV2(
        shape=[count],
        key=[key],
        counter=[tf.zeros_like(stream), stream],
        alg=tf.random.Algorithm.PHILOX.value,
        dtype=tf.uint32,
    )


def random_uniform(shape: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """float32 values in [0, 1) from `random_bits`."""
    mantissas = tf.bitwise.right_shift(random_bits(tf.reduce_prod(shape), seed), 8)
    return tf.reshape(tf.cast(mantissas, tf.float32) * 2.0**-24, shape)


@contextlib.contextmanager
def seeded_initializers(seed: np.ndarray) -> Iterator[None]:
    """Keras initializers made inside take their seeds from this one."""
    outer = random.getstate()
    random.seed(seed.tobytes())
    try:
        yield
    finally:
        random.setstate(outer)
