"""Many runs: a grid over any settings, each point in a run folder of its own."""

from __future__ import annotations

import dataclasses
import hashlib
import itertools
import json
import math
import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from . import run_folder
from .experiment import Experiment
from .options import not_among, options_of
from .report import Report, Run, read_run, write_table
from .report.comparison import Comparison, Curve, compare, grouped
from .workers import has_diverged, train_all

MAX_RUNS = 10_000
TABLE = "sweep.csv"

Grid = Mapping[str, Any]


class Trial(NamedTuple):
    """One point of a sweep.

    Attributes:
        settings: Those in which the sweep's points differ.
        status: `finished`, `diverged`, or `refused` for the reason in `message`.
        run: None if it was refused.
    """

    settings: dict[str, Any]
    status: str
    message: str = ""
    run: Run | None = None


@dataclasses.dataclass(frozen=True)
class Sweep:
    """The trials in the order of the grid, and a comparison of each task's."""

    folder: Path
    trials: list[Trial]
    comparisons: list[Comparison]

    @property
    def best(self) -> dict[str, Curve]:
        """For each task, the best `settings` and their `runs`, one a seed, unless all diverged.

        They are ranked by validation score, or else by training loss: never on test data.
        """
        return {c.task: c.ranked[0] for c in self.comparisons if not c.ranked[0].diverged}


def sweep(
    grid: Grid | str | os.PathLike[str] | None = None,
    /,
    *,
    workers: int | None = None,
    on_trial: Callable[[Trial, int], None] = lambda trial, total: None,
    **overrides: Any,
) -> Sweep:
    """Trains every combination of settings that `output_dir` does not hold yet.

    Args:
        grid: Settings of `Experiment`, or a TOML file of them. A list gives values to try. Under
            `variants` is a list of such grids, each of which is crossed with the rest.
        workers: Processes that train side by side; by default enough to use every core. With 0,
            the runs take turns in this process.
        on_trial: Is called as each trial ends, with the number of them all.
        overrides: Settings or lists of them, which replace the grid's and its variants'.
    """
    if workers is not None and not 0 <= workers <= 1024:
        raise ValueError(f"workers must be from 0 to 1,024, found {workers}.")
    grid = dict(grid) if isinstance(grid, Mapping) else _read(Path(grid)) if grid else {}
    output_dir = overrides.pop("output_dir", None) or grid.get("output_dir", "runs/sweep")
    folder = Path(options_of(Experiment)["output_dir"].checked(output_dir)).expanduser()
    if folder.is_file() or (folder / run_folder.DESCRIPTION).exists():
        raise ValueError(f"{folder} is a file or a single run. Choose another output_dir.")
    points = _points(grid, overrides)
    varied = [n for n in _names(points) if len({point.get(n) for point in points}) > 1]
    trials: dict[int, Trial] = {}
    planned: dict[Path, tuple[int, Experiment]] = {}
    for number, point in enumerate(points):
        try:
            experiment = _placed(point, folder)
        except ValueError as error:
            trials[number] = Trial(_only(varied, point), "refused", str(error))
            continue
        if (
            planned.setdefault(Path(experiment.output_dir or ""), (number, experiment))[1]
            != experiment
        ):
            raise ValueError(
                f"Two runs of the sweep differ only in {' or '.join(_NOT_IN_NAME)}, which would "
                "give the same results. Give one value."
            )
    total = len(trials) + len(planned)
    for trial in trials.values():
        on_trial(trial, total)
    for path, refusal in _train_missing({p: each for p, (_, each) in planned.items()}, workers):
        number, run = planned[path][0], None if refusal else read_run(path)
        status = "refused" if run is None else "diverged" if run.diverged else "finished"
        trials[number] = Trial(_only(varied, points[number]), status, refusal, run)
        on_trial(trials[number], total)
    in_order = [trials[number] for number in sorted(trials)]
    runs = [trial.run for trial in in_order if trial.run]
    if not runs:
        raise ValueError(f"No run of the sweep could be made. {in_order[0].message}")
    result = Sweep(folder, in_order, compare(runs))
    write_table(folder / TABLE, _rows(result))
    Report(runs).save(folder / "report")
    return result


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.expanduser().read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise OSError(f"Could not read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a TOML file in UTF-8: {error}.") from None


