"""`fedsuite sweep`."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from absl import flags

from .. import simulation
from ..simulation.experiment import Experiment
from ..simulation.options import Options, between, option, options_of
from .command import Command, parse_flags
from .shell import console, print_table, start_tensorflow

if TYPE_CHECKING:
    from ..simulation.sweeps import Sweep, Trial

_MOST_ROWS_PRINTED = 10
_NAMES = ("task", "model", "algorithm", "preset")  # Other text may hold commas of its own.


@dataclasses.dataclass(frozen=True, kw_only=True)
class _SweepOptions(Options):
    output_dir: str | None = option(None, "The folder of all the runs. By default runs/sweep.")
    workers: int | None = option(
        None, "Runs at a time. By default one for each core, as each gets cpu:1.", between(0, 1024)
    )


class _SweepCommand(Command):
    """Also takes each flag of `train`, with any number of values."""

    def __call__(self, name: str, words: Sequence[str]) -> None:
        if {"--help", "-h"} & set(words):
            return super().__call__(name, words)
        try:
            remaining = iter(flags.FlagValues().read_flags_from_files(list(words)))
        except flags.Error as error:
            raise ValueError(f"{error}. See `fedsuite {name} --help`.") from None
        own, axes = [], {}
        for word in remaining:
            flag, equals, text = word.lstrip("-").partition("=")
            setting = options_of(Experiment).get(flag)
            if flag in options_of(_SweepOptions) or not word.startswith("-"):
                own.append(word)
                continue
            each = [word]
            if setting and (equals or setting.kind is not bool):
                text = text if equals else next(remaining, "")
                listed = setting.kind is not str or setting.choices or flag in _NAMES
                each = (
                    [f"--{flag}={v.strip()}" for v in text.split(",")]
                    if listed
                    else [f"--{flag}={text}"]
                )
            for single in each:
                for key, value in parse_flags(Experiment, name, [single])[0].items():
                    axes.setdefault(key, []).append(value)
        given, files = parse_flags(_SweepOptions, name, own)
        self.run(_SweepOptions(**given), files, axes)


def _sweep(options: _SweepOptions, files: list[str], axes: dict[str, list[Any]]) -> None:
    from ..simulation.report.comparison import describe

    if len(files) > 1 or not (files or axes):
        raise ValueError(
            "Give values to try, such as --client_learning_rate=0.01,0.1, or one TOML file of them."
        )
    if options.workers == 0:
        start_tensorflow()
    say, ended = console().print, []

    def show(trial: Trial, total: int) -> None:
        ended.append(trial)
        count = f"{len(ended):>{len(str(total))}}/{total}"
        say(f"{count}  {trial.status:<8}  {describe(trial.settings, trial.settings)}")
        if trial.message:
            say(f"    {trial.message}")

    try:
        result = simulation.sweep(*files, **dataclasses.asdict(options), on_trial=show, **axes)
    except KeyboardInterrupt:
        say("The runs are saved; the same command goes on from there.")
        raise
    _summarize(result)


def _summarize(result: Sweep) -> None:
    from ..simulation.report.comparison import mean_and_deviation

    say = console().print
    for comparison in result.comparisons:
        metric, rows = comparison.criterion or "train/loss", []
        for rank, curve in enumerate(comparison.ranked[:_MOST_ROWS_PRINTED], 1):
            mean, deviation = mean_and_deviation(curve.final(metric))
            score = f"{mean:.4g}" + (f" ± {deviation:.2g}" if len(curve.runs) > 1 else "")
            rows.append([rank, comparison.label(curve), "diverged" if curve.diverged else score])
        synthetic = any(curve.is_synthetic for curve in comparison.curves)
        say(f"\n{comparison.task}" + ", on SYNTHETIC data" * synthetic)
        print_table(["rank", "settings", metric], rows)
        best = result.best.get(comparison.task)
        say(f"Best: {best.runs[0].folder}" if best else "Every setting diverged.")
    say(f"\nThe runs, sweep.csv and report/ are in {result.folder}")


COMMAND = _SweepCommand(
    "Trains a grid over any flags of train, and ranks it. The same command again continues it.",
    "fedsuite sweep --task=tabular --client_learning_rate=0.01,0.1,1 --seed=0,1,2\n"
    "fedsuite sweep --aggregator=mean --aggregator=clip,median   # repeat a flag of free text\n"
    "fedsuite sweep grid.toml --total_rounds=500",
    _SweepOptions,
    _sweep,
    arguments="[GRID.toml]",
)
