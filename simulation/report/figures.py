"""What the figures of a report show, as plain numbers. `drawing` turns them into pictures."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .comparison import (
    SPLITS,
    Comparison,
    Curve,
    describe,
    grouped,
    in_order,
    mean_and_deviation,
    setting_text,
)
from .runs import EPSILONS, Series
from .scores import lower_is_better, scores_among, short_name, worst_first

MAX_PANELS = 12
_NAMED_CURVES, _POINTS, _UNNAMED_POINTS, _MAX_HEAT_MAPS = 10, 1000, 100, 24
_CURVES = "Learning curves"
_SPLIT_NAMES = {"eval": "test", "train": "training", "eval_train": "global training", "privacy": ""}
_COSTS = {"seconds": ("seconds", "Seconds of training"), "bytes": ("bytes/", "Bytes up and down")}


class Line(NamedTuple):
    """One without a label is drawn faintly, behind the others."""

    label: str | None
    x: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    diverged: bool


@dataclasses.dataclass(frozen=True)
class Texts:
    """`stamp` is printed on the figure, to say that the data is synthetic."""

    heading: str
    caption: str
    title: str
    stamp: str
    x_label: str
    y_label: str


@dataclasses.dataclass(frozen=True)
class LineChart(Texts):
    """`labels` has every name in the task's legends, so that each keeps its colour."""

    panels: dict[str, list[Line]]
    labels: list[str]
    may_be_logarithmic: bool


@dataclasses.dataclass(frozen=True)
class HeatMap(Texts):
    """`values` and `notes` are `[y, x]`. A cell with no value is NaN."""

    x_ticks: list[str]
    y_ticks: list[str]
    values: np.ndarray
    notes: np.ndarray
    metric: str
    lower_is_better: bool


Chart = LineChart | HeatMap


def charts_of(comparison: Comparison, panels: str | None, costs: bool) -> dict[str, Chart]:
    """The charts that have something to show, by name. `costs` adds seconds and bytes."""
    plot = _Plotter(comparison, panels if panels in comparison.differing else None)
    usual = [name for split in SPLITS for name in (*comparison.scores(split)[:1], f"{split}/loss")]
    main = comparison.featured(*usual)
    charts: dict[str, Chart | None] = {}
    for metric in dict.fromkeys(filter(None, [main, *usual])):
        charts[f"{metric}-rounds"] = plot.over_time(_CURVES, metric, None, "Round")
    for name, (cost, x_label) in _COSTS.items():
        if main and costs:
            charts[f"{main}-{name}"] = plot.over_time(_CURVES, main, cost, x_label)
    for number, heat_map in enumerate(_heat_maps(comparison), 1):
        charts["heat_map" + (f"-{number}" if number > 1 else "")] = heat_map
    runs = (run for curve in comparison.curves for run in curve.runs)
    scored = scores_among({name: None for run in runs for name in run.client_scores})
    for metric in dict.fromkeys([*scored[:1], "loss"]):
        charts[f"{metric}-clients"] = plot.over_clients(metric)
    for metric in EPSILONS:
        charts[f"{metric}-rounds"] = plot.over_time("Privacy spent", metric, None, "Round")
    return {name: chart for name, chart in charts.items() if chart}


