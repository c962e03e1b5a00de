"""What the benchmarks' commands share: Markdown tables, and flags that choose from a table."""

import argparse
from collections.abc import Collection, Iterable, Sequence
from typing import Any


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A titled Markdown table that also lines up on a terminal."""
    lines = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    cells = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in lines)
    return f"### {title}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in cells)


def names_from(known: Collection[str], default: Iterable[str]) -> dict[str, Any]:
    """The `add_argument` options of a flag that takes some of `known`, with commas between."""

    def parse(text: str) -> list[str]:
        names = text.split(",")
        if unknown := [name for name in names if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not among {', '.join(known)}")
        return names

    return {"type": parse, "default": list(default), "help": f"some of {','.join(known)}"}
