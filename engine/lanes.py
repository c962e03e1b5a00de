"""The CPU path: a thread for each lane, each calling one graph that runs a whole client."""

from __future__ import annotations

import concurrent.futures
import functools
import threading
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context

from ..baselines.traced import Traced
from ..mesh import Placement
from ..models import ModelWeights
from . import kernels
from .client_graph import ClientInputs, ClientOutputs
from .execution import call_options, calling_with
from .feeds import POSITIONS
from .nests import add
from .program import PassResult
from .round_work import RoundSpecs, RoundWork, blaming, deal


def _set_up_thread() -> None:
    """Turns off Grappler's memory optimizer for the calls that this thread makes.

    It rewrites large sums to use named scratch variables, which concurrent calls would share.
    """
    options = context.context().function_call_options
    config = tf.compat.v1.ConfigProto.FromString(options.config_proto_serialized)
    rewrites = config.graph_options.rewrite_options
    rewrites.memory_optimization = rewrites.NO_MEM_OPT
    options.config_proto_serialized = config


class Lanes:
    """Runs rounds of one client graph. Each lane adds up its own clients, in a fixed order."""

    def __init__(self, specs: RoundSpecs, placement: Placement) -> None:
        self._graph = graph = specs.graph
        self._devices = placement.lanes
        self._threads = concurrent.futures.ThreadPoolExecutor(
            len(self._devices), "fedsuite-lane", _set_up_thread
        )
        self._nothing = specs.nothing
        # Sums go from client to client as flat lists: rebuilding a nest holds up the other lanes.
        self._zeros = tf.nest.flatten(specs.nothing)
        feeds = [(reader.array_specs, POSITIONS) for reader in graph.readers]
        row_ids = [POSITIONS for _ in graph.fetched]
        self._client = Traced(self._trace_client, *specs.arguments, feeds, row_ids, self._zeros)
        self._options = call_options(self._client.concrete.graph)
        self._add = Traced(add, self._zeros, self._zeros)

    def _trace_client(
        self,
        weights: ModelWeights,
        shared: Any,
        inputs: ClientInputs,
        feeds: Sequence[Any],
        row_ids: Sequence[tf.Tensor],
        total: Any,
    ) -> ClientOutputs:
        graph = self._graph
        client = graph.client(weights, shared, inputs)

        def run_pass(index: int, first: PassResult) -> PassResult:
            arrays, positions = feeds[index]

            def step(count: tf.Tensor, result: PassResult) -> tuple[tf.Tensor, PassResult]:
                data = graph.read(index, arrays, positions[count], inputs.seed, row_ids)
                result = graph.step(index, client, result, data, inputs.seed)
                return count + 1, kernels.after_step(result)

            return tf.while_loop(
                lambda count, _: count < tf.size(positions), step, (0, first), parallel_iterations=1
            )[1]

        results: list[PassResult] = []
        for index in range(len(feeds)):
            results.append(run_pass(index, graph.start(index, client, results)))
        outputs = graph.finish(client, results)
        return outputs._replace(summed=add(tf.nest.flatten(outputs.summed), total))

    def run(self, work: RoundWork) -> Any:
        """The sum over the round's usable clients."""
        stop = threading.Event()
        hands = zip(self._devices, deal(work.costs, len(self._devices)), strict=True)
        lanes = [
            self._threads.submit(self._run_lane, work, device, ranks, stop)
            for device, ranks in hands
            if ranks
        ]
        try:
            concurrent.futures.wait(lanes, return_when=concurrent.futures.FIRST_EXCEPTION)
        finally:
            stop.set()
            concurrent.futures.wait(lanes)
        total = functools.reduce(self._add, [lane.result() for lane in lanes])
        return tf.nest.pack_sequence_as(self._nothing, total)

    def _run_lane(
        self, work: RoundWork, device: str, ranks: Sequence[int], stop: threading.Event
    ) -> Any:
        total = self._zeros
        for rank in ranks:
            if stop.is_set():
                break
            inputs, feeds, row_ids = work.load(rank)
            arrays = [(feed.arrays, feed.positions) for feed in feeds]
            with tf.device(device), calling_with(self._options), blaming(work.jobs[rank]):
                outputs = self._client(work.weights, work.shared, inputs, arrays, row_ids, total)
            if outputs.usable:
                total = outputs.summed
            work.hand_in(rank, row_ids, outputs)
        return total