def _points(grid: Grid, overrides: Grid) -> list[dict[str, Any]]:
    variants = {**grid, **overrides}.get("variants", [{}])
    if not (isinstance(variants, list) and variants and all(isinstance(v, dict) for v in variants)):
        raise ValueError("variants must be a list of tables of settings: [[variants]] in TOML.")
    points: list[dict[str, Any]] = []
    for variant in variants:
        if misplaced := {"variants", "output_dir"} & set(variant):
            raise ValueError(f"{min(misplaced)} belongs to the whole sweep, not to a variant.")
        settings = {**grid, **variant, **overrides}.items()
        axes = {k: _axis(k, v) for k, v in settings if k not in ("variants", "output_dir")}
        if len(points) + math.prod(map(len, axes.values())) > MAX_RUNS:
            raise ValueError(f"A sweep has at most {MAX_RUNS:,} runs. Give fewer values.")
        points += [dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values())]
    return points


def _axis(name: str, values: Any) -> list[Any]:
    options = options_of(Experiment)
    if name not in options:
        raise ValueError(not_among("setting", name, options).partition(" The choices")[0])
    values = values.tolist() if hasattr(values, "tolist") else values
    values = values if isinstance(values, list | tuple | range) else [values]
    if not values:
        raise ValueError(f"The list of values for {name} is empty.")
    return list(dict.fromkeys(map(options[name].checked, values[: MAX_RUNS + 1])))


# Unlike a single run, a sweep can hold runs that differ only in their data.
_NOT_IN_NAME = [name for name in run_folder.FREE_TO_CHANGE if name not in ("data", "output_dir")]


def _placed(point: Grid, folder: Path) -> Experiment:
    """With one lane, so that results do not depend on how many runs share the machine."""
    experiment = Experiment(**{"devices": "cpu:1", **point}).resolved()
    settings = experiment.settings().items()
    fixed = {
        name: value for name, value in settings if name not in _NOT_IN_NAME and value is not None
    }
    digest = hashlib.sha256(json.dumps(fixed | {"seed": 0}, sort_keys=True).encode()).hexdigest()
    label = re.sub(r"\W", "_", str(experiment.preset or experiment.algorithm))
    path = folder / f"{label}-{digest[:10]}-seed{experiment.seed}"
    return dataclasses.replace(experiment, output_dir=str(path))


def _train_missing(
    experiments: Mapping[Path, Experiment], workers: int | None
) -> Iterator[tuple[Path, str]]:
    """Each run's folder as it ends, and why it was refused if it was.

    Of the runs that are already over, one for each dataset is opened, to notice changed data.
    """
    data = {path: _data_if_over(path, each) for path, each in experiments.items()}
    alike = {paths[0]: paths for paths in grouped(data, lambda path: data[path] or path).values()}
    for experiment, refusal in train_all([experiments[path] for path in alike], workers):
        for path in alike[Path(experiment.output_dir or "")]:
            yield path, refusal


def _data_if_over(path: Path, experiment: Experiment) -> tuple[str, str] | None:
    try:
        run = read_run(path)
    except (ValueError, OSError):
        return None
    left = (experiment.total_rounds or 0) - run.rounds
    over = (left >= 0 and has_diverged(run)) or (left == 0 and (path / run_folder.PAGE).exists())
    return (experiment.data, run.description["data"]["fingerprint"]) if over else None


def _names(points: list[dict[str, Any]]) -> list[str]:
    return list({name: None for point in points for name in point})


def _only(names: list[str], point: Grid) -> dict[str, Any]:
    return {name: point[name] for name in names if point.get(name) is not None}


def _rows(result: Sweep) -> Iterator[dict[str, Any]]:
    """The rank is that of a run's settings over all their seeds."""
    ranks = {
        run: {"rank": rank, metric: run.final(metric)}
        for comparison in result.comparisons
        for metric in [comparison.criterion or "train/loss"]
        for rank, curve in enumerate(comparison.ranked, 1)
        for run in curve.runs
    }
    unset = dict.fromkeys(_names([trial.settings for trial in result.trials]), "")
    for settings, status, message, run in result.trials:
        row = {"run": run.folder.name if run else "", **unset, **settings, "status": status}
        if run:
            row |= {"rounds": run.rounds, **ranks[run], "synthetic": run.is_synthetic}
        yield row | {"message": message}
