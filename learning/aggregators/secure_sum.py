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
        value = [tf.cast(x, tf.float32) for x in sent.value]
        multiples = [tf.clip_by_value(tf.round(x * (most / bound)), -most, most) for x in value]
        outside = [[tf.reduce_max(x) > bound, tf.reduce_min(x) < -bound] for x in value]
        extras = tf.cast(tf.reduce_any(outside, 0), tf.float32), sent.extras
        return Encoded([tf.cast(x, tf.int64) for x in multiples], extras, sent.memory)

    def decode(state: Any, received: Received) -> Decoded:
        exact, (clipped, extras) = received.value, received.extras
        # Reducing the exact sum once gives what reducing after each addition would.
        totals = [((x + half_modulus) & (2 * half_modulus - 1)) - half_modulus for x in exact]
        value = [tf.cast(total, tf.float32) * (bound / most) for total in totals]
        wrapped = sum(map(tf.math.count_nonzero, vectors.subtract(totals, exact)))
        result = inner.decode(state, received._replace(value=value, extras=extras))
        upper, lower = tf.unstack(tf.cast(clipped, tf.int32))
        metrics = OrderedDict(
            secure_sum=result.metrics,
            secure_upper_clipped_count=upper,
            secure_lower_clipped_count=lower,
            secure_upper_threshold=tf.constant(float(bound)),
            secure_lower_threshold=tf.constant(-float(bound)),
            secure_wrapped_entries=wrapped,
        )
        pairs = zip(result.value, received.specs, strict=True)
        return Decoded([tf.cast(x, spec.dtype) for x, spec in pairs], result.state, metrics)

    return dataclasses.replace(
        inner,
        encode=encode,
        decode=decode,
        keeps_zero_rows=False,
        wire_bytes=lambda specs: math.ceil(vectors.size(specs) * modulus_bits / 8),
        own_format=True,
    )
