"""What an aggregator is: `encode` on each client, a sum or a stack, and `decode` on the server."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ..privacy import Curator
from ..vectors import Vector

Specs = Sequence[tf.TensorSpec]


class Contribution(NamedTuple):
    """One client's message, on its way into an aggregator.

    Attributes:
        value: The message.
        weight: The client's weight; unweighted aggregators ignore it.
        memory: What `encode` left with this client the last time.
        seed: For this client's draws.
        shared_seed: The same on all clients and the server this round. It is no secret.
        has_data: 1 if the client took a step, or else 0, as a float32.
    """

    value: Vector
    weight: tf.Tensor
    memory: Any
    seed: tf.Tensor
    shared_seed: tf.Tensor
    has_data: Any = 1.0


class Encoded(NamedTuple):
    """What a client sends: a list of tensors and a nest of small `extras`; and what it keeps."""

    value: Vector
    extras: Any = ()
    memory: Any = ()


class Received(NamedTuple):
    """The usable clients' `Encoded` values and extras, summed, or stacked along a new axis 0.

    `specs` are the types of the message before encoding. A private aggregator also gets its
    curator's `noise`: one entry for each of `value`, and one more.
    """

    value: Vector
    extras: Any
    specs: Specs
    shared_seed: tf.Tensor
    noise: Any = ()


class Decoded(NamedTuple):
    """The aggregate, the aggregator's next state, and its metrics."""

    value: Vector
    state: Any = ()
    metrics: Any = ()


def dense_bytes(specs: Any) -> int:
    return sum(math.prod(spec.shape) * spec.dtype.size for spec in tf.nest.flatten(specs))


@dataclasses.dataclass(frozen=True)
class Aggregator:
    """Combines one message from each client. Aggregators chain by wrapping an inner one.

    Attributes:
        encode: `(state, contribution)`, traced, on each client.
        decode: `(state, received)`, traced, once a round.
        init: The message's types to the first state.
        init_memory: The message's types to a client's first memory.
        weighted: Whether it uses the clients' weights.
        stacks: Whether `decode` needs every client's value, and not only their sum.
        keeps_zero_rows: `encode` keeps each tensor in its place, whatever its number of rows, and
            rows of zeros stay zero and change nothing else. Clients may then send only the rows
            they touched.
        wire_bytes: The message's types to the bytes that one client would upload, apart from a few
            scalars such as its weight.
        own_format: Messages travel in a format of its own, and not as floats.
        curator: If it gives a privacy guarantee. It must then be the only way to the model, and its
            result is applied even in a round without clients.
    """

    encode: Callable[[Any, Contribution], Encoded]
    decode: Callable[[Any, Received], Decoded]
    init: Callable[[Specs], Any] = lambda specs: ()
    init_memory: Callable[[Specs], Any] = lambda specs: ()
    weighted: bool = True
    stacks: bool = False
    keeps_zero_rows: bool = False
    wire_bytes: Callable[[Specs], int] = dense_bytes
    own_format: bool = False
    curator: Curator | None = None

    @property
    def private(self) -> bool:
        return self.curator is not None

    def report(self, ledger: Any) -> Mapping[str, Any]:
        """Further top-level metrics, from `state.privacy` after a round."""
        return self.curator.report(ledger) if self.curator else {}
