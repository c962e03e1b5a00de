"""What a raw record of each kind of data holds."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

Place = str | Callable[[int], str]
"""Where some records are, or where the record in a given row is."""


@dataclasses.dataclass(frozen=True)
class Field:
    """A field's type and shape, and for numbers that have them, the least and greatest value."""

    dtype: str
    shape: tuple[int, ...] = ()
    bounds: tuple[float, float] | None = None


@dataclasses.dataclass(frozen=True)
class Schema:
    """A kind of data: its name in messages, and its fields in the order records list them."""

    name: str
    fields: Mapping[str, Field]

    @property
    def element_spec(self) -> collections.OrderedDict[str, Any]:
        import tensorflow as tf

        return collections.OrderedDict(
            (name, tf.TensorSpec(field.shape, tf.as_dtype(field.dtype)))
            for name, field in self.fields.items()
        )

    def columns(self, values: Mapping[str, Any]) -> collections.OrderedDict[str, np.ndarray]:
        """One client's fields as arrays of the right types, in order."""
        return collections.OrderedDict(
            (name, np.asarray(values[name], object if field.dtype == "string" else field.dtype))
            for name, field in self.fields.items()
        )

    def checked_columns(self, values: Mapping[str, Any], place: Place) -> dict[str, np.ndarray]:
        """`columns`, for values from a file: a cast would hide those that do not fit."""
        for name, field in self.fields.items():
            if field.bounds is None:
                continue
            column, (low, high), is_whole = values[name], field.bounds, "int" in field.dtype
            fits = (column >= low) & (column <= high)  # NaN fails both
            if is_whole and column.dtype.kind == "f":
                fits &= column == np.floor(column)
            if not fits.all():
                raise ValueError(
                    f"{_first_misfit(column, fits, name, place)}, but {self.name} data has "
                    f"{'whole ' * is_whole}numbers from {low} to {high} there. Rescale or correct "
                    "the data, or choose the task it belongs to."
                )
        return self.columns(values)


def check_finite(column: np.ndarray, name: str, place: Place) -> None:
    fits = np.abs(column) <= np.finfo(np.float32).max
    if not fits.all():
        raise ValueError(
            f"{_first_misfit(column, fits, name, place)}, which is missing or not finite in "
            "float32. Correct it, or drop the record."
        )


def _first_misfit(column: np.ndarray, fits: np.ndarray, name: str, place: Place) -> str:
    where = tuple(np.argwhere(~fits)[0].tolist())
    record = f"{place}, example {where[0] + 1}" if isinstance(place, str) else place(where[0])
    return f"{record}: `{name}` holds {column[where]:.12g}"


_TEXT, _PIXELS = Field("string"), Field("float32", (28, 28), (0, 1))
EMNIST = Schema("EMNIST", {"label": Field("int32", bounds=(0, 61)), "pixels": _PIXELS})
DIGITS = Schema("EMNIST digit", {"label": Field("int32", bounds=(0, 9)), "pixels": _PIXELS})
SHAKESPEARE = Schema("Shakespeare", {"snippets": _TEXT})
STACKOVERFLOW = Schema(
    "Stack Overflow",
    {"creation_date": _TEXT, "score": Field("int64")}
    | dict.fromkeys(("tags", "title", "tokens", "type"), _TEXT),
)
TEXT = Schema("text", {**STACKOVERFLOW.fields, **SHAKESPEARE.fields})
CIFAR100 = Schema(
    "CIFAR-100",
    {
        "coarse_label": Field("int64", bounds=(0, 19)),
        "image": Field("uint8", (32, 32, 3), (0, 255)),
        "label": Field("int64", bounds=(0, 99)),
    },
)
LANDMARK = Schema(
    "Landmarks", {"class": Field("int64", (1,), (0, 2027)), "image/encoded_jpeg": _TEXT}
)
SCHEMAS = {
    "emnist": EMNIST,
    "stackoverflow": STACKOVERFLOW,
    "shakespeare": SHAKESPEARE,
    "cifar100": CIFAR100,
    "landmark": LANDMARK,
}
KINDS = (*SCHEMAS, "tabular")  # the fields of tabular data depend on the data


def title(kind: str) -> str:
    return SCHEMAS[kind].name if kind in SCHEMAS else kind
