"""Reads tables: finds what each column is for, and turns chunks of rows into blocks."""

from __future__ import annotations

import dataclasses
import difflib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import cells, pictures, windows
from .reading import Block, Reading, listing, splits_from
from .table_files import Chunk, chunks, key

_USUAL_NAMES = {
    "client": ("client_id", "client", "user_id", "user", "writer_id", "character_id"),
    "label": ("label", "y", "target", "class", "fine_label", "character"),
    "text": ("text",),
    "split": ("split",),
    "image": ("image", "img", "image_id", "image_path"),
    "coarse_label": ("coarse_label",),
}


def read(files: Mapping[Path, str | None], reading: Reading) -> Iterator[Block]:
    return windows.joined(_blocks(files, reading), reading)


def _blocks(files: Mapping[Path, str | None], reading: Reading) -> Iterator[Block]:
    asked = [_asked(role, reading) for role in _USUAL_NAMES]
    wanted = {key(name) for names in _USUAL_NAMES.values() for name in names}
    wanted |= {key(name) for name in asked if name}
    plan = None
    # Training files first: they have every column.
    for path, split in sorted(files.items(), key=lambda file: file[1] != "train"):
        decimal_commas = None
        for chunk in chunks(path, wanted, reading):
            plan = plan or _Plan(chunk, reading)
            plan.check(chunk, split)
            if decimal_commas is None:
                decimal_commas = cells.has_decimal_commas(chunk, plan.all_numbers)
            yield plan.block(chunk, split, decimal_commas)


class _Plan:
    """What each column is for, as the first rows show."""

    def __init__(self, first: Chunk, reading: Reading) -> None:
        self._reading, self._names, options = reading, first.names, reading.options
        ignored = _listed(first, options.ignore_columns, "ignore_columns")
        categorical = _listed(first, options.categorical_columns, "categorical_columns")
        self._roles = roles = _roles(first, ignored | categorical, reading)
        self._numbers, self._categories = [], []
        if "text" not in roles and "image" not in roles:
            rest = set(first.cells) - set(roles.values()) - ignored
            # Sorted, so that the order of the columns changes nothing; x2 comes before x10.
            for column in sorted(rest, key=lambda c: re.sub(r"\d+", lambda n: n[0].zfill(20), c)):
                is_number = column not in categorical and cells.are_numbers(first.cells[column])
                (self._numbers if is_number else self._categories).append(column)
            if not rest:
                raise ValueError(f"{first.path} has no column left for features. {_columns(first)}")
            for what, columns in [("numbers", self._numbers), ("categories", self._categories)]:
                if columns:
                    reading.note(f"{what}: {listing([first.names[c] for c in columns])}")
        label = roles.get("label")
        is_target = label is not None and "text" not in roles
        self._label_is_number = is_target and cells.are_numbers(first.cells[roles["label"]])
        if options.label_kind == "numbers" and not self._label_is_number:
            raise ValueError(f"{first.path}: label_kind is numbers, but the labels are not.")
        reading.label_names = first.class_names.get(label or "", [])
        self.all_numbers = self._numbers + [label or ""] * self._label_is_number
        self._used = {*roles.values(), *self._numbers, *self._categories}
        self._known = set(first.cells) | ignored

    def check(self, chunk: Chunk, split: str | None) -> None:
        """Later rows and files have the same columns, except that a test file needs no clients."""
        missing = self._used - set(chunk.cells)
        if split not in (None, "train"):
            missing.discard(self._roles.get("client", ""))
        added = set(chunk.cells) - self._known if self._numbers or self._categories else ()
        for column in sorted(missing):
            raise ValueError(f"{chunk.path} has no column {self._names[column]!r}, as others have.")
        for column in sorted(added):
            raise ValueError(f"{chunk.path} has a column {chunk.names[column]!r} that others lack.")

    def block(self, chunk: Chunk, split: str | None, decimal_commas: bool) -> Block:
        roles, fields = self._roles, dict[str, Any]()
        if "text" in roles:
            chunk = self._without_blank_texts(chunk)
            fields["text"] = cells.texts(chunk, roles["text"])
        elif "image" in roles:
            fields["encoded"] = pictures.contents(
                chunk.cells[roles["image"]], chunk.place, self._reading
            )
        else:
            parts = [cells.numbers(chunk, column, decimal_commas) for column in self._numbers]
            fields["x"] = np.concatenate([np.empty((len(chunk.rows), 0)), *parts], axis=1)
            fields["categories"] = {
                self._names[column]: cells.names(chunk, column, fold_case=True)
                for column in self._categories
            }
            self._reading.number_names = self._reading.number_names or [
                self._names[column] + (f"[{k}]" if part.shape[1] > 1 else "")
                for column, part in zip(self._numbers, parts, strict=True)
                for k in range(part.shape[1])
            ]
        if "label" in roles:
            fields["label"] = self._labels(chunk, roles["label"], decimal_commas)
        if "coarse_label" in roles:
            fields["coarse_label"] = cells.numbers(chunk, roles["coarse_label"], False)[:, 0]
        clients, splits = None, split
        if roles.get("client") in chunk.cells:
            clients = cells.names(chunk, roles["client"], fold_case=False)
        if "split" in roles:
            splits = splits_from(cells.texts(chunk, roles["split"]), chunk.place)
        return Block(fields, chunk.place, clients, splits)

    def _labels(self, chunk: Chunk, column: str, decimal_commas: bool) -> Any:
        if self._label_is_number:
            labels = cells.numbers(chunk, column, decimal_commas)
            if labels.shape[1] != 1:
                raise ValueError(f"{chunk.place(0)}: a label must be one value.")
            return labels[:, 0]
        if "text" not in self._roles:
            return cells.names(chunk, column, fold_case=True)
        # Tags; or the next character, which may be a space.
        texts = cells.texts(chunk, column)
        if "" in texts:
            cells.names(chunk, column, fold_case=False)  # raises, naming the row
        return list(map(cells.folded, texts))

    def _without_blank_texts(self, chunk: Chunk) -> Chunk:
        kept = [row for row, text in enumerate(cells.texts(chunk, self._roles["text"])) if text]
        if len(kept) == len(chunk.rows):
            return chunk
        self._reading.left_out["rows without text"] += len(chunk.rows) - len(kept)
        rest = {column: [values[row] for row in kept] for column, values in chunk.cells.items()}
        return dataclasses.replace(chunk, cells=rest, rows=[chunk.rows[row] for row in kept])


