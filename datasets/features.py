"""The `x` of tabular data: numbers, and a one-hot code for each categorical column."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from .readers.reading import Block, Reading
from .schema import check_finite
from .spool import Codes

_MAX_CATEGORIES = 1000


class Features:
    """A table's numbers are standardised by the training split; arrays are kept as they are."""

    def __init__(self, first: Block, reading: Reading) -> None:
        self._shape, self._named = first.fields["x"].shape[1:], reading.number_names
        self._codes = {name: Codes() for name in first.fields.get("categories", ())}
        if 0 in self._shape and not self._codes:
            raise ValueError(f"{first.place(0)} has no features.")
        self._mean, self._scale = 0.0, 1.0
        self.names = self._named or [f"x{k}" for k in range(int(np.prod(self._shape)))]

    def convert(self, block: Block) -> dict[str, Any]:
        x = block.fields["x"]
        if x.shape[1:] != self._shape:
            raise ValueError(
                f"{block.place(0)} has features of shape {x.shape[1:]}, but earlier records have "
                f"{self._shape}."
            )
        check_finite(x, "x", block.place)
        columns = {"x": x.reshape(len(x), -1)}
        for name, codes in self._codes.items():
            columns[f"category/{name}"] = found = codes.of(block.fields["categories"][name])
            if len(codes) > _MAX_CATEGORIES:
                raise ValueError(
                    f"{block.place(int(found.argmax()))}: the column {name!r} has over "
                    f"{_MAX_CATEGORIES:,} categories. Name it in ignore_columns, or if it is text "
                    "to model, as text_column."
                )
        return columns

    def fit(self, training: Iterable[dict[str, Any]]) -> None:
        one_hot = [
            f"{name}={value}" for name, seen in self._codes.items() for value in sorted(seen)
        ]
        self.names = self.names + one_hot
        if not self._named:
            return
        count, origin, sums, squares = 0, 0.0, 0.0, 0.0
        for x in (columns["x"] for columns in training if len(columns["x"])):
            origin = origin if count else x[0]  # so that large values do not cancel
            x = x - origin
            count, sums, squares = count + len(x), sums + x.sum(0), squares + (x * x).sum(0)
        spread = np.sqrt(np.maximum(squares / count - (sums / count) ** 2, 0))
        self._mean, self._scale = np.add(origin, sums / count), np.where(spread > 0, spread, 1)

    def finish(self, columns: dict[str, Any]) -> np.ndarray:
        parts = [(columns["x"] - self._mean) / self._scale]
        for name, codes in self._codes.items():
            parts.append(codes.ranks()[columns[f"category/{name}"], None] == np.arange(len(codes)))
        return np.concatenate(parts, axis=1, dtype=np.float32)
