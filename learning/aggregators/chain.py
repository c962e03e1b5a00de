"""Puts one more stage around an aggregator."""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .aggregator import Aggregator, Contribution, Decoded, Encoded, Received, Specs
from .checks import checked


def wrap(
    inner: Aggregator,
    encode: Callable[[Any, Contribution], Encoded],
    decode: Callable[[Any, Received, Any], Decoded] = lambda state, received, metrics: Decoded(
        received.value, state, metrics
    ),
    *,
    init: Callable[[Specs], Any] = lambda specs: (),
    init_memory: Callable[[Specs], Any] = lambda specs: (),
    inner_specs: Callable[[Specs], Specs] = lambda specs: specs,
    keeps_zero_rows: bool = False,
    wire_bytes: Callable[[Specs], int] | None = None,
    keeps_privacy: bool = False,
) -> Aggregator:
    """An aggregator that changes each message before `inner` sees it, and its result after.

    The stage sees only its own state, memory and extras. It is weighted if `inner` is.

    Args:
        inner: Aggregates what `encode` gives.
        encode: `(state, contribution)` to what `inner` is given, with extras and memory.
        decode: `(state, received, metrics of inner)`. `received.value` is the result of `inner`,
            and `received.extras` is summed over clients, even if `inner` stacks.
        init: The message's types to the stage's first state.
        init_memory: The message's types to the stage's first memory on a client.
        inner_specs: The message's types to those of the value that `encode` gives.
        keeps_zero_rows: As in `Aggregator`, of this stage.
        wire_bytes: As in `Aggregator`, if the stage decides the format that messages travel in.
        keeps_privacy: Promises that extras reach only metrics, and never the state or the value.
    """
    if checked(inner).private and not keeps_privacy:
        raise ValueError(
            "This stage learns from the clients' updates without noise, as an adaptive bound does, "
            "so it would void the guarantee of the private aggregator inside it. Use a fixed "
            "bound, or `gaussian_adaptive`, which adapts its bound privately."
        )

    def encode_both(states: Any, contribution: Contribution) -> Encoded:
        own_memory, inner_memory = contribution.memory
        own = encode(states[0], contribution._replace(memory=own_memory))
        sent = inner.encode(states[1], contribution._replace(value=own.value, memory=inner_memory))
        return Encoded(sent.value, (own.extras, sent.extras), (own.memory, sent.memory))

    def decode_both(states: Any, received: Received) -> Decoded:
        extras, inner_extras = received.extras
        if inner.stacks:
            extras = tf.nest.map_structure(lambda stack: tf.reduce_sum(stack, 0), extras)
        specs = inner_specs(received.specs)
        result = inner.decode(states[1], received._replace(extras=inner_extras, specs=specs))
        received = received._replace(value=result.value, extras=extras)
        own = decode(states[0], received, result.metrics)
        return own._replace(state=(own.state, result.state))

    return dataclasses.replace(
        inner,
        encode=encode_both,
        decode=decode_both,
        init=lambda specs: (init(specs), inner.init(inner_specs(specs))),
        init_memory=lambda specs: (init_memory(specs), inner.init_memory(inner_specs(specs))),
        keeps_zero_rows=keeps_zero_rows and inner.keeps_zero_rows,
        wire_bytes=wire_bytes or (lambda specs: inner.wire_bytes(inner_specs(specs))),
        own_format=inner.own_format or wire_bytes is not None,
    )
