"""Top-k sparsification with error feedback (Stich et al., 2018)."""

import math
from typing import Any

import tensorflow as tf

from .. import vectors
from .aggregator import Aggregator, Contribution, Encoded, Specs
from .chain import wrap
from .checks import positive, sends_floats, within
from .mean import or_mean


def top_k(
    fraction: float = 0.01,
    inner_agg_factory: Aggregator | None = None,
    *,
    error_feedback: bool = True,
) -> Aggregator:
    """Sends the `fraction` of the entries of `update + memory` that are largest in magnitude.

    With `error_feedback`, what was not sent is the client's memory for its next round. The inner
    aggregator is the weighted mean by default.
    """
    positive(fraction=fraction)
    within(0, 1, fraction=fraction)
    inner = or_mean(inner_agg_factory)
    sends_floats(inner, "Top-k")

    def count_of(size: int) -> int:
        return max(1, round(fraction * size))

    def encode(state: Any, contribution: Contribution) -> Encoded:
        flat = vectors.flatten(contribution.value)
        if error_feedback:
            flat += contribution.memory
        # A client without data has no weight, so what it sent of its memory would be lost.
        chosen = _largest(flat, count_of(vectors.size([flat]))) & (contribution.has_data > 0)
        sent = flat * tf.cast(chosen, flat.dtype)
        memory = flat - sent if error_feedback else ()
        return Encoded(vectors.unflatten(sent, contribution.value), memory=memory)

    def wire_bytes(specs: Specs) -> int:
        """A float32 for each entry, and a list of their places or a bitmap, if that is shorter."""
        size = vectors.size(specs)
        place_bits = min(size, count_of(size) * (size - 1).bit_length())
        return 4 * count_of(size) + math.ceil(place_bits / 8)

    return wrap(
        inner,
        encode,
        init_memory=lambda specs: tf.zeros(vectors.size(specs)) if error_feedback else (),
        wire_bytes=wire_bytes,
        keeps_privacy=True,
    )


def _largest(flat: tf.Tensor, count: Any) -> tf.Tensor:
    """Marks the `count` entries of largest magnitude; among equals, the first.

    A float's bits order it, so a histogram of each half of them finds the threshold. Unlike
    `tf.math.top_k`, this takes no longer for a large count.
    """
    bits = tf.bitcast(tf.abs(flat), tf.int32)
    tied, threshold = tf.ones_like(bits), 0
    for shift in (16, 0):
        digits = tf.bitwise.right_shift(bits, shift) & 0xFFFF
        histogram = tf.math.unsorted_segment_sum(tied, digits, 2**16)
        above = tf.cumsum(histogram, exclusive=True, reverse=True)
        digit = tf.reduce_sum(tf.cast(above >= count, tf.int32))
        count, threshold = count - tf.gather(above, digit), threshold + digit * 2**shift
        tied *= tf.cast(digits == digit, tf.int32)
    return tf.where(bits == threshold, tf.cumsum(tied) <= count, bits > threshold)