class _Plotter:
    def __init__(self, comparison: Comparison, panels: str | None) -> None:
        self._comparison, self._panels = comparison, panels
        self._label = {curve: comparison.label(curve, panels) for curve in comparison.curves}
        best = list(dict.fromkeys(map(self._label.get, comparison.ranked)))[:_NAMED_CURVES]
        self._named = [label for label in dict.fromkeys(self._label.values()) if label in best]

    def over_time(
        self, heading: str, metric: str, cost: str | None, x_label: str
    ) -> LineChart | None:
        return self._chart(heading, x_label, _title(metric), lambda c: c.series(metric, cost))

    def over_clients(self, metric: str) -> LineChart | None:
        percent = np.linspace(0, 100, 201)

        def quantiles(curve: Curve) -> Series | None:
            scores = (run.client_scores.get(metric, np.zeros(0)) for run in curve.runs)
            finite = [kept for each in scores if (kept := each[np.isfinite(each)]).size]
            ranked = [each[worst_first(metric, each)] for each in finite]
            rows = [r[np.minimum(percent * len(r) // 100, len(r) - 1).astype(int)] for r in ranked]
            return Series(percent, np.stack(rows)) if rows else None

        x_label = "Clients, from worst to best (%)"
        return self._chart("Spread over clients", x_label, _title(metric), quantiles)

    def _chart(
        self, heading: str, x_label: str, y_label: str, series_of: Callable[[Curve], Series | None]
    ) -> LineChart | None:
        comparison, setting = self._comparison, self._panels or ""
        drawn = {curve: series for curve in comparison.curves if (series := series_of(curve))}
        if not drawn:
            return None
        panels = {}
        by_value = grouped(drawn, lambda curve: curve.settings.get(setting))
        for value in sorted(by_value, key=in_order):
            title = f"{setting}={setting_text(value)}" if setting else ""
            panels[title] = [self._line(curve, drawn[curve]) for curve in by_value[value]]
        notes = [f"{y_label} against {x_label[0].lower()}{x_label[1:]}."]
        if any(len(series.values) > 1 for series in drawn.values()):
            notes.append("Mean over seeds, ± one standard deviation.")
        if any(len(series.rounds) > _POINTS for series in drawn.values()):
            notes.append(f"Long runs are averaged over {_POINTS:,} windows.")
        if any(self._label[curve] not in self._named for curve in drawn):
            notes.append(f"The best {_NAMED_CURVES} by {comparison.criterion} are in colour.")
        if "nominal" in y_label.lower():
            notes.append("The noise came from a known seed, so this is no guarantee.")
        texts = heading, " ".join(notes), comparison.task, _stamp(list(drawn)), x_label, y_label
        return LineChart(*texts, panels, self._named, heading == _CURVES)

    def _line(self, curve: Curve, series: Series) -> Line:
        label = self._label[curve] if self._label[curve] in self._named else None
        count = len(series.rounds)
        windows = min(count, _UNNAMED_POINTS if label is None else _POINTS)
        starts = np.arange(windows) * count // windows
        with np.errstate(all="ignore"):
            x, values = (
                np.add.reduceat(a, starts, -1) / np.diff(starts, append=count) for a in series
            )
        return Line(label, x, *mean_and_deviation(values), curve.diverged)


def _heat_maps(comparison: Comparison) -> Iterator[HeatMap]:
    """Over the two settings with the most values, for each combination of the others."""
    metric = comparison.criterion
    if len(comparison.telling) < 2 or metric is None:
        return

    def values_of(name: str, curves: list[Curve]) -> list[object]:
        return sorted({curve.settings.get(name) for curve in curves}, key=in_order)

    def suitability(name: str) -> tuple[bool, int]:
        values = values_of(name, comparison.curves)
        return isinstance(values[-1], float), len(values)

    widest = sorted(comparison.telling, key=suitability)[-2:]
    x_name, y_name = (name for name in comparison.telling if name in widest)
    others = [name for name in comparison.telling if name not in widest]
    facets = grouped(comparison.curves, lambda curve: describe(curve.settings, others))
    for facet, curves in list(facets.items())[:_MAX_HEAT_MAPS]:
        xs, ys = values_of(x_name, curves), values_of(y_name, curves)
        if min(len(xs), len(ys)) < 2 or 2 * len(curves) <= len(xs) * len(ys):
            continue
        values = np.full((len(ys), len(xs)), math.nan)
        notes = np.full(values.shape, "", object)
        for curve in curves:
            cell = ys.index(curve.settings.get(y_name)), xs.index(curve.settings.get(x_name))
            if curve.diverged:
                notes[cell] = "diverged"
            else:
                values[cell] = mean_and_deviation(curve.final(metric))[0]
                notes[cell] = "" if curve.finished else "unfinished"
        caption = f"Final {_title(metric).lower()}, mean over seeds. The best cell is outlined."
        if len(facets) > _MAX_HEAT_MAPS:
            caption += f" Of {len(facets)} such grids, the first {_MAX_HEAT_MAPS} are shown."
        title = ", ".join(filter(None, [comparison.task, facet]))
        texts = "Sweep", caption, title, _stamp(curves), x_name, y_name
        ticks = list(map(setting_text, xs)), list(map(setting_text, ys))
        yield HeatMap(*texts, *ticks, values, notes, _title(metric), lower_is_better(metric))


def _stamp(curves: list[Curve]) -> str:
    synthetic = [curve.is_synthetic for curve in curves]
    return "SYNTHETIC DATA" if all(synthetic) else "PARTLY SYNTHETIC DATA" if any(synthetic) else ""


def _title(metric: str) -> str:
    """`eval/sparse_categorical_accuracy` is "Test accuracy"."""
    split, _, name = metric.partition("/") if "/" in metric else ("", "", metric)
    name = short_name(name).replace("_", " ")
    title = f"{_SPLIT_NAMES.get(split, split)} {name}".strip()
    return title[:1].upper() + title[1:]
