"""The fixed-point arithmetic of secure summation (Bonawitz et al., 2017), without its secrecy."""

import dataclasses
import math
from collections import OrderedDict
from typing import Any

import tensorflow as tf

from .. import vectors
from .aggregator import Aggregator, Contribution, Decoded, Encoded, Received
from .checks import positive, sends_floats, whole
from .mean import or_mean


def simulated_secure_sum(
    bound: float,
    inner_agg_factory: Aggregator | None = None,
    *,
    bits: int = 20,
    modulus_bits: int = 32,
) -> Aggregator:
    """Sums what the inner aggregator sends as a secure sum would. Nothing is masked or hidden.

    Each entry is clipped to `[-bound, bound]` and rounded to a multiple of
    `bound / (2^(bits - 1) - 1)`. The multiples are added modulo `2^modulus_bits`, which cannot
    wrap with up to `2^(modulus_bits - bits)` clients. Weights and counts are summed exactly.

    Args:
        bound: On the entries that `inner_agg_factory` sends: for the weighted mean, the default,
            those of `weight * update`.
        inner_agg_factory: Any aggregator that sums.
        bits: Of one client's entry.
        modulus_bits: Of the sum, and so of each entry on the wire.
    """
    positive(bound=bound)
    whole(2, 24, bits=bits)
    whole(bits, 62, modulus_bits=modulus_bits)
    inner = or_mean(inner_agg_factory)
    sends_floats(inner, "A secure sum")
    if inner.stacks:
        raise ValueError(
            "A secure sum shows the server only the total, but medians, trimmed means and Krum "
            "need each client's update. Use clipping or zeroing around a mean."
        )
    if inner.private:
        raise ValueError(
            "A secure sum rounds updates after the private aggregator has clipped them. That can "
            "raise their norm above the clip, which would void the guarantee. Choose one."
        )
    most, half_modulus = 2 ** (bits - 1) - 1, 2 ** (modulus_bits - 1)

    def encode(state: Any, contribution: Contribution) -> Encoded:
        sent = inner.encode(state, contribution)
        flat = vectors.flatten(sent.value)
        multiples = tf.clip_by_value(tf.round(flat * (most / bound)), -most, most)
        clipped = tf.stack([tf.reduce_max(flat) > bound, tf.reduce_min(flat) < -bound])
        extras = tf.cast(clipped, tf.float32), sent.extras
        return Encoded([tf.cast(multiples, tf.int64)], extras, sent.memory)

    def decode(state: Any, received: Received) -> Decoded:
        (exact,), (clipped, extras) = received.value, received.extras
        # Reducing the exact sum once gives what reducing after each addition would.
        total = tf.bitwise.bitwise_and(exact + half_modulus, 2 * half_modulus - 1) - half_modulus
        value = vectors.unflatten(tf.cast(total, tf.float32) * (bound / most), received.specs)
        result = inner.decode(state, received._replace(value=value, extras=extras))
        upper, lower = tf.unstack(tf.cast(clipped, tf.int32))
        metrics = OrderedDict(
            secure_sum=result.metrics,
            secure_upper_clipped_count=upper,
            secure_lower_clipped_count=lower,
            secure_upper_threshold=tf.constant(float(bound)),
            secure_lower_threshold=tf.constant(-float(bound)),
            secure_wrapped_entries=tf.math.count_nonzero(total != exact),
        )
        return result._replace(metrics=metrics)

    return dataclasses.replace(
        inner,
        encode=encode,
        decode=decode,
        keeps_zero_rows=False,
        wire_bytes=lambda specs: math.ceil(vectors.size(specs) * modulus_bits / 8),
        own_format=True,
    )
