"""CSV files in which text stays text, even in a spreadsheet."""

from __future__ import annotations

import csv
import itertools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..metrics_file import MetricsFile

# What a spreadsheet would run, and the apostrophe that guards against it.
_NEEDS_GUARD = re.compile(r"\s*[=+\-@]|['\t\r]")


def guarded(row: Mapping[str, Any]) -> dict[str, Any]:
    """With an apostrophe before each name or text that a spreadsheet would take for a formula."""

    def guard(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _NEEDS_GUARD.match(cell) else cell

    return {guard(name): guard(cell) for name, cell in row.items()}


def write_table(path: str | os.PathLike[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Writes the file whole or not at all. Columns come in the order of their first use."""
    safe_rows = list(map(guarded, rows))
    first_column = next(itertools.chain(*safe_rows), None)
    if first_column is None:
        raise ValueError(f"There are no rows to write to {path}.")
    MetricsFile(Path(path), first_column).rewrite(safe_rows)


def read_table(path: str | os.PathLike[str]) -> list[dict[str, str]]:
    """The rows that `write_table` was given, with every cell as text and an absent one as ""."""
    header, rows = read_cells(Path(path))
    names = [name.removeprefix("'") for name in header]
    return [
        {name: cell.removeprefix("'") for name, cell in zip(names, row, strict=True)}
        for row in rows
    ]


def read_cells(path: Path) -> tuple[list[str], list[list[str]]]:
    """The header and the rows as they stand, less a last row that was cut off while written."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            first_line = file.readline()
            separator = next((each for each in ",;\t" if each in first_line), ",")
            lines = csv.reader(itertools.chain([first_line], file), delimiter=separator)
            header, *rows = [line for line in lines if any(line)] or [[]]
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError(f"{path} is not a CSV file in UTF-8 ({error}).") from None
    rows = [row for row in rows if len(row) == len(header) or "".join(row).strip()]
    if rows and len(rows[-1]) < len(header):
        rows.pop()
    for number, row in enumerate(rows, 2):
        if len(row) != len(header):
            raise ValueError(
                f"Row {number} of {path} has {len(row)} cells, but its first row, which must name "
                f"the columns, has {len(header)}."
            )
    return header, rows
