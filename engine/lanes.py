"""The CPU path: a thread for each lane, each calling one graph that runs a whole client."""

from __future__ import annotations

import concurrent.futures
import functools
import threading
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ..baselines.traced import Traced
from ..mesh import Placement, usable_cores
from ..models import ModelWeights
from . import kernels
from .client_graph import ClientInputs, ClientOutputs
from .execution import LaneFunction
from .feeds import POSITIONS
from .lane_thread import LaneThread
from .nests import add
from .program import PassResult
from .round_work import RoundSpecs, RoundWork, blaming, deal


class Lanes:
    """Runs rounds of one client graph. Each lane adds up its own clients, in a fixed order."""

    def __init__(self, specs: RoundSpecs, placement: Placement) -> None:
        self._graph = graph = specs.graph
        self._devices = placement.lanes
        self._threads = [LaneThread() for _ in self._devices]
        self._nothing = specs.nothing
        # Sums go from client to client as flat lists: rebuilding a nest holds up the other lanes.
        self._zeros = tf.nest.flatten(specs.nothing)
        feeds = [(reader.array_specs, POSITIONS) for reader in graph.readers]
        row_ids = [POSITIONS for _ in graph.fetched]
        self._client = LaneFunction(
            self._trace_client,
            *specs.arguments,
            feeds,
            row_ids,
            self._zeros,
            results=specs.outputs,
            cpu=graph.model.on_cpu,
        )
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
                return count + 1, kernels.after_step(result) if graph.model.on_cpu else result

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
        hands = deal(work.costs, min(len(self._devices), len(work.jobs)))
        cores = max(1, usable_cores() // len(hands))
        lanes = [
            thread.submit(functools.partial(self._run_lane, work, device, ranks, stop), cores)
            for thread, device, ranks in zip(self._threads, self._devices, hands, strict=False)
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
            with tf.device(device), blaming(work.jobs[rank]):
                outputs = self._client(work.weights, work.shared, inputs, arrays, row_ids, total)
            if outputs.usable:
                total = outputs.summed
            work.hand_in(rank, row_ids, outputs)
        return total
