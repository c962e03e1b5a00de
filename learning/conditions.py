"""Real conditions: dropouts, stragglers and faulty clients. Each wraps any `Algorithm`.

A client's fate is drawn from the seed and its own id, whoever else is in the cohort. Each wrapper
reports how many of the round's clients it affected, under `client_work`.
"""

import dataclasses
from collections.abc import Callable, Collection, Sequence

import numpy as np
import tensorflow as tf

from ..engine import Batch, PassResult, derive_seed, numpy_generator
from . import vectors
from .algorithm import Algorithm, Assignment, Client, ClientOutput, Cohort, Server

Faulty = float | Collection[str]
"""The faulty clients' ids, or the chance that a client is one of them for the whole run."""


def with_dropouts(algorithm: Algorithm, probability: float) -> Algorithm:
    """Each round, each client fails to report with this probability."""
    return _slowed(algorithm, "dropouts", probability, lambda rng: 0.0)


def with_stragglers(algorithm: Algorithm, probability: float, *, drop: bool = False) -> Algorithm:
    """Each round, each client straggles with this probability (Li et al., 2020).

    A straggler gets through a uniformly random share of its batches, at least one, and sends what
    it has. With `drop` the server does not wait for it, which is that paper's FedAvg.
    """
    return _slowed(algorithm, "stragglers", probability, lambda r: 0.0 if drop else 1 - r.random())


def with_flipped_labels(algorithm: Algorithm, faulty: Faulty, num_classes: int) -> Algorithm:
    """Faulty clients train on `num_classes - 1 - y`. For labels that are 0 or 1, give 2."""
    if not num_classes >= 1:
        raise ValueError(f"num_classes must be at least 1, found {num_classes}.")

    def flipped(client: Client, batch: Batch) -> Batch:
        def flip(y: tf.Tensor) -> tf.Tensor:
            return tf.where(client.inputs[1], num_classes - 1 - y, y)

        return batch.with_labels(tf.nest.map_structure(flip, batch.data.y))

    return _marked(algorithm, "flipped_labels", faulty, flipped)


def with_scaled_updates(algorithm: Algorithm, faulty: Faulty, scale: float = -1.0) -> Algorithm:
    """Faulty clients send their model update times `scale`; a negative one flips it."""
    marked = _marked(algorithm, "scaled_updates", faulty, lambda client, batch: batch)

    def finish(client: Client, *results: PassResult) -> ClientOutput:
        output = marked.finish(client, *results)
        name, factor = next(iter(marked.aggregators)), tf.where(client.inputs[1], float(scale), 1.0)
        scaled = vectors.scale(output.messages[name], factor)
        return output._replace(messages={**output.messages, name: scaled})

    return dataclasses.replace(marked, finish=finish)


def _slowed(
    algorithm: Algorithm,
    kind: str,
    probability: float,
    work_share: Callable[[np.random.Generator], float],
) -> Algorithm:
    _check_probability(kind, probability)

    def plan(server: Server, cohort: Cohort) -> tuple[Server, Sequence[Assignment]]:
        server, given = algorithm.plan(server, cohort)
        assignments, count = list(given), 0
        for place, name in enumerate(cohort.names):
            rng = numpy_generator(derive_seed(*cohort.seed, kind, name))
            if rng.random() < probability:
                share = given[place].work_share * work_share(rng)
                assignments[place], count = given[place]._replace(work_share=share), count + 1
        return server.reporting(**{kind: np.int32(count)}), assignments

    return dataclasses.replace(algorithm, plan=plan)


def _marked(
    algorithm: Algorithm, kind: str, faulty: Faulty, batch_view: Callable[[Client, Batch], Batch]
) -> Algorithm:
    """A client's inputs become `(those of the algorithm, whether it is faulty)`."""
    if algorithm.pools:
        raise ValueError("Centralized training has no clients of its own, so none can be faulty.")
    if isinstance(faulty, str):
        raise TypeError(f"Expected a share or a list of client ids, found {faulty!r}.")
    ids, chance = (frozenset(faulty), 0) if isinstance(faulty, Collection) else ((), faulty)
    _check_probability(kind, chance)

    def is_faulty(run_seed: int, name: str) -> np.bool_:
        draw = numpy_generator(derive_seed(run_seed, kind, name)).random()
        return np.bool_(name in ids or draw < chance)

    def plan(server: Server, cohort: Cohort) -> tuple[Server, Sequence[Assignment]]:
        server, given = algorithm.plan(server, cohort)
        marks = [is_faulty(cohort.run_seed, name) for name in cohort.names]
        marked = [a._replace(inputs=(a.inputs, m)) for a, m in zip(given, marks, strict=True)]
        return server.reporting(**{kind: np.int32(sum(marks))}), marked

    unaware = algorithm.seeing(lambda client: client._replace(inputs=client.inputs[0]), batch_view)
    return dataclasses.replace(unaware, plan=plan, needs_ids=True)


def _check_probability(kind: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise ValueError(f"The share of {kind} must be in the range [0, 1], found {value}.")
