"""A run's `checkpoints/` folder: the newest two states."""

from __future__ import annotations

import re
from pathlib import Path

from absl import logging

from ..learning import LearningAlgorithmState
from .array_file import DamagedFileError, named_leaves, opened, read_nest, write_arrays

_KEPT = 2
_NAME = re.compile(r"round_(\d+)\.npz")


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def rounds(self) -> list[int]:
        matches = (_NAME.fullmatch(path.name) for path in self.folder.glob("round_*.npz"))
        return sorted(int(match[1]) for match in matches if match)

    def path(self, round_num: int) -> Path:
        return self.folder / f"round_{round_num:06d}.npz"

    def save(self, state: LearningAlgorithmState) -> None:
        """Older checkpoints are removed only once this one is safely on disk."""
        self.folder.mkdir(exist_ok=True)
        write_arrays(self.path(state.round_num), named_leaves(_without_memory(state), "state"))
        for older in [each for each in self.rounds() if each <= state.round_num][:-_KEPT]:
            self.path(older).unlink()

    def load(self, round_num: int, like: LearningAlgorithmState) -> LearningAlgorithmState:
        with opened(self.path(round_num)) as arrays:
            parts = read_nest(arrays, _without_memory(like), "state")
        return like._replace(**parts)

    def load_newest(self, like: LearningAlgorithmState) -> LearningAlgorithmState | None:
        """The newest state that is whole, or None if none was ever saved."""
        rounds = self.rounds()
        for round_num in reversed(rounds):
            try:
                return self.load(round_num, like)
            except DamagedFileError as error:
                logging.warning("%s; going back to the checkpoint before it.", error)
        if rounds:
            raise ValueError(
                f"Every checkpoint in {self.folder} is damaged. Choose another output_dir to "
                "start again."
            )
        return None


def _without_memory(state: LearningAlgorithmState) -> dict[str, object]:
    return {name: part for name, part in state._asdict().items() if name != "client_memory"}
