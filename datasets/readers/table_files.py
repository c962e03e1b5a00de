"""Reads CSV, TSV, JSON Lines and Parquet files as chunks of columns."""

from __future__ import annotations

import codecs
import csv
import dataclasses
import functools
import io
import itertools
import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .reading import Reading, opened

_CELLS_A_CHUNK = 2**15  # few enough to stay in the processor's cache
_MIN_ROWS_A_CHUNK, _ROWS_A_CHUNK, _BYTES_A_CHUNK = 2**7, 2**13, 2**22
_MAX_LINES_ABOVE_HEADER, _MAX_LINE = 100, 2**26
_TOTALS = ("total", "totals", "grandtotal", "sum")
_SEPARATORS = "\t;|,"


@dataclasses.dataclass(frozen=True)
class Chunk:
    """Cells by the `key` of their column's name; each column's name; each row's number."""

    path: Path
    cells: Mapping[str, Sequence[Any]]
    names: dict[str, str]
    rows: Sequence[int]
    separator: str | None = None
    class_names: dict[str, list[str]] = dataclasses.field(default_factory=dict)

    def place(self, row: int) -> str:
        return f"{self.path}, row {self.rows[row]}"


@functools.lru_cache(2**16)
def key(name: str) -> str:
    """`Client ID`, `client_id` and `clientId` are one name."""
    return re.sub(r"[\s_\ufeff-]+", "", unicodedata.normalize("NFKC", name).casefold())


def chunks(path: Path, wanted: Collection[str], reading: Reading) -> Iterator[Chunk]:
    """`wanted` are keys, of which the header of a CSV file has at least one."""
    if path.suffix.lower() == ".parquet":
        return _parquet(path)
    if re.search(r"\.(jsonl|ndjson)(\.gz)?$", path.name, re.IGNORECASE):
        return _json_lines(path, reading)
    return _delimited(path, wanted, reading)


def _lines(path: Path) -> Iterator[str]:
    with opened(path) as file:
        is_wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        file.seek(0)
        with io.TextIOWrapper(file, "utf-16" if is_wide else "utf-8-sig") as text:
            try:
                for line in iter(functools.partial(text.readline, _MAX_LINE), ""):
                    if len(line) == _MAX_LINE:
                        raise ValueError(f"{path} has a line of over {_MAX_LINE >> 20} MB.")
                    yield line
            except UnicodeError:
                raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _names(header: Iterable[str], place: str) -> dict[str, str]:
    names: dict[str, str] = {}
    for name in header:
        if key(name) in names:
            raise ValueError(
                f"{place}: the columns {names[key(name)]!r} and {name!r} have one name."
            )
        names[key(name)] = name.strip()
    return names


def _header(head: list[str], wanted: Collection[str]) -> tuple[int, str]:
    """The first line with a wanted name among its cells, and the separator that shows it."""

    def merit(at: int, separator: str) -> tuple[bool, bool, int, int]:
        cells = {key(cell).strip('"') for cell in head[at].split(separator)} - {""}
        is_wanted = not cells.isdisjoint(wanted)
        return is_wanted, len(cells) > 1, -at * is_wanted, len(cells)

    return max(itertools.product(range(len(head)), _SEPARATORS), key=lambda pair: merit(*pair))


