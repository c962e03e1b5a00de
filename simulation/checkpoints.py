"""A run's `checkpoints/` folder: the newest two states.

`round_N.npz` holds a state apart from its clients' memory. That can be far larger and mostly stays
the same, so `clients_N.npz` holds only what changed, and a state lists the files it builds on.
"""

from __future__ import annotations

import contextlib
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

_KEPT = 2


class _SavedMemory(NamedTuple):
    """A memory that is on disk, the rounds of its files, and how many entries those hold."""

    memory: ClientMemory
    rounds: list[int]
    entries: int


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._saved = _SavedMemory(ClientMemory(), [], 0)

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
        self.folder.mkdir(exist_ok=True)
        saved = self._save_memory(state.client_memory, state.round_num)
        index = {"client_files": np.array(saved.rounds, np.int64), "client_entries": saved.entries}
        arrays = itertools.chain(named_leaves(_without_memory(state), "state"), index.items())
        write_arrays(self.path(state.round_num), arrays)
        self._saved = saved
        self._remove_older(state.round_num)

    def _save_memory(self, memory: ClientMemory, round_num: int) -> _SavedMemory:
        older, rounds, entries = self._saved
        ids = memory.changed_since(older)
        forgot = len(memory) < len(older) + sum(client_id not in older for client_id in ids)
        if forgot or entries + len(ids) > 2 * len(memory):  # Mostly outdated: write it afresh.
            ids, rounds, entries = list(memory), [], 0
        if ids:
            write_arrays(self.path(round_num, "clients"), memory_leaves(memory, ids, "clients"))
        return _SavedMemory(memory, rounds + [round_num] * bool(ids), entries + len(ids))

    def _remove_older(self, newest: int) -> None:
        kept = [each for each in self.rounds() if each <= newest][-_KEPT:]
        needed: set[Path] = set()
        for round_num in kept:
            with contextlib.suppress(DamagedFileError):
                needed.update(self.files_of(round_num))
        for kind in ("round", "clients"):
            for path in {self.path(each, kind) for each in self.rounds(kind)} - needed:
                path.unlink()

    def load(self, round_num: int, like: LearningAlgorithmState) -> LearningAlgorithmState:
        with opened(self.path(round_num)) as arrays:
            parts = read_nest(arrays, _without_memory(like), "state")
            rounds, entries = arrays["client_files"].tolist(), int(arrays["client_entries"])
        memory = ClientMemory.from_items(itertools.chain(*map(self._entries, rounds)))
        self._saved = _SavedMemory(memory, rounds, entries)
        return like._replace(**parts, client_memory=memory)

    def _entries(self, round_num: int) -> Iterator[tuple[str, list[np.ndarray]]]:
        with opened(self.path(round_num, "clients")) as arrays:
            yield from read_memory(arrays, "clients")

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


def _without_memory(state: LearningAlgorithmState) -> dict[str, Any]:
    return {name: part for name, part in state._asdict().items() if name != "client_memory"}
