"""Stochastic quantization after a random rotation (Suresh et al., 2017)."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ...engine import fold_seed, random_uniform
from .. import vectors
from .aggregator import Aggregator, Contribution, Decoded, Encoded, Received, Specs
from .chain import wrap
from .checks import sends_floats, whole
from .mean import or_mean

_LONGEST_BLOCK = 1024
_RANGE_BYTES = 8


def stochastic_quantization(
    bits: int = 8, inner_agg_factory: Aggregator | None = None, *, rotate: bool = True
) -> Aggregator:
    """Sends each entry in `bits` bits, without bias.

    The message is cut into blocks of up to 1,024 entries. Each is rotated by `H D`, a Hadamard
    matrix after the round's random signs, which evens out its entries. Each entry is then rounded
    at random to one of `2^bits` levels between the block's extremes. The inner aggregator, by
    default the weighted mean, works on rotated blocks, and the server rotates its result back.
    """
    whole(1, 16, bits=bits)
    inner = or_mean(inner_agg_factory)
    sends_floats(inner, "Quantization")

    def blocks_of(specs: Sequence[Any]) -> list[Any]:
        size = vectors.size(specs)
        length = min(_LONGEST_BLOCK, 1 << (size - 1).bit_length())
        return [tf.TensorSpec([-(-size // length), length], tf.float32)]

    if rotate and tf.nest.flatten(inner.init_memory([tf.TensorSpec([1], tf.float32)])):
        raise ValueError(
            "A rotation cannot wrap an aggregator with client memory: the rotation changes every "
            "round, so what a client kept would no longer line up. Pass `rotate=False`."
        )

    def encode(state: Any, contribution: Contribution) -> Encoded:
        flat, (spec,) = vectors.flatten(contribution.value), blocks_of(contribution.value)
        padding = vectors.size([spec]) - vectors.size([flat])
        blocks = tf.reshape(tf.concat([flat, tf.zeros(padding)], 0), spec.shape)
        if rotate:
            blocks = _hadamard(blocks * _signs(blocks, contribution.shared_seed))
        low = tf.reduce_min(blocks, 1, keepdims=True)
        step = (tf.reduce_max(blocks, 1, keepdims=True) - low) / (2**bits - 1)
        chance = random_uniform(tf.constant(spec.shape.as_list()), fold_seed(contribution.seed, 1))
        levels = tf.floor((blocks - low) / tf.where(step > 0, step, 1.0) + chance)
        return Encoded([low + step * tf.minimum(levels, 2**bits - 1)])

    def decode(state: Any, received: Received, metrics: Any) -> Decoded:
        (blocks,) = received.value
        if rotate:
            blocks = _hadamard(blocks) * _signs(blocks, received.shared_seed)
        return Decoded(vectors.unflatten(tf.reshape(blocks, [-1]), received.specs), (), metrics)

    def wire_bytes(specs: Specs) -> int:
        count, length = blocks_of(specs)[0].shape
        return math.ceil(count * length * bits / 8) + count * _RANGE_BYTES

    return wrap(
        inner, encode, decode, inner_specs=blocks_of, wire_bytes=wire_bytes, keeps_privacy=True
    )


def _signs(blocks: Any, seed: tf.Tensor) -> tf.Tensor:
    return tf.where(random_uniform(tf.constant([blocks.shape[1]]), seed) < 0.5, -1.0, 1.0)


def _hadamard(blocks: Any) -> tf.Tensor:
    """The orthonormal transform of each row; its own inverse.

    `H(ab) = H(a) ⊗ H(b)`, so it takes two products with small matrices. That is faster, on every
    device, than one pass over memory for each factor of 2.
    """
    count, length = blocks.shape
    outer = 1 << (length.bit_length() // 2)
    inner = length // outer
    half_done = tf.reshape(blocks, [-1, inner]) @ _matrix(inner)
    return tf.reshape(
        tf.matmul(_matrix(outer), tf.reshape(half_done, [count, outer, inner])), blocks.shape
    )


def _matrix(size: int) -> np.ndarray:
    factors = [np.array([[1, 1], [1, -1]])] * (size.bit_length() - 1)
    return (functools.reduce(np.kron, factors, np.eye(1)) / math.sqrt(size)).astype(np.float32)
