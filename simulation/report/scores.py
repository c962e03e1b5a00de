"""What a metric's name says about it, and how its values spread over clients."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

_LOWER_IS_BETTER = re.compile(
    r"loss|error|entropy|perplexity|divergence|hinge|epsilon|(?<![a-z])(r?mse|msle|mae|mape)\b",
    re.IGNORECASE,
)


def lower_is_better(metric: str) -> bool:
    """True of losses and errors, false of accuracies and the like."""
    return bool(_LOWER_IS_BETTER.search(metric))


def scores_among(names: Iterable[str]) -> list[str]:
    """The names that are not counts, starting with the one that papers quote."""
    scores = [name for name in names if not name.rpartition("/")[2].startswith("num_")]
    return sorted(
        scores,
        key=lambda n: (n.count("/"), n.endswith("loss"), not re.search("accuracy|recall", n)),
    )


def short_name(metric: str) -> str:
    return metric.replace("sparse_categorical_accuracy", "accuracy")


class Spread(NamedTuple):
    """One metric over clients, each of which counts once, as in Li et al.'s q-FFL (2020).

    Attributes:
        clients: How many have a finite score. The other fields describe these.
        non_finite: How many were left out for a score that is NaN or infinite.
        deviation: The standard deviation, dividing by `clients`.
        worst_decile: The mean over the worst tenth of the clients, rounded up to a whole client.
        best_decile: The same over the best tenth.
    """

    clients: int
    non_finite: int
    mean: float
    deviation: float
    worst_decile: float
    best_decile: float


def summarize_clients(rows: Iterable[Mapping[str, Any]]) -> dict[str, Spread]:
    """Each score's spread, from a row for each client. Cells are numbers, or numbers as text."""
    return {name: spread_of(name, scores) for name, scores in client_scores(rows)[1].items()}


def client_scores(rows: Iterable[Mapping[str, Any]]) -> tuple[list[str], dict[str, np.ndarray]]:
    """The ids of the clients that have examples, and each of their scores."""

    def number(row: Mapping[str, Any], name: str) -> float:
        cell = row.get(name, "")
        try:
            return math.nan if isinstance(cell, str) and not cell else float(cell)
        except (TypeError, ValueError):
            client = row.get("client")
            raise ValueError(f"{name} of client {client!r} is {cell!r}, not a number.") from None

    rows = [row for row in rows if number(row, "num_examples") != 0]
    names = scores_among({name: None for row in rows for name in row if name != "client"})
    scores = {name: np.array([number(row, name) for row in rows]) for name in names}
    return [str(row.get("client", "")) for row in rows], scores


def worst_first(metric: str, scores: np.ndarray) -> np.ndarray:
    """The order of the scores from worst to best. One that is not finite is the worst."""
    merit = -scores if lower_is_better(metric) else scores
    return np.argsort(np.where(np.isfinite(scores), merit, -np.inf), kind="stable")


def spread_of(metric: str, scores: np.ndarray) -> Spread:
    finite = scores[np.isfinite(scores)]
    if not finite.size:
        return Spread(0, scores.size, *[math.nan] * 4)
    ranked, tenth = finite[worst_first(metric, finite)], math.ceil(finite.size / 10)
    figures = ranked.mean(), ranked.std(), ranked[:tenth].mean(), ranked[-tenth:].mean()
    return Spread(finite.size, scores.size - finite.size, *map(float, figures))
