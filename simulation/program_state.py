"""TFF's `FileProgramStateManager`, on the files that checkpoints are made of."""

from __future__ import annotations

import collections
import operator
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from absl import logging

from .array_file import (
    DamagedFileError,
    named_leaves,
    opened,
    read_nest,
    write_arrays,
)
from .release_managers import named_path

_ROOT = "state"


class ProgramStateExistsError(ValueError):
    def __init__(self, *, version: int, path: str) -> None:
        super().__init__(f"Program state already exists for version [{version}] at path [{path}].")


class ProgramStateNotFoundError(ValueError):
    def __init__(self, version: int) -> None:
        super().__init__(f"No program state found for version: {version}.")


class FileProgramStateManager:
    """Keeps numbered versions of a nest of arrays, each in a file `{prefix}{version}.npz`.

    Args:
        root_dir: Their folder.
        prefix: Starts each file's name.
        keep_total: The most versions to keep, or 0 for no limit. The newest is always kept.
        keep_first: Whether the oldest is always kept too.
        keep_every_k: Of the others, only multiples of this are kept.
    """

    def __init__(
        self,
        root_dir: str | os.PathLike[str],
        prefix: str = "program_state_",
        keep_total: int = 5,
        keep_first: bool = True,
        keep_every_k: int = 1,
    ) -> None:
        if keep_every_k < 1:
            raise ValueError(f"keep_every_k must be 1 or more, found {keep_every_k}.")
        if "/" in prefix or os.sep in prefix:
            raise ValueError(f"prefix starts a file's name and cannot be a path, found {prefix!r}.")
        self._folder, self._prefix = named_path(root_dir, "root_dir"), prefix
        self._keep_total, self._keep_first, self._keep_every_k = (
            keep_total,
            keep_first,
            keep_every_k,
        )
        self._folder.mkdir(parents=True, exist_ok=True)

    async def get_versions(self) -> list[int] | None:
        """In rising order, or None if there is none."""
        return self._versions() or None

    async def save(self, program_state: Any, version: int) -> None:
        """Older versions are removed only once this one is safely on disk."""
        path = self._path(version)
        if path.exists():
            raise ProgramStateExistsError(version=version, path=str(self._folder))
        write_arrays(path, _arrays_of(program_state))
        *older, _ = self._versions()
        first = older[:1] if self._keep_first else []
        kept = [each for each in older[len(first) :] if each % self._keep_every_k == 0]
        if self._keep_total > 0:
            kept = kept[::-1][: max(self._keep_total - len(first) - 1, 0)]
        for each in set(older) - {*first, *kept}:
            self._path(each).unlink()

    async def load(self, version: int, structure: Any) -> Any:
        """The saved values, in the structure and with the kinds of leaf of `structure`."""
        path = self._path(version)
        if not path.exists():
            raise ProgramStateNotFoundError(version)
        leaves = {name: leaf is None for name, leaf in named_leaves(structure, _ROOT)}
        expected = _outline(leaves)
        with opened(path) as arrays:
            saved = _outline(arrays)
            if saved == expected:
                nones = {n: None for n, is_none in leaves.items() if is_none and not arrays[n].size}
                parts: Any = nones, arrays
                return read_nest(collections.ChainMap(*parts), structure, _ROOT)
            for name in arrays:  # Damage can change a name too, and reading finds it out.
                arrays[name]
        raise ValueError(
            f"{path} holds a state of another structure: only one of the two has "
            f"{min(saved ^ expected)}. Choose another root_dir, or the process that saved it."
        )

    async def load_latest(self, structure: Any) -> tuple[Any, int]:
        """The newest whole state and its version, or `(None, 0)` if none was saved.

        Newer, damaged files get the suffix `.damaged`, so that their versions can be saved again.
        """
        damaged: list[Path] = []
        for version in reversed(self._versions()):
            try:
                state = await self.load(version, structure)
            except DamagedFileError as error:
                logging.warning("%s; going back to the state before it.", error)
                damaged.append(self._path(version))
                continue
            for path in damaged:
                path.replace(path.with_suffix(".damaged"))
            return state, version
        if damaged:
            raise ValueError(
                f"Every state in {self._folder} is damaged. Choose another root_dir to start again."
            )
        return None, 0

    async def remove_all(self) -> None:
        for version in self._versions():
            self._path(version).unlink()

    def _path(self, version: int) -> Path:
        if operator.index(version) < 0:
            raise ValueError(f"A version must be 0 or more, found {version}.")
        return self._folder / f"{self._prefix}{int(version)}.npz"

    def _versions(self) -> list[int]:
        name = re.compile(re.escape(self._prefix) + r"(0|[1-9]\d*)(\.npz)?")
        versions = []
        for path in self._folder.glob("*"):
            match = name.fullmatch(path.name)
            if match and match[2]:
                versions.append(int(match[1]))
            elif match and (path / "saved_model.pb").exists():
                raise ValueError(
                    f"{path} was saved by TensorFlow Federated, whose states fedsuite cannot "
                    "continue. Choose another root_dir."
                )
        return sorted(versions)


def _arrays_of(state: Any) -> Iterator[tuple[str, Any]]:
    for name, leaf in named_leaves(state, _ROOT):
        array = np.asarray(() if leaf is None else leaf)
        if tf.is_tensor(leaf) and array.dtype == object:
            array = array.astype(bytes)
        if array.dtype.kind in "OV":
            raise ValueError(f"Cannot save {name}, which is no array of numbers or text: {leaf!r}.")
        yield name, array


def _outline(names: Iterable[str]) -> set[str]:
    """The names that tell a state's structure: not those of a client memory's entries."""
    names = {name for name in names if name.startswith(_ROOT)}
    entries = filter(None, map(re.compile(r"(.*)/\d+/\d+").fullmatch, names))
    return names - {entry[0] for entry in entries if f"{entry[1]}/index" in names}
