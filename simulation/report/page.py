"""A report, and the files it is saved as."""

from __future__ import annotations

import base64
import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from absl import logging

from ..files import replacing
from ..options import not_among
from ..run_folder import PAGE
from .comparison import Comparison, compare, grouped, names_of
from .figures import MAX_PANELS, Chart, charts_of
from .markup import Table, printable, write_text
from .runs import Run, find_runs, read_run
from .summaries import tables_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_FORMATS = ("pdf", "png", "svg")

Folder = str | os.PathLike[str]


class _Section(NamedTuple):
    comparison: Comparison
    tables: dict[str, Table]
    charts: dict[str, Chart]


class Report:
    """Runs side by side. A notebook shows it as a page. `build_report` makes one from folders.

    Attributes:
        tables: By file name, such as `emnist_character-results`.
        left_out: Why each run that could not be read is missing.
    """

    def __init__(
        self,
        runs: Sequence[Run],
        *,
        metric: str | None = None,
        panels: str | None = None,
        costs: bool = True,
        left_out: Sequence[str] = (),
    ) -> None:
        self.runs, self.left_out = list(runs), list(left_out)
        comparisons, names = compare(runs, metric), names_of(runs)
        _check_choices(comparisons, metric, panels)
        self._sections = [
            _Section(each, tables_of(each, names), charts_of(each, panels, costs))
            for each in comparisons
        ]
        self.tables: dict[str, Table] = self._by_file_name("tables")
        self._charts: dict[str, Chart] = self._by_file_name("charts")

    def html(self) -> str:
        """One page that needs no other file, no network and no script."""
        return _template().render(title=self._title, body=self._body)

    def _repr_html_(self) -> str:
        return str(self._body)

    def figures(self) -> dict[str, Figure]:
        """New Matplotlib figures to adjust, by file name. Save with `bbox_inches="tight"`."""
        from .drawing import draw

        return {name: draw(chart) for name, chart in self._charts.items()}

    def save(self, folder: Folder, figures: str | Iterable[str] = ()) -> Path:
        """Writes the page, `tables/`, and `figures/` in the given formats. Returns the page."""
        from .drawing import render

        folder = Path(folder).expanduser()
        kinds = re.findall(r"[^\s,]+", figures.lower()) if isinstance(figures, str) else [*figures]
        for kind in kinds:
            if kind not in FIGURE_FORMATS:
                raise ValueError(not_among("figure format", kind, FIGURE_FORMATS))
        if folder.is_file():
            raise ValueError(f"{folder} is a file. Choose a folder for the report.")
        (folder / "tables").mkdir(parents=True, exist_ok=True)
        write_text(folder / PAGE, self.html())
        for name, table in self.tables.items():
            table.save(folder / "tables", name)
        for kind in kinds:
            (folder / "figures").mkdir(exist_ok=True)
            for name, chart in self._charts.items():
                with replacing(folder / "figures" / f"{name}.{kind}") as draft:
                    draft.write_bytes(render(chart, kind))
        return folder / PAGE

    @property
    def _title(self) -> str:
        paths = [os.path.abspath(run.folder) for run in self.runs]
        return Path(os.path.commonpath(paths)).name or "Runs"

    @functools.cached_property
    def _body(self) -> Any:
        from .drawing import render

        def image(chart: Chart) -> str:
            return "data:image/svg+xml;base64," + base64.b64encode(render(chart, "svg")).decode()

        sections = [
            (comparison.task, tables, grouped(charts.values(), lambda chart: chart.heading))
            for comparison, tables, charts in self._sections
        ]
        synthetic = sum(run.is_synthetic for run in self.runs)
        macros = _template().make_module({"body": ""})
        return macros.report(self._title, len(self.runs), synthetic, self.left_out, sections, image)

    def _by_file_name(self, part: str) -> dict[str, Any]:
        named = {}
        for section in self._sections:
            items: Mapping[str, Any] = getattr(section, part)
            for name, item in items.items():
                stem = re.sub(r"[^a-z0-9-]", "_", f"{section.comparison.task[:80]}-{name}".lower())
                named[f"{stem[:200]}-{len(named)}" if stem[:200] in named else stem[:200]] = item
        return named


def build_report(
    *folders: Folder | Iterable[Folder], metric: str | None = None, panels: str | None = None
) -> Report:
    """The report on the runs in or below `folders`.

    A run below a folder that cannot be read is left out, with a warning and a line on the page.

    Args:
        folders: Run folders, or folders that hold some, such as a sweep's.
        metric: A column of `metrics.csv`, to draw first, against costs and in heat maps.
        panels: A setting. Each of its values gets a panel of its own in every figure of curves.
    """
    paths = [
        Path(path).expanduser()
        for each in folders
        for path in ([each] if isinstance(each, str | os.PathLike) else each)
    ]
    if not paths:
        raise ValueError("Name at least one run folder, or a folder of them.")
    runs, left_out = [], []
    for folder in {run.resolve(): run for path in paths for run in find_runs(path)}.values():
        try:
            runs.append(read_run(folder))
        except (ValueError, OSError) as error:
            if folder in paths:
                raise
            left_out.append(str(error))
    if not runs:
        raise ValueError(f"No run could be read. {left_out[0]}")
    for reason in left_out:
        logging.warning("A run is left out. %s", reason)
    return Report(runs, metric=metric, panels=panels, left_out=left_out)


def leave_page(folder: Path) -> None:
    """Writes a run's own page into its folder. Whatever goes wrong is only a warning."""
    try:
        # For one run, seconds and bytes would only relabel the rounds.
        write_text(folder / PAGE, Report([read_run(folder)], costs=False).html())
    except Exception as error:
        logging.warning("The run is saved, but its %s could not be made: %r", PAGE, error)


def _check_choices(comparisons: list[Comparison], metric: str | None, panels: str | None) -> None:
    metrics = {name: None for each in comparisons for name in each.metrics}
    if metric is not None and metric not in metrics:
        raise ValueError(not_among("metric", metric, metrics))
    if panels is None:
        return
    differing = {name: None for each in comparisons for name in each.differing}
    if panels not in differing:
        raise ValueError(
            f"The runs do not differ in {panels!r}, so it makes no panels. They differ in: "
            f"{', '.join(differing) or 'no setting'}."
        )
    count = max(len({curve.settings.get(panels) for curve in c.curves}) for c in comparisons)
    if count > MAX_PANELS:
        raise ValueError(f"{panels} has {count} values; a figure has at most {MAX_PANELS} panels.")


@functools.cache
def _template() -> Any:
    import jinja2

    def finalize(value: Any) -> Any:
        return printable(value) if type(value) is str else value

    source = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    options: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True, "finalize": finalize}
    return jinja2.Template(source, autoescape=True, **options)
