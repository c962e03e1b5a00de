"""What a raw record of each kind of data holds."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from .client_dataset import Columns


@dataclasses.dataclass(frozen=True)
class Field:
    """A field's type and shape, and for numbers that have them, the least and greatest value."""

    dtype: tf.DType
    shape: tuple[int, ...] = ()
    bounds: tuple[float, float] | None = None


@dataclasses.dataclass(frozen=True)
class Schema:
    """A kind of data: its name in messages, and its fields in the order records list them."""

    name: str
    fields: Mapping[str, Field]

    @property
    def element_spec(self) -> collections.OrderedDict[str, tf.TensorSpec]:
        return collections.OrderedDict(
            (name, tf.TensorSpec(field.shape, field.dtype)) for name, field in self.fields.items()
        )

    def columns(self, values: Mapping[str, Any]) -> Columns:
        """One client's fields as arrays of the right types, in order."""
        return collections.OrderedDict(
            (name, np.asarray(values[name], field.dtype.as_numpy_dtype))
            for name, field in self.fields.items()
        )

    def checked_columns(self, values: Mapping[str, np.ndarray], place: str) -> Columns:
        """`columns`, for values from a file: a cast would hide those that do not fit."""
        for name, field in self.fields.items():
            if field.bounds is None:
                continue
            column, (low, high) = values[name], field.bounds
            fits = (column >= low) & (column <= high)  # NaN fails both
            if field.dtype.is_integer and column.dtype.kind == "f":
                fits &= column == np.floor(column)
            if not fits.all():
                where = tuple(np.argwhere(~fits)[0])
                kind = "whole numbers" if field.dtype.is_integer else "numbers"
                raise ValueError(
                    f"{place}, example {where[0] + 1}: `{name}` holds {column[where]}, but "
                    f"{self.name} data has {kind} from {low} to {high} there. Rescale or correct "
                    "the data, or choose the task it belongs to."
                )
        return self.columns(values)
