"""`metrics.csv`: a row for each round."""

from __future__ import annotations

import contextlib
import csv
import itertools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .files import replacing, writing

Row = dict[str, Any]


def flatten(metrics: Any, prefix: str = "") -> Row:
    """Nested metrics under names joined by `/`. Lists and arrays are numbered; `()` vanishes."""
    if isinstance(metrics, Mapping):
        parts = metrics.items()
    elif isinstance(metrics, list | tuple) or np.ndim(metrics):
        parts = enumerate(metrics)
    else:
        return {prefix: metrics}
    row: Row = {}
    for key, value in parts:
        row |= flatten(value, f"{prefix}/{key}" if prefix else str(key))
    return row


def read_rows(path: Path) -> Iterator[Row]:
    """Each row as text, without its empty cells."""
    with path.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            yield {name: value for name, value in row.items() if value}


def as_numbers(row: Row) -> Row:
    """A row that was read, with each cell that is a number as one."""
    numbers = dict(row)
    for name, cell in row.items():
        with contextlib.suppress(TypeError, ValueError):
            numbers[name] = float(cell)
            numbers[name] = int(cell)
    return numbers


class MetricsFile:
    """Appends rows, and widens the header when a row brings a new column."""

    def __init__(self, path: Path, first_column: str = "round") -> None:
        self.path = path
        self._first_column = first_column
        self._columns: list[str] = []

    def rewrite(self, rows: Iterable[Row], columns: Iterable[str] = ()) -> None:
        """Replaces the file by `rows`, which may be read from it."""
        rows = list(rows)
        self._columns = list(dict.fromkeys(itertools.chain([self._first_column], columns, *rows)))
        with replacing(self.path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, self._columns)
            writer.writeheader()
            writer.writerows(rows)

    def append(self, row: Row) -> None:
        if not set(row) <= set(self._columns):
            self.rewrite([*read_rows(self.path), row], self._columns)
            return
        with writing(self.path), self.path.open("a", newline="", encoding="utf-8") as file:
            csv.DictWriter(file, self._columns).writerow(row)
