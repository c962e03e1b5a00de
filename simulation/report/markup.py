"""A report's tables as CSV, Markdown and LaTeX. No text in them is ever read as markup."""

from __future__ import annotations

import dataclasses
import functools
import math
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ..files import replacing
from .scores import short_name
from .tables import write_table

_LATEX = str.maketrans(
    {
        **{special: f"\\{special}" for special in "&%$#_{}"},
        # After `\\`, a bracket or a star would be an argument. The backquote forms ligatures.
        **{special: f"{{{special}}}" for special in "[]*`"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "±": r"$\pm$",
    }
)
_MARKDOWN = re.compile(r"[\\`*\[\]<>|$~&@:]|(?<=www)\.|(?<![^\W_])_|_(?![^\W_])")


class Estimate(NamedTuple):
    """A mean over seeds. With one seed the deviation is NaN."""

    mean: float
    deviation: float


def printable(text: str) -> str:
    """With line breaks, other control characters and undecodable bytes spelled out."""
    if text.isprintable():
        return text
    return "".join(
        repr(letter)[1:-1] if unicodedata.category(letter) in ("Cc", "Cs", "Cn") else letter
        for letter in text
    )


def shown(cell: Any) -> str:
    """Numbers to four digits, and a deviation to the same place as its mean."""
    if isinstance(cell, Estimate):
        mean = shown(cell.mean)
        places = ".1e" if "e" in mean else f",.{len(mean.partition('.')[2])}f"
        return f"{mean} ± {cell.deviation:{places}}" if math.isfinite(cell.deviation) else mean
    if isinstance(cell, float):
        return f"{cell:,.0f}" if 999.95 <= abs(cell) < 1e9 else f"{cell:#.4g}"
    return "" if cell is None else printable(str(cell))


@dataclasses.dataclass(frozen=True)
class Table:
    """Cells are text, numbers or `Estimate`s, and a row may lack some."""

    title: str
    note: str
    rows: list[dict[str, Any]]

    @functools.cached_property
    def columns(self) -> dict[str, bool]:
        """Whether each column holds numbers."""
        return {name: not isinstance(cell, str) for row in self.rows for name, cell in row.items()}

    def lines(self, escape: Callable[[str], str] = str) -> list[list[str]]:
        """The header, then the rows, as a reader sees them."""
        body = ([row.get(name) for name in self.columns] for row in self.rows)
        header = map(short_name, self.columns)
        return [[escape(shown(cell)) for cell in line] for line in (header, *body)]

    def markdown(self) -> str:
        header, *body = self.lines(functools.partial(_MARKDOWN.sub, r"\\\g<0>"))
        rule = ["---:" if numeric else "---" for numeric in self.columns.values()]
        return "".join(f"| {' | '.join(line)} |\n" for line in (header, rule, *body))

    def latex(self) -> str:
        """A `tabular` for the `booktabs` package."""
        lines = self.lines(lambda text: re.sub("-(?=-)", "-{}", text.translate(_LATEX)))
        header, *body = (" & ".join(line) + r" \\" for line in lines)
        alignment = "".join("r" if numeric else "l" for numeric in self.columns.values())
        top = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule"]
        return "\n".join([*top, *body, r"\bottomrule", r"\end{tabular}", ""])

    def save(self, folder: Path, name: str) -> None:
        """As `name.csv`, with every digit and a column for each deviation; `.md`; and `.tex`."""
        write_table(folder / f"{name}.csv", map(self._unrounded, self.rows))
        write_text(folder / f"{name}.md", self.markdown())
        write_text(folder / f"{name}.tex", self.latex())

    def _unrounded(self, row: dict[str, Any]) -> dict[str, Any]:
        cells = {}
        for name in self.columns:
            cell = row.get(name)
            if isinstance(cell, Estimate):
                deviation = cell.deviation if math.isfinite(cell.deviation) else None
                cells |= {name: cell.mean, f"{name} deviation": deviation}
            else:
                cells[name] = printable(cell) if isinstance(cell, str) else cell
        return cells


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
