"""Checks of arguments and records, made before any data is read."""

import numbers
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import tensorflow as tf

_KINDS = {
    "string": lambda dtype: dtype == tf.string,
    "integer": lambda dtype: dtype.is_integer,
    "float": lambda dtype: dtype.is_floating,
    "number": lambda dtype: dtype.is_integer or dtype.is_floating,
}


class Field(NamedTuple):
    """What one field of a record must hold. A size of None may be anything."""

    kind: Literal["string", "integer", "float", "number"]
    shape: tuple[int | None, ...] = ()

    def accepts(self, spec: Any) -> bool:
        is_dense = isinstance(spec, tf.TensorSpec) and spec.shape.rank is not None
        return (
            is_dense and _KINDS[self.kind](spec.dtype) and spec.shape.is_compatible_with(self.shape)
        )


def check_records(split: str, record_spec: Any, fields: Mapping[str, Field]) -> None:
    """Raises a `ValueError` that names each of `fields` that the records lack or get wrong."""
    problem = f"The {split} data does not fit this task: "
    if not isinstance(record_spec, Mapping):
        raise ValueError(
            f"{problem}each record must be a mapping with the fields {list(fields)}, "
            f"found {record_spec}."
        )
    missing = [name for name in fields if name not in record_spec]
    if missing:
        raise ValueError(f"{problem}its records lack {missing}; they have {list(record_spec)}.")
    faults = [
        f"{name!r} must hold {field.kind}s of shape {field.shape}, found {_type(record_spec[name])}"
        for name, field in fields.items()
        if not field.accepts(record_spec[name])
    ]
    if faults:
        raise ValueError(f"{problem}{'; '.join(faults)}.")


def _type(spec: Any) -> str:
    is_dense = isinstance(spec, tf.TensorSpec)
    return f"{spec.dtype.name} of shape {spec.shape}" if is_dense else repr(spec)


def check_positive(**values: Any) -> None:
    """Raises a `ValueError` for the first argument that is not a positive integer."""
    for name, value in values.items():
        if not isinstance(value, numbers.Integral) or int(value) < 1:
            raise ValueError(f"{name} must be a positive integer. Found {value!r}.")
