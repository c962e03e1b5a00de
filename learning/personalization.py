"""Scores each client's own model on its own test data, beside the global model."""

from __future__ import annotations

import dataclasses
import functools
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ..engine import ClientPass, ClientProgram, Job, PassResult, Report, Runner
from ..models import ModelWeights
from . import vectors
from .algorithm import Client, Personalization
from .cohort import as_clients, client_seeds, id_of, names_of
from .passes import evaluation, even_batches, odd_batches
from .setup import Setup, to_numpy


class PersonalizedMetrics(NamedTuple):
    """Metrics of the global model (`before`) and of each client's own (`after`).

    Attributes:
        before: Pooled over the examples of all clients.
        after: The same.
        per_client: For each client in the order given, its `client` name, `before` and `after`.
        non_finite: Clients whose metrics were not finite. They are left out of the pooled ones.
    """

    before: Mapping[str, Any]
    after: Mapping[str, Any]
    per_client: list[Mapping[str, Any]]
    non_finite: list[str]


class PersonalEvaluator:
    """Runs a `Personalization`. `client` holds the types of a `Client`."""

    def __init__(self, setup: Setup, personalization: Personalization, client: Client) -> None:
        self._setup = setup
        self._personalization = personalization
        self._client = client
        self._runner = functools.cache(self._make_runner)

    def run(
        self,
        weights: ModelWeights,
        test_data: Iterable[Any],
        train_data: Iterable[Any] | None = None,
        broadcast: Any = (),
        memory_of: Callable[[str], Any] = lambda name: (),
    ) -> PersonalizedMetrics:
        tests = as_clients(test_data)
        trains = tests if train_data is None else _paired(as_clients(train_data), tests)
        names = names_of(tests)
        seeds = client_seeds(self._setup.seed, 0, names)
        jobs = [
            Job(name, {"train": train, "test": test}, seed, functools.partial(memory_of, name))
            for name, train, test, seed in zip(names, trains, tests, seeds, strict=True)
        ]
        totals: dict[int, Any] = {}
        halves = train_data is None and bool(self._personalization.passes)
        pooled = self._runner(halves).run(weights, broadcast, jobs, totals.__setitem__).sums
        per_client: list[Mapping[str, Any]] = [
            OrderedDict(client=name, **self._values(totals[place]))
            for place, name in enumerate(names)
        ]
        non_finite = [n for place, n in enumerate(names) if not vectors.all_finite(totals[place])]
        values = self._values(pooled)
        return PersonalizedMetrics(values["before"], values["after"], per_client, non_finite)

    def _values(self, totals: Mapping[str, Any]) -> dict[str, Any]:
        return {name: to_numpy(self._setup.finalize(each)) for name, each in totals.items()}

    def _make_runner(self, halves: bool) -> Runner:
        def on(split: str, half: Any, passes: Sequence[ClientPass]) -> list[ClientPass]:
            changes = {"split": split, "batches": half} if halves else {"split": split}
            return [dataclasses.replace(each, **changes) for each in passes]

        def make_client(weights: ModelWeights, broadcast: Any, memory: Any, seed: Any) -> Client:
            return Client(weights, broadcast, memory, (), seed)

        adapting, own_weights = self._personalization.passes, self._personalization.weights
        scoring = [evaluation(own_weights), evaluation()]
        passes = on("train", even_batches, adapting) + on("test", odd_batches, scoring)
        program = ClientProgram(make_client, passes, _report)
        setup, client = self._setup, self._client
        return Runner(setup.model, program, setup.placement, client.broadcast, client.memory)


def _report(client: Client, *results: PassResult) -> Report:
    totals = OrderedDict(before=results[-1].metrics, after=results[-2].metrics)
    finite = vectors.all_finite(totals)
    pooled = tf.nest.map_structure(lambda t: tf.where(finite, t, tf.zeros_like(t)), totals)
    return Report(tf.constant(True), pooled, {}, totals)


def _paired(trains: list[Any], tests: list[Any]) -> list[Any]:
    if len(trains) != len(tests):
        raise ValueError(
            f"Found test data of {len(tests)} clients, training data of {len(trains)}."
        )
    for place, ids in enumerate(zip(map(id_of, trains), map(id_of, tests), strict=True)):
        if None not in ids and ids[0] != ids[1]:
            raise ValueError(
                f"Place {place} has the training data of client {ids[0]} but the test data of "
                f"client {ids[1]}. List both in the same order."
            )
    return trains
