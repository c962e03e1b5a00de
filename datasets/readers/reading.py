"""What every reader is given, and what it yields."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import gzip
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..options import DataOptions

SPLITS = ("train", "test", "validation")
_SPLIT_WORDS = {
    "train": "train(?:ing)?",
    "test": "test(?:ing)?",
    "validation": "val(?:id(?:ation)?)?|dev|held[_ -]?out",
}
SPLIT_WORD = re.compile(
    "(?:^my|(?<![a-z]))(?:{})(?![a-z])".format(
        "|".join(f"(?P<{name}>{words})" for name, words in _SPLIT_WORDS.items())
    ),
    re.IGNORECASE,
)


@dataclasses.dataclass(frozen=True)
class Block:
    """Some records.

    Attributes:
        fields: A kind's own fields; or `text` (strings), `x` (an array, with `categories` from a
            table) or `encoded` (image files' bytes), with a `label` (an array, or strings).
        place: From a row of the block to where it is in the source, for messages.
        clients: One for all rows, one for each, or None if the source has none.
        splits: Likewise, from `SPLITS`.
    """

    fields: dict[str, Any]
    place: Callable[[int], str]
    clients: str | list[str] | None = None
    splits: str | list[str] | None = None

    def __len__(self) -> int:
        return len(next(iter(self.fields.values())))


def numbered(place: object, start: int = 0) -> Callable[[int], str]:
    return lambda row: f"{place}, example {start + row + 1}"


@dataclasses.dataclass
class Reading:
    """One pass over a source: what was asked for, and what is learnt on the way.

    Attributes:
        images: The source's image files, by path below its folder, by name and by stem.
        number_names: The name of each number in `x`, if it comes from a table.
    """

    name: str
    kind: str | None
    options: DataOptions
    scratch: Path
    images: dict[str, Path | None] = dataclasses.field(default_factory=dict)
    label_names: list[str] = dataclasses.field(default_factory=list)
    number_names: list[str] = dataclasses.field(default_factory=list)
    shares_clients: bool = True
    left_out: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    _notes: list[str] = dataclasses.field(default_factory=list)

    @property
    def seed(self) -> int:
        return int(self.options.data_seed or 0)

    @property
    def test_share(self) -> float:
        return self.options.test_share or 0.2

    def note(self, text: str) -> None:
        if text not in self._notes:
            self._notes.append(text)

    def remarks(self) -> list[str]:
        counted = [f"{what} left out: {count:,}" for what, count in self.left_out.items() if count]
        return counted + self._notes

    def refuse(self, options: Iterable[str], reason: str) -> None:
        """An option that would have no effect is a mistake."""
        for name in options:
            if getattr(self.options, name) is not None:
                raise ValueError(f"{self.name} {reason}; leave {name} out.")


def labels_from(names: Sequence[str]) -> np.ndarray | list[str]:
    """Numbers if all the names are whole numbers, and otherwise the names."""
    return np.array(names, float) if all(map(str.isdecimal, names)) else list(names)


def splits_from(values: Sequence[Any], place: Callable[[int], str]) -> list[str]:
    matches = {value: SPLIT_WORD.fullmatch(value.strip()) for value in set(map(str, values))}
    splits = [(match := matches[str(value)]) and match.lastgroup for value in values]
    if None in splits:
        row = splits.index(None)
        raise ValueError(
            f"{place(row)}: the split is {values[row]!r}. It must be train, validation or test."
        )
    return splits  # pyright: ignore[reportReturnType]


def listing(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def as_text(value: Any) -> str:
    """A typed value as a table would spell it. Nothing is an empty string."""
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, float) and (value != value or value.is_integer()):
        return "" if value != value else str(int(value))
    return "" if value is None else str(value)


@contextlib.contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, unpacked if its name ends in `.gz`."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            yield file  # pyright: ignore[reportReturnType]
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(
            f"{path} is cut short or damaged ({error}). Get a complete copy."
        ) from None
