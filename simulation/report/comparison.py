"""Sorts runs by task, joins those that differ only by seed, and names what is left."""

from __future__ import annotations

import collections
import dataclasses
import functools
import math
import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from .runs import Run, Series
from .scores import lower_is_better, scores_among

SPLITS = ("eval", "validation", "train", "eval_train")

_NOT_COMPARED = ("seed", "output_dir", "cache_dir", "rounds_per_checkpoint", "tensorboard")
_SPEAK_FOR_THEMSELVES = ("preset", "algorithm", "aggregator", "model", "folder")
_FINGERPRINT = "data fingerprint"

T = TypeVar("T")


@dataclasses.dataclass(frozen=True, eq=False)
class Curve:
    """Runs that differ only by seed."""

    settings: dict[str, Any]
    runs: list[Run]

    @property
    def is_synthetic(self) -> bool:
        return any(run.is_synthetic for run in self.runs)

    @property
    def diverged(self) -> bool:
        return any(run.diverged for run in self.runs)

    @property
    def finished(self) -> bool:
        return all(run.finished for run in self.runs)

    def series(self, metric: str, against: str | None = None) -> Series | None:
        """In the rounds that all seeds have, so that a mean is of the same seeds throughout.

        With `against`, such as `bytes/up`, rounds give way to the mean running total of the
        columns whose names start so.
        """
        runs = [run for run in self.runs if metric in run.metrics]
        if not runs:
            return None
        each = [run.metrics[metric] for run in runs]
        common = functools.partial(np.intersect1d, assume_unique=True)
        rounds = functools.reduce(common, (series.rounds for series in each))
        values = np.stack([s.values[np.searchsorted(s.rounds, rounds)] for s in each])
        if against:
            rounds = np.mean([spent(run, against, rounds) for run in runs], axis=0)
        return Series(rounds, values) if np.isfinite(rounds).any() else None

    def final(self, metric: str) -> np.ndarray:
        """Each seed's final value; empty if there is none."""
        series = self.series(metric)
        return np.zeros(0) if series is None else series.final(metric)


def spent(run: Run, cost: str, rounds: np.ndarray) -> np.ndarray:
    """The sum, up to each of `rounds`, of the columns that start with `cost`; NaN if none does."""
    totals = [
        np.append(0, series.values.cumsum())[np.searchsorted(series.rounds, rounds, "right")]
        for name, series in run.metrics.items()
        if name.startswith(cost)
    ]
    return np.sum(totals, axis=0) if totals else np.full(len(rounds), math.nan)


@dataclasses.dataclass(frozen=True, eq=False)
class Comparison:
    """The curves of one task. `metric`, if the task has it, is the one to feature."""

    task: str
    curves: list[Curve]
    metric: str | None = None

    @functools.cached_property
    def metrics(self) -> list[str]:
        runs = (run for curve in self.curves for run in curve.runs)
        return list({name: None for run in runs for name in run.metrics})

    def scores(self, split: str) -> list[str]:
        return scores_among(name for name in self.metrics if name.startswith(f"{split}/"))

    def featured(self, *candidates: str) -> str | None:
        """The metric that was asked for, or else the first candidate that there is."""
        return next((name for name in (self.metric, *candidates) if name in self.metrics), None)

    @functools.cached_property
    def criterion(self) -> str | None:
        """What settings are ranked by: never the test split, unless that was asked for."""
        return self.featured(*self.scores("validation"), "train/loss")

    @functools.cached_property
    def ranked(self) -> list[Curve]:
        """From best to worst, with those that diverged last."""
        metric = self.criterion or ""

        def badness(curve: Curve) -> tuple[bool, float]:
            score = mean_and_deviation(curve.final(metric))[0]
            score = float(score if lower_is_better(metric) else -score)
            return curve.diverged, score if math.isfinite(score) else math.inf

        return sorted(self.curves, key=badness)

    @functools.cached_property
    def differing(self) -> list[str]:
        return _differing([curve.settings for curve in self.curves])

    @functools.cached_property
    def telling(self) -> list[str]:
        """Enough of the differing settings to tell the curves apart."""
        return _telling([curve.settings for curve in self.curves])

    @functools.cached_property
    def partly_synthetic(self) -> bool:
        return len({curve.is_synthetic for curve in self.curves}) > 1

    def label(self, curve: Curve, without: str | None = None) -> str:
        names = [name for name in self.telling if name != without]
        label = describe(curve.settings, names) or str(curve.settings.get("algorithm", self.task))
        return label + (" (synthetic)" if self.partly_synthetic and curve.is_synthetic else "")


