"""The traced part of a round: what each client encodes, and what the server makes of it."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from ..engine import (
    SEED_SPEC,
    ClientPass,
    ClientProgram,
    PassResult,
    PureModel,
    Report,
    Traced,
    fold_seed,
)
from ..models import ModelWeights
from . import vectors
from .aggregators import Contribution, Received
from .algorithm import Algorithm, Client, ClientOutput, Server


class Shared(NamedTuple):
    """What every client receives besides the model."""

    broadcast: Any
    aggregators: Mapping[str, Any]
    seed: Any


class Own(NamedTuple):
    """What one client receives. Its memory is the algorithm's and then each aggregator's."""

    inputs: Any
    memory: tuple[Any, Mapping[str, Any]]


class Sums(NamedTuple):
    """`trained` counts the clients that had data. `extras` is by message."""

    trained: Any
    metrics: Mapping[str, Any]
    statistics: Any
    extras: Mapping[str, Any]


class Kept(NamedTuple):
    """What comes home from each client. `observed` is for a hook."""

    stacked: Mapping[str, Any]
    memory: Any
    observed: Any


class Outcome(NamedTuple):
    """The server after its update, which is used only if `applies`."""

    applies: tf.Tensor
    server: Server
    aggregator_states: Mapping[str, Any]
    aggregator_metrics: Mapping[str, Any]
    client_metrics: Mapping[str, Any]


class _Participant(NamedTuple):
    client: Client
    shared: Shared
    aggregator_memory: Mapping[str, Any]
    seed: tf.Tensor


class Exchange:
    """Joins an algorithm to its aggregators. `client` holds the types of a `Client`.

    Attributes:
        message_specs: The types of what each aggregator is given.
    """

    def __init__(
        self, algorithm: Algorithm, model: PureModel, client: Client, observed: bool
    ) -> None:
        self._algorithm = algorithm
        self._aggregators = algorithm.aggregators
        self._model = model
        self._observed = observed
        self.private = any(aggregator.private for aggregator in self._aggregators.values())
        if self.private and len(self._aggregators) > 1:
            raise ValueError(
                f"This algorithm sends the messages {list(self._aggregators)}, but a privacy "
                "guarantee covers only one. Use an algorithm that sends just a model update."
            )
        self._moving = model.moving_statistics()
        self.message_specs, moved = Traced(self._without_data, client).output_specs
        self.statistics_specs, self._num_moved = [] if self.private else moved, len(moved)
        if list(self.message_specs) != list(self._aggregators):
            raise ValueError(
                f"The algorithm sends {list(self.message_specs)} but has aggregators for "
                f"{list(self._aggregators)}."
            )

    def _without_data(self, client: Client) -> tuple[Any, Any]:
        results: list[PassResult] = []
        for each in self._algorithm.passes:
            results.append(PassResult.first(each.start(client, *results), self._model))
        return self._outgoing(client, self._algorithm.finish(client, *results))

    def _outgoing(self, client: Client, output: ClientOutput) -> tuple[dict[str, Any], list[Any]]:
        """The messages, and how far the statistics moved. In private those end the message."""
        before, after = client.weights.non_trainable, output.non_trainable
        moved = [
            tf.cast(before[index] - after[index], tf.float32) for index in self._moving if after
        ]
        if self.private:
            return {name: [*value, *moved] for name, value in output.messages.items()}, moved
        return {name: list(value) for name, value in output.messages.items()}, moved

    def client_program(self) -> ClientProgram:
        def make_client(weights: ModelWeights, shared: Shared, own: Own, seed: Any) -> _Participant:
            client = Client(
                weights, shared.broadcast, own.memory[0], own.inputs, fold_seed(seed, 0)
            )
            return _Participant(client, shared, own.memory[1], fold_seed(seed, 1))

        def for_participant(each: ClientPass) -> ClientPass:
            return ClientPass(
                lambda participant, *earlier: each.start(participant.client, *earlier),
                lambda participant, state, batch: each.step(participant.client, state, batch),
                each.split,
                each.batches,
            )

        row_sparse = self._algorithm.row_sparse and not self._observed
        row_sparse &= all(a.keeps_zero_rows and not a.stacks for a in self._aggregators.values())
        passes = [for_participant(each) for each in self._algorithm.passes]
        return ClientProgram(make_client, passes, self._report, row_sparse)

    def _report(self, participant: _Participant, *results: PassResult) -> Report:
        client, shared = participant.client, participant.shared
        output = self._algorithm.finish(client, *results)
        messages, moved = self._outgoing(client, output)
        weight = tf.cast(output.weight, tf.float32)
        trained = tf.cast(sum(result.num_steps for result in results) > 0, tf.float32)
        summed, extras, stacked, memory = {}, {}, {}, {}
        for number, (name, aggregator) in enumerate(self._aggregators.items()):
            contribution = Contribution(
                messages[name],
                weight,
                participant.aggregator_memory[name],
                fold_seed(participant.seed, number),
                fold_seed(shared.seed, number),
                trained,
            )
            encoded = aggregator.encode(shared.aggregators[name], contribution)
            memory[name] = encoded.memory
            if aggregator.stacks:
                stacked[name] = list(encoded.value), encoded.extras
            else:
                summed[name], extras[name] = list(encoded.value), encoded.extras
        metrics = OrderedDict((name, result.metrics) for name, result in output.metrics.items())
        observed = (dict(output.messages), weight, metrics) if self._observed else ()
        return Report(
            vectors.all_finite([messages, moved, weight, output.memory]),
            Sums(trained, metrics, [] if self.private else moved, extras),
            summed,
            Kept(stacked, (output.memory, memory), observed),
        )

    def server_step(
        self, server: Server, shared: Shared, sums: Sums, reduced: Mapping[str, Any], noise: Any
    ) -> Outcome:
        """`reduced` has each message's `(value, extras)`, summed or stacked."""
        decoded = {
            name: aggregator.decode(
                shared.aggregators[name],
                Received._make(
                    [
                        *reduced[name],
                        self.message_specs[name],
                        fold_seed(shared.seed, number),
                        noise,
                    ]
                ),
            )
            for number, (name, aggregator) in enumerate(self._aggregators.items())
        }
        aggregates = {name: list(each.value) for name, each in decoded.items()}
        applies = vectors.all_finite(aggregates) & (self.private | (sums.trained > 0))
        moved = vectors.divide(sums.statistics, sums.trained)
        if self.private:
            ((name, value),) = aggregates.items()
            first = len(value) - self._num_moved
            aggregates, moved = {name: value[:first]}, value[first:]
        statistics = list(server.weights.non_trainable)
        for index, change in zip(self._moving if moved else (), moved, strict=True):
            statistics[index] -= tf.cast(change, statistics[index].dtype)
            if "variance" in self._model.model.non_trainable_variables[index].name:
                statistics[index] = tf.maximum(statistics[index], 0)  # Noise can take it below.
        server = server._replace(weights=server.weights._replace(non_trainable=statistics))
        return Outcome(
            applies,
            self._algorithm.update(server, aggregates),
            {name: each.state for name, each in decoded.items()},
            {name: each.metrics for name, each in decoded.items()},
            OrderedDict((name, self._model.finalize(t)) for name, t in sums.metrics.items()),
        )

    def encoded_specs(self, name: str, state: Any, memory: Any) -> Any:
        """The types of one client's `(value, extras)` for a message."""
        weight: Any = tf.TensorSpec([], tf.float32)
        contribution = Contribution(self.message_specs[name], weight, memory, SEED_SPEC, SEED_SPEC)
        value, extras, _ = Traced(self._aggregators[name].encode, state, contribution).output_specs
        return list(value), extras
