"""The one XLA program that a core of an accelerator runs, again and again.

A core holds a few clients side by side, in slots. One call takes them a bounded number of steps
further: it may first begin a pass, and may end by reporting. Every tensor has a fixed shape.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ..baselines.traced import specs_of
from ..models import ModelWeights
from .client_graph import ClientGraph, ClientInputs, ClientOutputs
from .nests import add, select, zeros
from .program import PassResult
from .pure_model import BatchData


class Orders(NamedTuple):
    """What one call does on one core.

    Attributes:
        inputs: Each slot's client, stacked.
        occupied: `[slots]`: whether the slot holds a client or only a filler.
        begins: The index of the pass to begin first, or -1.
        batches: For each pass, padded batches of shape `[slots, steps, rows, ...]`.
        num_steps: `[passes, slots]`: how many of those are real.
        reports: Whether the clients are then done.
    """

    inputs: ClientInputs
    occupied: Any
    begins: Any
    batches: Sequence[BatchData]
    num_steps: Any
    reports: Any


class Progress(NamedTuple):
    """What stays on the core between calls: each pass's results so far, and the core's sum."""

    results: Sequence[PassResult]
    total: Any


def advance(
    graph: ClientGraph, weights: ModelWeights, shared: Any, progress: Progress, orders: Orders
) -> tuple[Progress, ClientOutputs]:
    """Carries out the orders. The outputs mean something only if `orders.reports`."""

    def for_each_client(function: Callable[..., Any], *stacked: Any) -> Any:
        def on_one(inputs: ClientInputs, *rest: Any) -> Any:
            return function(graph.client(weights, shared, inputs), inputs.seed, *rest)

        return _vectorized(on_one, orders.inputs, *stacked)

    def advance_pass(index: int, earlier: Sequence[PassResult]) -> PassResult:
        def start(client: Any, seed: tf.Tensor, earlier: Sequence[PassResult]) -> PassResult:
            return graph.start(index, client, earlier)

        def step(client: Any, seed: Any, result: PassResult, data: BatchData, real: Any) -> Any:
            return select(real, graph.step(index, client, result, data, seed), result)

        def step_all(count: tf.Tensor, result: PassResult) -> tuple[tf.Tensor, PassResult]:
            data = tf.nest.map_structure(
                lambda t: tf.gather(t, count, axis=1), orders.batches[index]
            )
            return count + 1, for_each_client(step, result, data, count < orders.num_steps[index])

        result = tf.cond(
            orders.begins == index,
            lambda: for_each_client(start, earlier),
            lambda: progress.results[index],
        )
        most_steps = tf.reduce_max(orders.num_steps[index])
        return tf.while_loop(lambda count, _: count < most_steps, step_all, (0, result))[1]

    def finish(client: Any, seed: Any, results: Sequence[PassResult], occupied: Any) -> Any:
        outputs = graph.finish(client, results)
        counted = outputs.usable & occupied
        nothing = tf.nest.map_structure(tf.zeros_like, outputs.summed)
        return outputs._replace(summed=select(counted, outputs.summed, nothing))

    unreported = []

    def report() -> tuple[Any, ClientOutputs]:
        outputs = for_each_client(finish, results, orders.occupied)
        summed = tf.nest.map_structure(lambda t: tf.reduce_sum(t, axis=0), outputs.summed)
        unreported.append(specs_of(outputs._replace(summed=())))
        return add(progress.total, summed), outputs._replace(summed=())

    results: list[PassResult] = []
    for index in range(len(orders.batches)):
        results.append(advance_pass(index, results))
    total, outputs = tf.cond(orders.reports, report, lambda: (progress.total, zeros(unreported[0])))
    return Progress(results, total), outputs


def _vectorized(function: Callable[..., Any], *stacked: Any) -> Any:
    """`function` on each slot of its arguments, as one batched computation."""
    tensors = tf.nest.flatten(stacked)
    num_slots = tensors[0].shape[0]
    outputs = []

    def flat_function(slot: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        outputs.append(function(*tf.nest.pack_sequence_as(stacked, slot)))
        # `vectorized_map` cannot return a tensor of the enclosing graph as it is.
        return [tf.identity(tensor) for tensor in tf.nest.flatten(outputs[-1])]

    if num_slots == 1:
        flat = [tensor[None] for tensor in flat_function([tensor[0] for tensor in tensors])]
    else:
        flat = tf.vectorized_map(flat_function, tensors, warn=False)
    shapes = [[num_slots, *tensor.shape] for tensor in tf.nest.flatten(outputs[-1])]
    return tf.nest.pack_sequence_as(outputs[-1], list(map(tf.ensure_shape, flat, shapes)))
