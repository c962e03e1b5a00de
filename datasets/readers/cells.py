"""A table's cells as numbers and as names. What could be read in two ways is an error."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from ..sentences import plain
from .reading import as_text
from .table_files import Chunk

_SAMPLE = 500
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"}
# Amounts and dates too, so that they are refused, and not taken for categories.
_LIKE_A_NUMBER = re.compile(r"[\W_]*(inf(inity)?|\d[\d\W]*([et][\d\W]+z?)?)")
_DECIMAL_COMMA = re.compile(r"\s*[-+]?(\d+,(\d\d?|\d{4,})|0,\d+|\d{4,},\d+)([eE][-+]?\d+)?\s*")
_SWAP = str.maketrans(",.", ".,")


def are_numbers(cells: Sequence[Any]) -> bool:
    """Whether most of the values that the first cells have look like numbers."""
    if isinstance(cells[0], list):
        return True
    texts = (as_text(cell).strip().casefold() for cell in cells[:_SAMPLE])
    votes = [bool(_LIKE_A_NUMBER.fullmatch(text)) for text in texts if text not in _MISSING]
    return 2 * sum(votes) >= len(votes)


def has_decimal_commas(chunk: Chunk, columns: Sequence[str]) -> bool:
    """`1,5` says so; `1,500` does not, as it may be 1500."""
    cells = (cell for column in columns for cell in chunk.cells[column][:_SAMPLE])
    return chunk.separator is not None and any(map(_DECIMAL_COMMA.fullmatch, cells))


def numbers(chunk: Chunk, column: str, decimal_commas: bool) -> np.ndarray:
    """`[row, value]`: a cell of JSON or Parquet may hold a list."""
    cells = chunk.cells[column]
    if decimal_commas:
        cells = [cell.translate(_SWAP) for cell in cells]
    found = _floats(cells)
    if found is not None:
        return found
    first = _floats(cells[:1])
    row = next(
        row
        for row, cell in enumerate(cells)
        if first is None or (value := _floats([cell])) is None or value.shape != first.shape
    )
    wanted = "a list like the first" if isinstance(cells[0], list) else "a finite number"
    marks = "a decimal comma, as this file has" if decimal_commas else "a decimal point"
    _refuse(
        chunk,
        column,
        row,
        f"which is not {wanted}. Write numbers with {marks}, without units or thousands "
        "separators; or name the column in categorical_columns or ignore_columns",
    )


def _floats(cells: Sequence[Any]) -> np.ndarray | None:
    try:
        if isinstance(cells[0], list):
            found = np.array(cells, float).reshape(len(cells), -1)
        else:
            found = np.fromiter(map(float, cells), float, len(cells))[:, None]
    except (TypeError, ValueError, OverflowError):
        return None
    return found if (np.abs(found) <= np.finfo(np.float32).max).all() else None


def texts(chunk: Chunk, column: str) -> list[str]:
    cells = chunk.cells[column]
    if chunk.separator is None:
        for row in (row for row, cell in enumerate(cells) if isinstance(cell, dict | list)):
            _refuse(chunk, column, row, "which is not one value. Name it in ignore_columns")
        cells = list(map(as_text, cells))
    return list(map(plain, cells))


def names(chunk: Chunk, column: str, *, fold_case: bool) -> list[str]:
    """Ids, labels or categories, with white space tidied."""
    cells = texts(chunk, column)
    tidy = {cell: " ".join(cell.split()) for cell in set(cells)}
    if fold_case:
        tidy = {cell: folded(name) for cell, name in tidy.items()}
    found = list(map(tidy.__getitem__, cells))
    if "" in tidy.values():
        _refuse(chunk, column, found.index(""), "")
    return found


def folded(name: str) -> str:
    """`Yes`, `YES` and `yes.` are one class. A single character stays as it is."""
    if len(name) == 1:
        return name
    return unicodedata.normalize("NFKC", name).strip().casefold().rstrip(".") or name


def _refuse(chunk: Chunk, column: str, row: int, reason: str) -> NoReturn:
    value = as_text(chunk.cells[column][row]).strip()
    fault = (
        f"holds {value[:60]!r}, {reason}" if value else "has no value. Fill it in, or drop the row"
    )
    raise ValueError(f"{chunk.place(row)}: the column {chunk.names[column]!r} {fault}.")
