"""What a run folder says about its run, finished or not."""

from __future__ import annotations

import dataclasses
import functools
import math
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .. import run_folder
from .scores import client_scores
from .tables import read_cells, read_table

EPSILONS = _EPSILON, _NOMINAL_EPSILON = ("privacy/epsilon", "privacy/nominal_epsilon")

_NUMERIC = re.compile(
    r"seconds$|(train|eval|eval_train|validation|clients|finalizer|bytes)/"
    r"|privacy/(\w*epsilon|delta)$"
)
LAST_ROUNDS = 3


class Series(NamedTuple):
    """A metric in the rounds that have it. `values` is `[rounds]`, or `[seeds, rounds]`."""

    rounds: np.ndarray
    values: np.ndarray

    def final(self, metric: str) -> np.ndarray:
        """The last value. Training metrics vary with the cohort: the mean of their last tenth."""
        count = math.ceil(len(self.rounds) / 10) if metric.startswith("train/") else 1
        with np.errstate(all="ignore"):
            return self.values[..., -count:].mean(-1)


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """A run as far as it has come.

    Attributes:
        description: The content of `run.json`.
        rounds: The last round in `metrics.csv`, or 0.
        metrics: The columns of `metrics.csv` that measure the run. With a `privacy_seed`,
            epsilon is under `privacy/nominal_epsilon`.
        client_ids: The clients in `clients.csv` that have examples, if there is such a file.
        client_scores: Their scores, by metric.
    """

    folder: Path
    description: dict[str, Any] = dataclasses.field(repr=False)
    rounds: int
    metrics: dict[str, Series] = dataclasses.field(repr=False)
    client_ids: list[str] = dataclasses.field(repr=False)
    client_scores: dict[str, np.ndarray] = dataclasses.field(repr=False)

    @property
    def settings(self) -> dict[str, Any]:
        return self.description["settings"]

    @property
    def is_synthetic(self) -> bool:
        return bool(self.description["data"].get("is_synthetic"))

    @property
    def finished(self) -> bool:
        return self.rounds >= (self.settings.get("total_rounds") or 1)

    @functools.cached_property
    def diverged(self) -> bool:
        """The last three rounds in which clients answered were of no use, or a last loss is not
        finite."""

        def column(name: str, absent: float = 0) -> np.ndarray:
            series = self.metrics.get(name)
            return np.array([absent]) if series is None else series.values

        answered = column("clients/sampled", math.inf) - column("clients/dropped")
        failed = (column("clients/non_finite") >= answered) | (
            column("finalizer/update_non_finite") > 0
        )
        last = failed[np.broadcast_to(answered > 0, failed.shape)][-LAST_ROUNDS:]
        if last.size and last.all():
            return True
        return any(not np.isfinite(column(n)[-1]) for n in self.metrics if n.endswith("/loss"))

    def final(self, metric: str) -> float:
        """See `Series.final`. NaN if the run has no such metric yet."""
        return float(self.metrics[metric].final(metric)) if metric in self.metrics else math.nan


def read_run(folder: str | os.PathLike[str]) -> Run:
    """Reads a run folder, even while it is being written."""
    folder = Path(folder).expanduser()
    description = run_folder.read_description(folder)
    metrics = folder / run_folder.METRICS
    rounds, series = _read_metrics(metrics) if metrics.exists() else (0, {})
    if description["settings"].get("privacy_seed") is not None and _EPSILON in series:
        series[_NOMINAL_EPSILON] = series.pop(_EPSILON)
    return Run(folder, description, rounds, series, *_read_clients(folder / run_folder.CLIENTS))


def find_runs(path: str | os.PathLike[str]) -> list[Path]:
    """`path` if it is a run folder, or else the run folders below it."""
    path = Path(path).expanduser()
    if not path.is_dir():
        raise ValueError(f"{path} is not a folder. Give a run folder, or a folder of them.")
    found, seen = [], set()
    for folder, children, files in os.walk(path, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:  # Links may form a circle.
            children.clear()
        elif run_folder.DESCRIPTION in files:
            found.append(Path(folder))
            children.clear()
        seen.add(real)
        children.sort()
    if not found:
        raise ValueError(
            f"{path} holds no run: there is no {run_folder.DESCRIPTION} in or below it."
        )
    return found


def _read_metrics(path: Path) -> tuple[int, dict[str, Series]]:
    header, rows = read_cells(path)
    header = [name.strip() for name in header]
    if "round" not in header:
        raise ValueError(f"{path} has no column named round in its first row.")

    def numbers(name: str) -> tuple[np.ndarray, np.ndarray]:
        """Which rows have a value, and the values."""
        place = header.index(name)
        cells = [row[place].strip() for row in rows]
        try:
            values = np.fromiter(map(float, filter(None, cells)), float)
        except ValueError as error:
            raise ValueError(f"The column {name} of {path} must hold numbers: {error}.") from None
        return np.fromiter(map(bool, cells), bool), values

    present, rounds = numbers("round")
    if not (present.all() and np.isfinite(rounds).all() and (np.diff(rounds) > 0).all()):
        raise ValueError(f"The rounds in {path} must rise from each row to the next.")
    trained = np.ones(len(rows), bool)
    if "train/num_examples" in header:  # A round with no examples has no loss, not a loss of 0.
        present, examples = numbers("train/num_examples")
        trained[present] = examples != 0
    metrics = {}
    for name in filter(_NUMERIC.match, header):
        present, values = numbers(name)
        kept = present & trained if name.startswith("train/") else present
        if kept.any():
            metrics[name] = Series(rounds if kept.all() else rounds[kept], values[kept[present]])
    return int(rounds.max(initial=0)), metrics


def _read_clients(path: Path) -> tuple[list[str], dict[str, np.ndarray]]:
    rows = read_table(path) if path.exists() else []
    if rows and "client" not in rows[0]:
        raise ValueError(f"{path} has no column named client in its first row.")
    try:
        return client_scores(rows)
    except ValueError as error:
        raise ValueError(f"In {path}, {error}") from None
