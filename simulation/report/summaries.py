"""What the tables of a report say."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .comparison import Comparison, Curve, mean_and_deviation, setting_text, spent
from .markup import Estimate, Table
from .runs import EPSILONS, Run
from .scores import spread_of, worst_first

_MOST_UNRANKED = 10
_WORST_CLIENTS, _CURVES_WITH_WORST_CLIENTS = 5, 10


def tables_of(comparison: Comparison, names: Mapping[Run, str]) -> dict[str, Table]:
    """The tables that have rows, by name."""
    curves = comparison.curves
    is_ranked = len(curves) > _MOST_UNRANKED and comparison.criterion
    tables = {
        "results": Table(
            "Results",
            "Mean ± standard deviation over seeds, at the last round that all of them have. "
            "Training metrics are means over the last tenth of the rounds."
            + (f" The best by {comparison.criterion} come first." if is_ranked else ""),
            [_result(comparison, curve) for curve in (comparison.ranked if is_ranked else curves)],
        ),
        "spread": Table(
            "Scores over clients",
            "Each client counts once. A decile is the mean over that tenth of the clients.",
            [row for curve in curves for row in _spreads(comparison, curve)],
        ),
        "worst_clients": Table(
            "The clients with the worst scores",
            f"For the first seed of up to {_CURVES_WITH_WORST_CLIENTS} settings.",
            list(_worst_clients(comparison, names)),
        ),
        "differences": Table(
            "What differs between the runs",
            "",
            [
                _heading(comparison, curve) | _settings(curve, comparison.differing)
                for curve in curves
                if comparison.differing
            ],
        ),
        "settings": Table(
            "Settings that all runs share",
            "",
            [
                {"setting": name, "value": setting_text(value)}
                for name, value in curves[0].settings.items()
                if name not in comparison.differing
            ],
        ),
        "runs": Table(
            "Run folders", "", [_run(run, names[run]) for curve in curves for run in curve.runs]
        ),
    }
    return {name: table for name, table in tables.items() if table.rows}


def _settings(curve: Curve, names: Sequence[str]) -> dict[str, str]:
    """Under names that leave room for the heading's `data`."""
    return {
        f"--{name}" if name == "data" else name: setting_text(curve.settings.get(name))
        for name in names
    }


def _heading(comparison: Comparison, curve: Curve) -> dict[str, Any]:
    return {"run": comparison.label(curve), "data": _data(curve.runs[0])}


def _data(run: Run) -> str:
    return "SYNTHETIC" if run.is_synthetic else str(run.settings.get("data"))


def _status(runs: Sequence[Run]) -> str:
    counts = {
        "diverged": sum(run.diverged for run in runs),
        "unfinished": sum(not (run.finished or run.diverged) for run in runs),
    }
    parts = [
        state if count == len(runs) else f"{count} of {len(runs)} {state}"
        for state, count in counts.items()
        if count
    ]
    return ", ".join(parts) or "finished"


def _estimate(values: Any) -> Estimate:
    return Estimate(*map(float, mean_and_deviation(np.asarray(values, float))))


def _result(comparison: Comparison, curve: Curve) -> dict[str, Any]:
    runs = [run for run in curve.runs if run.rounds]
    rounds = min((run.rounds for run in runs), default=0)
    row = _heading(comparison, curve)
    row |= {"status": _status(curve.runs), "seeds": len(runs), "rounds": rounds}
    held_out = [*comparison.scores("eval"), *comparison.scores("validation")]
    for metric in [*held_out, "train/loss", comparison.metric]:
        if metric is not None and metric in comparison.metrics:
            finals = curve.final(metric)
            row[metric] = _estimate(finals) if finals.size else None
    for metric in (*EPSILONS, "privacy/delta"):  # A guarantee is as weak as its weakest seed's.
        if metric in comparison.metrics:
            spends = [run.final(metric) for run in runs if metric in run.metrics]
            row[metric] = float(np.max(spends)) if spends else None
    for name, cost, unit in (("seconds", "seconds", 1), ("megabytes", "bytes/", 1e6)):
        total = _estimate([spent(run, cost, np.array([rounds]))[0] for run in runs]).mean
        if np.isfinite(total):
            row[name] = total / unit
    return row


def _spreads(comparison: Comparison, curve: Curve) -> Iterator[dict[str, Any]]:
    for metric in {name: None for run in curve.runs for name in run.client_scores}:
        scored = [run.client_scores[metric] for run in curve.runs if metric in run.client_scores]
        clients, non_finite, *figures = zip(*(spread_of(metric, s) for s in scored), strict=True)
        names = ("mean", "std over clients", "worst decile", "best decile")
        yield (
            _heading(comparison, curve)
            | {"metric": metric, "seeds": len(scored), "clients": min(clients)}
            | ({"not finite": max(non_finite)} if any(non_finite) else {})
            | dict(zip(names, map(_estimate, figures), strict=True))
        )


def _worst_clients(comparison: Comparison, names: Mapping[Run, str]) -> Iterator[dict[str, Any]]:
    scored = ([run for run in curve.runs if run.client_scores] for curve in comparison.ranked)
    for run, *_ in list(filter(None, scored))[:_CURVES_WITH_WORST_CLIENTS]:
        for place in worst_first(*next(iter(run.client_scores.items())))[:_WORST_CLIENTS]:
            scores = {name: float(values[place]) for name, values in run.client_scores.items()}
            yield {
                "folder": names[run],
                "data": _data(run),
                "client": run.client_ids[place],
            } | scores


def _run(run: Run, name: str) -> dict[str, Any]:
    versions = run.description.get("versions", {})
    return {
        "folder": name,
        "data": _data(run),
        "status": _status([run]),
        "seed": run.settings.get("seed"),
        "rounds": run.rounds,
        "source": str(run.description["data"].get("description", "")),
        "devices": str(run.description.get("devices", "")),
        **{package: str(version) for package, version in versions.items()},
    }