def compare(runs: Sequence[Run], metric: str | None = None) -> list[Comparison]:
    names = names_of(runs)
    # Data is known by its fingerprint, wherever it lay.
    data = {_fingerprint(run): run.settings.get("data") for run in runs}

    def compared(run: Run) -> dict[str, Any]:
        settings = run.settings | {"data": data[_fingerprint(run)], _FINGERPRINT: _fingerprint(run)}
        if settings.get("privacy_seed") is not None:
            settings["privacy_seed"] = "known"
        return {
            name: value if isinstance(value, int | float) else str(value)
            for name, value in settings.items()
            if name not in _NOT_COMPARED and value is not None
        }

    curves = []
    for alike in grouped(runs, lambda run: frozenset(compared(run).items())).values():
        settings = compared(alike[0])
        if len({str(run.settings.get("seed")) for run in alike}) == len(alike):
            curves.append(Curve(settings, alike))
        else:  # A repeat of a seed is no new sample, and would narrow the band.
            curves += [Curve(settings | {"folder": names[run]}, [run]) for run in alike]
    comparisons = []
    for task, of_task in grouped(curves, lambda curve: str(curve.settings.get("task"))).items():
        telling = _telling([curve.settings for curve in of_task])
        of_task.sort(key=lambda curve: [in_order(curve.settings.get(name)) for name in telling])
        comparisons.append(Comparison(task, of_task, metric))
    return comparisons


def names_of(runs: Sequence[Run]) -> dict[Run, str]:
    """Each run's path from the folder that holds them all."""
    paths = [Path(os.path.abspath(run.folder)) for run in runs]
    home = os.path.commonpath([path.parent for path in paths])
    return {run: path.relative_to(home).as_posix() for run, path in zip(runs, paths, strict=True)}


def describe(settings: Mapping[str, Any], names: Iterable[str]) -> str:
    return ", ".join(
        ("" if name in _SPEAK_FOR_THEMSELVES else f"{name}=".replace("learning_rate", "lr"))
        + setting_text(settings[name])
        for name in names
        if name in settings
    )


def setting_text(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else "unset" if value is None else str(value)


def in_order(value: Any) -> tuple[int, Any]:
    """A sort key for settings, whatever their types."""
    return (0, 0) if value is None else (2, value) if isinstance(value, str) else (1, value)


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> dict[Any, list[T]]:
    groups = collections.defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def mean_and_deviation(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Over seeds, the first axis. The deviation is the sample's, so one seed has NaN."""
    unknown = np.full(values.shape[1:], math.nan)
    with np.errstate(all="ignore"):
        mean = values.mean(0) if len(values) else unknown
        return mean, values.std(0, ddof=1) if len(values) > 1 else unknown


def _fingerprint(run: Run) -> str:
    return str(run.description["data"]["fingerprint"])[:12]


def _differing(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    names = {name: None for each in settings for name in each}
    return [name for name in names if len({each.get(name) for each in settings}) > 1]


def _telling(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """Names are tried before numbers, which often just follow from a name."""

    def priority(name: str) -> tuple[bool, ...]:
        is_number = not any(isinstance(each.get(name), str) for each in settings)
        return name in (_FINGERPRINT, "folder"), is_number, name != "preset"

    chosen, kinds = [], 1
    for name in sorted(_differing(settings), key=priority):
        count = len({tuple(map(each.get, [*chosen, name])) for each in settings})
        if count > kinds:
            chosen, kinds = [*chosen, name], count
    return chosen