def _asked(role: str, reading: Reading) -> str | None:
    return getattr(reading.options, f"{role}_column", None)


def _roles(first: Chunk, spoken_for: set[str], reading: Reading) -> dict[str, str]:
    """The column for each role: the one asked for, or else the first with a usual name."""
    options, roles = reading.options, {}
    for role in _USUAL_NAMES:
        if (name := _asked(role, reading)) is not None:
            if (column := _column(first, name, f"{role}_column")) in roles.values():
                raise ValueError(f"The column {name!r} of {first.path} is named for two purposes.")
            roles[role] = column
    usual = dict(_USUAL_NAMES)
    if "characterid" in first.cells or reading.kind in ("shakespeare", "stackoverflow"):
        usual["text"] += ("x", "snippets", "tokens")
    if reading.kind == "tabular":
        usual["text"] = usual["image"] = ()
    for role, names in usual.items():
        free = [
            c
            for c in map(key, names)
            if c in first.cells and c not in {*spoken_for, *roles.values()}
        ]
        if free and role not in roles:
            roles[role] = free[0]
    sample = first.cells[roles["image"]][0] if "image" in roles else None
    if "text" in roles or not (
        isinstance(sample, bytes | dict)
        or reading.images
        or re.search(r"\.(png|jpe?g)$", str(sample), re.I)
    ):
        roles.pop("image", None)
    if "image" not in roles:
        roles.pop("coarse_label", None)
    lacking = []
    if "text" not in roles and reading.kind in ("shakespeare", "stackoverflow"):
        lacking.append("text_column")
    elif "text" not in roles and "label" not in roles:
        lacking.append("label_column (or text_column)")
    if "client" not in roles and not (options.partition or options.num_clients):
        lacking.append("client_column (or, if it has no clients, partition and num_clients)")
    if lacking:
        raise ValueError(f"{first.path} needs {' and '.join(lacking)}. {_columns(first)}")
    guessed = [
        f"{role} {first.names[c]!r}" for role, c in roles.items() if not _asked(role, reading)
    ]
    if guessed:
        reading.note(f"columns found by name: {', '.join(guessed)}")
    return roles


def _listed(first: Chunk, names: str | None, option: str) -> set[str]:
    return {_column(first, name, option) for name in (names or "").split(",") if name.strip()}


def _column(first: Chunk, name: str, option: str) -> str:
    if key(name) not in first.cells:
        close = difflib.get_close_matches(key(name), first.cells, 1)
        hint = f"Did you mean {first.names[close[0]]!r}? " if close else ""
        raise ValueError(
            f"{first.path} has no column {name!r} for {option}. {hint}{_columns(first)}"
        )
    return key(name)


def _columns(first: Chunk) -> str:
    names = [repr(name[:40]) for name in first.names.values()]
    return f"Its columns are {listing(names, 30)}."
