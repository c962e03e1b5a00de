"""Dataclass fields that carry their own help text and range, so that none is declared twice."""

from __future__ import annotations

import dataclasses
import difflib
import functools
import math
import typing
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple


class Range(NamedTuple):
    description: str
    holds: typing.Callable[[Any], bool]


POSITIVE = Range("above 0", lambda value: value > 0)
NONNEGATIVE = Range("0 or more", lambda value: value >= 0)
SHARE = Range("from 0 to 1", lambda value: 0 <= value <= 1)


def between(low: int, high: int) -> Range:
    return Range(f"from {low:,} to {high:,}", lambda value: low <= value <= high)


def option(default: Any, help: str, within: Range | None = None) -> Any:
    return dataclasses.field(default=default, metadata={"help": help, "within": within})


@dataclasses.dataclass(frozen=True)
class Option:
    """One field of a dataclass of options. `kind` is bool, int, float or str."""

    name: str
    kind: type
    default: Any
    help: str
    choices: tuple[str, ...]
    within: Range | None

    def checked(self, value: Any) -> Any:
        """`value` as this option's kind, or a `ValueError` that says what is allowed."""
        if value is None and self.default is None:
            return None
        if self.kind is float and type(value) is int:
            value = float(value)
        elif self.kind is str and hasattr(value, "__fspath__"):
            value = str(value)
        if not isinstance(value, self.kind) or isinstance(value, bool) != (self.kind is bool):
            raise ValueError(f"{self.name} must be of type {self.kind.__name__}, found {value!r}.")
        if self.choices and value not in self.choices:
            raise ValueError(not_among(self.name, value, self.choices))
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError(f"{self.name} must be a finite number, found {value}.")
        if self.within and not self.within.holds(value):
            raise ValueError(f"{self.name} must be {self.within.description}, found {value}.")
        return value


@functools.cache
def options_of(settings: type) -> Mapping[str, Option]:
    hints = typing.get_type_hints(settings)
    options = {}
    for field in dataclasses.fields(settings):
        kind = hints[field.name]
        if type(None) in typing.get_args(kind):
            kind = typing.get_args(kind)[0]
        choices = typing.get_args(kind) if typing.get_origin(kind) is Literal else ()
        options[field.name] = Option(
            field.name, str if choices else kind, field.default, choices=choices, **field.metadata
        )
    return options


class Options:
    """The base of a frozen dataclass of `option`s, which are checked when it is made."""

    def __post_init__(self) -> None:
        for name, each in options_of(type(self)).items():
            object.__setattr__(self, name, each.checked(getattr(self, name)))


def not_among(what: str, value: Any, choices: Iterable[str]) -> str:
    choices = list(choices)
    close = difflib.get_close_matches(str(value).lower(), choices, 1)
    hint = f" Did you mean {close[0]}?" if close else ""
    return f"Unknown {what} {value!r}.{hint} The choices are: {', '.join(choices)}."
