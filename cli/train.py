"""`fedsuite train`."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

import rich.progress

from .. import simulation
from ..simulation.experiment import Experiment
from .command import Command
from .shell import console, start_tensorflow

if TYPE_CHECKING:
    from ..simulation.training import Progress

_COUNTS = ("num_examples", "num_batches", "num_tokens")


def _train(experiment: Experiment) -> None:
    settings: Any = experiment.resolved()
    start_tensorflow(settings.clients_per_round if settings.devices == "auto" else None)
    display = _Display(settings)
    try:
        with display.bar:
            last = simulation.train(experiment, display.show)
    except KeyboardInterrupt:
        display.stopped()
        raise
    display.summary(last)


class _Display:
    """A header, a line for each evaluation, a bar on a terminal, and a closing summary."""

    def __init__(self, settings: Any) -> None:
        self._settings = settings
        self._console = console()
        self.bar = rich.progress.Progress(
            rich.progress.TextColumn("round"),
            rich.progress.MofNCompleteColumn(),
            rich.progress.BarColumn(),
            rich.progress.TimeRemainingColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            disable=not self._console.is_terminal,
        )
        self._task = self.bar.add_task("loading", total=settings.total_rounds)
        self._latest: Progress | None = None
        self._began = time.perf_counter()
        self._seconds: list[float] = []
        self._left_out = self._unchanged = 0

    def show(self, progress: Progress) -> None:
        self._latest, row = progress, progress.row
        self.bar.update(
            self._task, completed=progress.state.round_num, description=_scores(row, "train")
        )
        if not row:
            self._header(progress)
            return
        self._seconds.append(row["seconds"])
        self._left_out += row["clients/non_finite"]
        self._unchanged += row["finalizer/update_non_finite"]
        if _scores(row, "eval"):
            width = len(str(self._settings.total_rounds))
            self._say(
                f"round {row['round']:>{width}}  {_scores(row, 'train')}  {_scores(row, 'eval')}"
            )

    def _header(self, progress: Progress) -> None:
        settings, trainer = self._settings, progress.trainer
        model = f" ({settings.model})" if settings.model else ""
        self._say(f"task     {settings.task}{model}, trained by {settings.algorithm}")
        clients = f"{settings.clients_per_round:,} of {len(trainer.data.train.client_ids):,}"
        self._say(f"data     {trainer.data.description}; {clients} clients a round")
        self._say(f"devices  {trainer.placement.describe()}")
        if trainer.placement.is_chief:
            done = progress.state.round_num
            self._say(f"folder   {progress.folder}" + (f", after round {done}" if done else ""))

    def summary(self, last: Progress) -> None:
        rounds, elapsed = last.state.round_num, time.perf_counter() - self._began
        if self._seconds:
            typical = sorted(self._seconds)[len(self._seconds) // 2]
            self._say(f"\nFinished round {rounds} in {elapsed:.1f} s ({typical:.3g} s a round).")
        else:
            self._say(f"\nAll {rounds} rounds were already done; a larger --total_rounds goes on.")
        for prefix, split in (("validation/", "validation"), ("eval/", "test")):
            scores = {
                k.removeprefix(prefix): v for k, v in last.row.items() if k.startswith(prefix)
            }
            if scores:
                print_scores(scores, split, last.trainer.data.is_synthetic)
        if "privacy/epsilon" in last.row:
            nominal = (
                "NOMINAL (the seed of the noise is known) " * last.row["privacy/epsilon_is_nominal"]
            )
            self._say(
                f"Privacy: {nominal}epsilon {last.row['privacy/epsilon']:.4g} at delta "
                f"{last.row['privacy/delta']:.3g}, with noise multiplier "
                f"{last.trainer.experiment.noise_multiplier:.4g}. It covers the model alone."
            )
        if self._left_out:
            self._say(
                f"{self._left_out} client updates were not finite and were left out; "
                f"{self._unchanged} rounds changed nothing. Try a lower --client_learning_rate."
            )
        if last.trainer.placement.is_chief:
            self._say(f"The metrics, report, checkpoints and model are in {last.folder}")

    def stopped(self) -> None:
        if self._latest and self._latest.trainer.placement.is_chief:
            self._say(f"Saved in {self._latest.folder}; the same command goes on from there.")

    def _say(self, line: str) -> None:
        self._console.print(line)


def _scores(row: dict[str, Any], group: str) -> str:
    names = [name for name in row if name.startswith(f"{group}/") and not name.endswith(_COUNTS)]
    shown = dict.fromkeys([*names[:1], *(name for name in names if name.endswith("/loss"))])
    scores = ", ".join(f"{name.partition('/')[2]} {_number(row[name])}" for name in shown)
    return scores and f"{group}: {scores}"


def print_scores(scores: dict[str, Any], split: str, is_synthetic: bool) -> None:
    say = console().print
    say(f"On {'SYNTHETIC ' * is_synthetic}{split} data:")
    for name, value in scores.items():
        say(f"  {name:<{max(map(len, scores))}}  {_number(value)}")


def _number(value: Any) -> str:
    return f"{int(value):,}" if float(value).is_integer() else f"{float(value):.4g}"


COMMAND = Command(
    "Trains a task and writes a run folder. The same command again continues it.",
    "fedsuite train --task=shakespeare_character --data=official --total_rounds=200",
    Experiment,
    _train,
)
