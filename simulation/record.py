"""What a training process writes into its run folder, in an order that any kill leaves usable."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
from absl import logging

from ..learning import LearningAlgorithmState
from . import run_folder
from .checkpoints import Checkpoints
from .files import remove_partial, replacing, sync, writing
from .metrics_file import MetricsFile, Row, as_numbers, read_rows
from .report import leave_page
from .trainer import is_score


class Record:
    """A row is always on disk before the checkpoint of its round.

    The model, the report and the clients' table exist only while they are of the last round.

    Attributes:
        last_row: That of the state that `open` gave. Empty before the first round.
    """

    def __init__(self, folder: Path, settings: Any) -> None:
        self._folder = folder
        self._settings = settings
        self._checkpoints = Checkpoints(folder / run_folder.CHECKPOINTS)
        self._saved_round: int | None = None
        self.metrics = MetricsFile(folder / run_folder.METRICS)
        self.last_row: Row = {}

    def open(
        self, first: LearningAlgorithmState, description: dict[str, Any]
    ) -> LearningAlgorithmState:
        """The state to go on from, with `metrics.csv` as it was when that state was reached."""
        saved = self._checkpoints.load_newest(first)
        state, total = saved or first, self._settings.total_rounds
        if state.round_num > total:
            raise ValueError(
                f"{self._folder} already holds {state.round_num} rounds, more than total_rounds. "
                "Ask for more, or choose another output_dir."
            )
        rows = self._rows_up_to(state.round_num) if state.round_num else []
        if saved:
            self._saved_round = state.round_num
            stored = run_folder.read_description(self._folder)
            if state.round_num == total:  # Nothing will be trained here.
                description = stored | {"settings": description["settings"]}
            elif stored.get("devices") != description["devices"]:
                logging.warning(
                    "This run began on %s; its last digits may now differ.", stored.get("devices")
                )
        elif self.metrics.path.exists() and any(read_rows(self.metrics.path)):
            raise ValueError(
                f"{self._folder} holds results but no checkpoint to go on from. Choose another "
                "output_dir."
            )
        remove_partial(self._folder)
        remove_partial(self._checkpoints.folder)
        if state.round_num < total:
            for name in (run_folder.MODEL, run_folder.PAGE, run_folder.CLIENTS):
                (self._folder / name).unlink(missing_ok=True)
            if state.round_num % self._settings.rounds_per_eval:  # It may have ended a shorter run.
                rows[-1] = {name: cell for name, cell in rows[-1].items() if not is_score(name)}
        run_folder.write_description(self._folder, description)
        self.metrics.rewrite(rows)
        self.save(state)
        self.last_row = as_numbers(rows[-1]) if rows else {}
        return state

    def _rows_up_to(self, round_num: int) -> list[Row]:
        path = self.metrics.path
        rows = list(itertools.islice(read_rows(path), round_num)) if path.exists() else []
        if [row.get("round") for row in rows] != [str(n + 1) for n in range(round_num)]:
            raise ValueError(
                f"{path} no longer has one row for each of rounds 1 to {round_num}. Restore it, "
                "or choose another output_dir."
            )
        return rows

    def add_to_last_row(self, scores: Row) -> None:
        *earlier, last = read_rows(self.metrics.path)
        self.metrics.rewrite([*earlier, last | scores])

    def save(self, state: LearningAlgorithmState) -> None:
        if state.round_num != self._saved_round:
            with writing(self.metrics.path):
                sync(self.metrics.path)
            self._checkpoints.save(state)
            self._saved_round = state.round_num

    def finish(self, model: Callable[[], keras.Model]) -> None:
        if not (self._folder / run_folder.MODEL).exists():
            with replacing(self._folder / run_folder.MODEL) as draft:
                model().save(draft)
        if not (self._folder / run_folder.PAGE).exists():
            leave_page(self._folder)
