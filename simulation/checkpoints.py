"""A run's `checkpoints/` folder: the newest two states.

`round_N.npz` holds a state apart from its clients' memory. That can be far larger and mostly stays
the same, so `clients_N.npz` holds only what changed, and a state lists the files it builds on.
It builds on the last checkpoint but one, so the two that are kept share no file to be damaged.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from absl import logging

from ..learning import LearningAlgorithmState
from ..learning.client_memory import ClientMemory
from .array_file import (
    DamagedFileError,
    memory_leaves,
    named_leaves,
    opened,
    read_memory,
    read_nest,
    write_arrays,
)
from .files import writing


class _Saved(NamedTuple):
    """A checkpoint on disk: the rounds of its memory's files, and how many entries those hold."""

    round_num: int
    memory_rounds: list[int]
    entries: int


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._kept: list[_Saved] = []
        self._memory = ClientMemory()
        # The clients in which the two kept memories differ. None if that cannot be told.
        self._changed: list[str] | None = None

    def rounds(self, kind: str = "round") -> list[int]:
        matches = (re.fullmatch(rf"{kind}_(\d+)\.npz", p.name) for p in self.folder.glob("*.npz"))
        return sorted(int(match[1]) for match in matches if match)

    def path(self, round_num: int, kind: str = "round") -> Path:
        return self.folder / f"{kind}_{round_num:06d}.npz"

    def files_of(self, round_num: int) -> list[Path]:
        with opened(self.path(round_num)) as arrays:
            memories = arrays["client_files"].tolist()
        return [self.path(round_num), *(self.path(each, "clients") for each in memories)]

    def save(self, state: LearningAlgorithmState) -> None:
        """Older checkpoints are removed only once this one is safely on disk."""
        with writing(self.folder):
            self.folder.mkdir(exist_ok=True)
        memory, older = state.client_memory, self._memory
        changed = memory.changed_since(older)
        forgot = len(memory) < len(older) + sum(client_id not in older for client_id in changed)
        saved = self._save_memory(memory, state.round_num, None if forgot else changed)
        index = {
            "client_files": np.array(saved.memory_rounds, np.int64),
            "client_entries": saved.entries,
        }
        arrays = itertools.chain(named_leaves(_without_memory(state), "state"), index.items())
        write_arrays(self.path(state.round_num), arrays)
        self._changed = changed if self._kept and not forgot else None
        self._kept, self._memory = [*self._kept[-1:], saved], memory
        needed = {self.path(each.round_num) for each in self._kept}
        needed |= {self.path(n, "clients") for each in self._kept for n in each.memory_rounds}
        for kind in ("round", "clients"):
            for path in {self.path(each, kind) for each in self.rounds(kind)} - needed:
                path.unlink()

    def _save_memory(
        self, memory: ClientMemory, round_num: int, changed: list[str] | None
    ) -> _Saved:
        ids, rounds, entries = list(memory), [], 0
        if changed is not None and self._changed is not None:
            base, behind = self._kept[0], list(dict.fromkeys([*self._changed, *changed]))
            if base.entries + len(behind) <= 2 * len(memory):  # Else it is mostly outdated.
                ids, rounds, entries = behind, base.memory_rounds, base.entries
        if ids:
            write_arrays(self.path(round_num, "clients"), memory_leaves(memory, ids, "clients"))
        return _Saved(round_num, rounds + [round_num] * bool(ids), entries + len(ids))

    def load(self, round_num: int, like: LearningAlgorithmState) -> LearningAlgorithmState:
        with opened(self.path(round_num)) as arrays:
            parts = read_nest(arrays, _without_memory(like), "state")
            rounds, entries = arrays["client_files"].tolist(), int(arrays["client_entries"])
        try:
            parts["global_model_weights"].check_fits(like.global_model_weights)
        except ValueError as error:
            raise ValueError(f"{self.path(round_num)} is of another model. {error}") from None
        memory = ClientMemory.from_items(itertools.chain(*map(self._entries, rounds)))
        self._kept, self._memory, self._changed = [_Saved(round_num, rounds, entries)], memory, None
        return like._replace(**parts, client_memory=memory)

    def _entries(self, round_num: int) -> Iterator[tuple[str, list[np.ndarray]]]:
        with opened(self.path(round_num, "clients")) as arrays:
            yield from read_memory(arrays, "clients")

    def load_newest(self, like: LearningAlgorithmState) -> LearningAlgorithmState | None:
        """The newest state that is whole, or None if none was ever saved.

        Parts that are `()` in `like` are not read.
        """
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


def _without_memory(state: LearningAlgorithmState) -> dict[str, Any]:
    return {name: part for name, part in state._asdict().items() if name != "client_memory"}
