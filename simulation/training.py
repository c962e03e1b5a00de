"""The training loop: rounds, evaluations and checkpoints, into a run folder."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..learning import LearningAlgorithmState
from . import run_folder
from .events import run_events
from .experiment import Experiment
from .interrupts import Interrupts
from .metrics_file import Row
from .record import Record
from .sharing import state_of_chief
from .trainer import Trainer, is_score

_DATA_FACTS = ("description", "is_synthetic", "fingerprint")


@dataclasses.dataclass(frozen=True)
class Progress:
    """A run after a round, and that round's row of `metrics.csv`.

    `row` is empty in the first call of `on_progress`, which comes before any training.
    """

    trainer: Trainer
    folder: Path
    state: LearningAlgorithmState
    row: Row


def train(
    experiment: Experiment, on_progress: Callable[[Progress], None] = lambda progress: None
) -> Progress:
    """Runs the experiment to its last round, from its last checkpoint if its folder has one.

    Ctrl-C and SIGTERM save the last finished round, then raise `KeyboardInterrupt`. An exception
    from `on_progress` stops the run in the same way.
    """
    trainer = Trainer(experiment)
    settings: Any = trainer.experiment
    data = {name: getattr(trainer.data, name) for name in _DATA_FACTS}
    description = run_folder.describe(settings, data, trainer.placement.describe())
    folder = Path(settings.output_dir or run_folder.default_path(description)).expanduser()
    with contextlib.ExitStack() as stack:
        interrupts = stack.enter_context(Interrupts().watching())
        state, record, add_event, last_row = trainer.process.initialize(), None, None, {}
        if trainer.placement.is_chief:
            stack.enter_context(run_folder.claimed(folder, description))
            record = Record(folder, settings)
            state = record.open(state, description)
        state = state_of_chief(trainer.placement, state, folder)
        if state.round_num == settings.total_rounds:
            last_row = _scored_last_row(trainer, state, record)
        if record and settings.tensorboard:
            add_event = stack.enter_context(run_events(folder, trainer.data.is_synthetic))
        progress = Progress(trainer, folder, state, {})
        try:
            on_progress(progress)
            while progress.state.round_num < settings.total_rounds:
                state, row = trainer.step(progress.state)
                done = state.round_num
                if done % settings.rounds_per_eval == 0 or done == settings.total_rounds:
                    row |= trainer.scores(state)
                with interrupts.held():
                    if record:
                        record.metrics.append(row)
                    progress = Progress(trainer, folder, state, row)
                    if add_event:
                        add_event(row)
                    if record and (
                        done % settings.rounds_per_checkpoint == 0 or done == settings.total_rounds
                    ):
                        record.save(state)
                on_progress(progress)
        except BaseException:
            if record:
                with interrupts.held():
                    record.save(progress.state)
            raise
        if record:
            record.finish(lambda: trainer.keras_model(progress.state))
    return dataclasses.replace(progress, row=progress.row or last_row)


def _scored_last_row(trainer: Trainer, state: LearningAlgorithmState, record: Record | None) -> Row:
    """A longer run that stopped at this round may not have been scored there."""
    row = record.last_row if record else {}
    scored = any(map(is_score, row))
    if scored and trainer.placement.num_hosts == 1:
        return row
    scores = trainer.scores(state)  # Hosts score together, and only the chief has the row.
    if record and not scored:
        record.add_to_last_row(scores)
    return scores | row if scored else row | scores
