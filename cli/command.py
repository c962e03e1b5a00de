"""A subcommand, with absl flags made from its dataclass of options."""

from __future__ import annotations

import dataclasses
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from absl import flags

from ..simulation.options import Option, not_among, options_of

_DEFINE = {
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
}
_WIDTH = 100


@dataclasses.dataclass(frozen=True)
class Command:
    """`run` takes an instance of `options` and, if `arguments` names them, the other words."""

    summary: str
    example: str
    options: type
    run: Callable[..., None]
    arguments: str = ""

    def __call__(self, name: str, words: Sequence[str]) -> None:
        if {"--help", "-h"} & set(words):
            print(self._help(name))
            return
        given, others = parse_flags(self.options, name, words)
        if others and not self.arguments:
            raise ValueError(f"Unexpected {others[0]!r}. Flags look like --name=value.")
        self.run(self.options(**given), *([others] if self.arguments else []))

    def _help(self, name: str) -> str:
        lines = [f"usage: fedsuite {name} [flags] {self.arguments}".rstrip(), "", self.summary]
        lines += ["", "example:", textwrap.indent(self.example, "  "), "", "flags:"]
        own = vars(self.options).get("__annotations__", {})
        for option in sorted(options_of(self.options).values(), key=lambda o: o.name not in own):
            lines += [f"  {_usage(option)}", _wrapped(_explanation(option))]
        return "\n".join([*lines, "  --flagfile=PATH", _wrapped("Reads flags, one a line.")])


def parse_flags(
    options: type, command: str, words: Sequence[str]
) -> tuple[dict[str, Any], list[str]]:
    """The flags that were given, by name, and the words that are not flags."""
    values = flags.FlagValues()
    for option in options_of(options).values():
        _DEFINE[option.kind](option.name, None, option.help, flag_values=values)
    try:
        _, *others = values([command, *words])
    except flags.UnrecognizedFlagError as error:
        first_sentences = not_among("flag", error.flagname, values).partition(" The choices")[0]
        raise ValueError(f"{first_sentences} See `fedsuite {command} --help`.") from None
    except flags.Error as error:
        raise ValueError(f"{error}. See `fedsuite {command} --help`.") from None
    return {name: values[name].value for name in values if values[name].present}, others


def _usage(option: Option) -> str:
    if option.kind is bool:
        return f"--[no]{option.name}"
    return f"--{option.name}={'NAME' if option.choices else option.kind.__name__.upper()}"


def _explanation(option: Option) -> str:
    choices = f" One of: {', '.join(option.choices)}." if option.choices else ""
    default = "" if option.default is None else f" Default: {option.default}."
    return option.help + choices + default


def _wrapped(text: str) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 6)
