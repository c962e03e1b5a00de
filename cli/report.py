"""`fedsuite report`."""

from __future__ import annotations

import dataclasses

from ..simulation.options import Options, option
from .command import Command
from .shell import console, print_table

_MOST_ROWS_PRINTED = 20


@dataclasses.dataclass(frozen=True, kw_only=True)
class _ReportOptions(Options):
    output_dir: str = option("report", "The folder for report.html, tables/ and figures/.")
    figures: str | None = option(None, "Also save each figure as pdf, png or svg, or as pdf,png.")
    metric: str | None = option(
        None, "A column of metrics.csv to draw first, against seconds and bytes, and in heat maps."
    )
    panels: str | None = option(None, "A setting, each of whose values gets a panel of its own.")


def _report(options: _ReportOptions, folders: list[str]) -> None:
    from ..simulation.report import build_report

    report = build_report(folders, metric=options.metric, panels=options.panels)
    page = report.save(options.output_dir, options.figures or ())
    say = console().print
    for name, table in report.tables.items():
        if table.title == "Results":
            header, *rows = table.lines()
            say(name)
            print_table(header, rows[:_MOST_ROWS_PRINTED])
            more = len(rows) - _MOST_ROWS_PRINTED
            say(f"and {more} more\n" if more > 0 else "")
    say(f"The report is {page}; the tables{' and figures' * bool(options.figures)} are beside it.")


COMMAND = Command(
    "Compares runs on one page, with figures and tables for a paper.",
    "fedsuite report runs/ --figures=pdf",
    _ReportOptions,
    _report,
    arguments="RUN...",
)