def _delimited(path: Path, wanted: Collection[str], reading: Reading) -> Iterator[Chunk]:
    lines, number = _lines(path), 0
    head = list(itertools.islice(lines, _MAX_LINES_ABOVE_HEADER))
    if not any(map(str.strip, head)):
        return
    try:
        above, separator = _header(head, wanted)
        reading.left_out["lines above the header"] += above
        # Otherwise a leading space is data: in a table of windows it may be the whole label.
        is_spaced = f"{separator} " in head[above]
        body = itertools.chain(head[above:], lines)
        rows = csv.reader(body, delimiter=separator, skipinitialspace=is_spaced, strict=True)
        header, number = next(rows), above + 1
        header = [name.strip().strip('"') for name in header]
        named = [at for at, name in enumerate(header) if key(name) and name != "Unnamed: 0"]
        names, width = (
            _names((header[at] for at in named), f"{path}, row {number}"),
            max(named, default=0) + 1,
        )
        reading.left_out["columns without a name"] += width - len(named)

        def chunk() -> Chunk:
            columns = list(zip(*kept, strict=False))
            cells = {name: columns[at] for name, at in zip(names, named, strict=True)}
            return Chunk(path, cells, names, numbers, separator)

        kept, numbers, size = (
            [],
            [],
            min(_ROWS_A_CHUNK, max(_MIN_ROWS_A_CHUNK, _CELLS_A_CHUNK // width)),
        )
        for number, row in enumerate(rows, above + 2):
            if not "".join(row).strip() or row == header:
                reading.left_out[
                    "repeated headers" if any(row) and row == header else "blank rows"
                ] += 1
                continue
            if len(row) != width and (len(row) < width or "".join(row[width:]).strip()):
                raise ValueError(
                    f"{path}, row {number} has {len(row)} cells, but the header has {width}. Fill "
                    f"in what is missing, or put quotes around a value with {separator!r} in it."
                )
            if len(kept) == size:
                yield chunk()
                kept, numbers = [], []
            kept.append(row)
            numbers.append(number)
        if kept and next(filter(None, map(key, kept[-1])), "").rstrip(":") in _TOTALS:
            raise ValueError(f"{path}, row {numbers[-1]} looks like a row of totals. Delete it.")
        if kept:
            yield chunk()
    except csv.Error as error:
        raise ValueError(f"{path}, row {number + 1}: {error}. Check its quotes.") from None


def _json_lines(path: Path, reading: Reading) -> Iterator[Chunk]:
    import orjson

    names: dict[str, str] = {}
    kept, numbers, size = [], [], 0

    def chunk() -> Chunk:
        return Chunk(
            path, {name: [row.get(name) for row in kept] for name in names}, names, numbers
        )

    for number, line in enumerate(_lines(path), 1):
        if not line.strip():
            reading.left_out["blank rows"] += 1
            continue
        try:
            record = orjson.loads(line)
        except ValueError as error:
            raise ValueError(f"{path}, row {number} is not valid JSON ({error}).") from None
        if not isinstance(record, dict):
            raise ValueError(f"{path}, row {number} is not a JSON object.")
        names |= _names(record, f"{path}, row {number}")
        kept.append({key(name): value for name, value in record.items()})
        numbers.append(number)
        if len(kept) == _ROWS_A_CHUNK or (size := size + len(line)) > _BYTES_A_CHUNK:
            yield chunk()
            kept, numbers, size = [], [], 0
    if kept:
        yield chunk()


def _parquet(path: Path) -> Iterator[Chunk]:
    import pyarrow
    import pyarrow.parquet

    try:
        with path.open("rb") as raw, pyarrow.parquet.ParquetFile(raw) as file:
            names, start = _names(file.schema_arrow.names, str(path)), 1
            card = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
            features = card.get("info", {}).get("features", {}).items()
            classes = {
                key(n): f["names"] for n, f in features if isinstance(f, dict) and "names" in f
            }
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            row_bytes = sum(g.total_byte_size for g in groups) // max(1, file.metadata.num_rows)
            size = min(_ROWS_A_CHUNK, 1 + _BYTES_A_CHUNK // (row_bytes + 16 * len(names)))
            for batch in file.iter_batches(size):
                cells = {name: c.to_pylist() for name, c in zip(names, batch.columns, strict=True)}
                yield Chunk(path, cells, names, range(start, start + len(batch)), None, classes)
                start += len(batch)
    except (pyarrow.ArrowException, OSError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is cut short, damaged or not Parquet ({error}).") from None
