"""The training loop: rounds, evaluations and checkpoints, into a run folder."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from absl import logging

from ..learning import LearningAlgorithmState
from . import run_folder
from .checkpoints import Checkpoints
from .events import run_events
from .experiment import Experiment
from .files import replacing, sync
from .metrics_file import MetricsFile, Row, flatten, read_rows
from .report import leave_page
from .sharing import state_of_chief
from .trainer import Trainer


@dataclasses.dataclass(frozen=True)
class Progress:
    """A run after a round, or before its first one in this process (then `row` is empty)."""

    trainer: Trainer
    folder: Path
    state: LearningAlgorithmState
    row: Row


def train(
    experiment: Experiment, on_progress: Callable[[Progress], None] = lambda progress: None
) -> Progress:
    """Runs the experiment to its last round, from its last checkpoint if its folder has one.

    Ctrl-C and SIGTERM save the last finished round, then raise `KeyboardInterrupt`.
    """
    trainer = Trainer(experiment)
    settings: Any = trainer.experiment
    data = {name: getattr(trainer.data, name) for name in _DATA_FACTS}
    description = run_folder.describe(settings, data, trainer.placement.describe())
    folder = Path(settings.output_dir or run_folder.default_path(description)).expanduser()
    with contextlib.ExitStack() as stack:
        state, record, add_event = trainer.process.initialize(), None, None
        if trainer.placement.is_chief:
            stack.enter_context(run_folder.claimed(folder, description))
            record = _Record(folder, settings)
            state = record.open(state, description)
            if settings.tensorboard:
                add_event = stack.enter_context(run_events(folder, trainer.data.is_synthetic))
        state = state_of_chief(trainer.placement, state, folder)
        stack.enter_context(_sigterm_as_interrupt())
        progress = Progress(trainer, folder, state, {})
        try:
            on_progress(progress)
            while progress.state.round_num < settings.total_rounds:
                state, row = trainer.step(progress.state)
                if _evaluates(state.round_num, settings):
                    row |= flatten(trainer.evaluate(state), "eval")
                if record:
                    record.metrics.append(row)
                if add_event:
                    add_event(row)
                progress = Progress(trainer, folder, state, row)
                if record and state.round_num % settings.rounds_per_checkpoint == 0:
                    record.save(state)
                on_progress(progress)
        finally:
            if record:
                record.save(progress.state)
        if record:
            record.finish(trainer, progress.state)
    return progress


_DATA_FACTS = ("description", "is_synthetic", "fingerprint")


def _evaluates(round_num: int, settings: Any) -> bool:
    return round_num % settings.rounds_per_eval == 0 or round_num == settings.total_rounds


class _Record:
    """What the chief writes. A row is always on disk before the checkpoint of its round."""

    def __init__(self, folder: Path, settings: Any) -> None:
        self._folder = folder
        self._settings = settings
        self._checkpoints = Checkpoints(folder / run_folder.CHECKPOINTS)
        self._saved_round: int | None = None
        self.metrics = MetricsFile(folder / run_folder.METRICS)

    def open(
        self, first: LearningAlgorithmState, description: dict[str, Any]
    ) -> LearningAlgorithmState:
        """The state to go on from, with `metrics.csv` as it was when that state was reached."""
        saved = self._checkpoints.load_newest(first)
        state = saved or first
        if state.round_num > self._settings.total_rounds:
            raise ValueError(
                f"{self._folder} already holds {state.round_num} rounds, more than total_rounds. "
                "Ask for more, or choose another output_dir."
            )
        rows = self._rows_up_to(state.round_num) if state.round_num else []
        if saved:
            self._saved_round = state.round_num
            devices = run_folder.read_description(self._folder)["devices"]
            if devices != description["devices"]:
                logging.warning("This run began on %s; its last digits may now differ.", devices)
        elif self.metrics.path.exists() and any(read_rows(self.metrics.path)):
            raise ValueError(
                f"{self._folder} holds results but no checkpoint to go on from. Choose another "
                "output_dir."
            )
        run_folder.write_description(self._folder, description)
        self.metrics.rewrite(rows)
        self.save(state)
        return state

    def _rows_up_to(self, round_num: int) -> list[Row]:
        rows = list(itertools.islice(read_rows(self.metrics.path), round_num))
        if [row.get("round") for row in rows] != [str(n + 1) for n in range(round_num)]:
            raise ValueError(
                f"{self.metrics.path} no longer has one row for each of rounds 1 to {round_num}. "
                "Restore it, or choose another output_dir."
            )
        if not _evaluates(round_num, self._settings):  # It was the last round of a shorter run.
            rows[-1] = {k: v for k, v in rows[-1].items() if not k.startswith("eval/")}
        return rows

    def save(self, state: LearningAlgorithmState) -> None:
        if state.round_num != self._saved_round:
            sync(self.metrics.path)
            self._checkpoints.save(state)
            self._saved_round = state.round_num

    def finish(self, trainer: Trainer, state: LearningAlgorithmState) -> None:
        with replacing(self._folder / run_folder.MODEL) as draft:
            trainer.keras_model(state).save(draft)
        leave_page(self._folder)


@contextlib.contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    outer = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, outer)
