"""Draws charts with Matplotlib, at the size of a paper's column."""

from __future__ import annotations

import contextlib
import io
import textwrap
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib import colormaps, colors, ticker
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.transforms import offset_copy

from .figures import Chart, HeatMap, Line, LineChart
from .markup import printable

_STYLE: dict[str, Any] = {
    "text.parse_math": False,  # A dollar sign in a name is a dollar sign.
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.2,
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "svg.fonttype": "none",
    "svg.hashsalt": "fedsuite",
}
_NO_DATE = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}

# Okabe and Ito's palette and three of Tol's, for colour-blind readers; dashes, for grey print.
_COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#000000", "#882255", "#999933", "#332288"),
)
_DASHES = ("-", (0, (4, 1.2)), (0, (5, 1, 1, 1)), (0, (1, 0.8)))
_PANEL_INCHES, _PANELS_A_ROW, _CELL_INCHES = (2.8, 1.9), 3, (0.52, 0.3)
_MOST_ANNOTATED = 16
_WIDE_RANGE = 50
_TOO_LARGE = 1e100


def draw(chart: Chart) -> Figure:
    with _styled():
        return _heat_map(chart) if isinstance(chart, HeatMap) else _line_chart(chart)


def render(chart: Chart, kind: str) -> bytes:
    """The content of an `svg`, `pdf` or `png` file."""
    file = io.BytesIO()
    with _styled(), warnings.catch_warnings():
        if kind == "svg":  # The browser sets the text, and has more fonts.
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
        options: dict[str, Any] = {"bbox_inches": "tight", "pad_inches": 0.04}
        draw(chart).savefig(file, format=kind, dpi=300, metadata=_NO_DATE.get(kind), **options)
    return file.getvalue()


@contextlib.contextmanager
def _styled() -> Iterator[None]:
    """Whatever the user's own settings are, and without changing them."""
    with matplotlib.style.context(_STYLE, after_reset=True):
        yield


def _text(text: str, width: int = 52) -> str:
    return textwrap.fill(printable(text), width, max_lines=4, placeholder="…")


def _line_chart(chart: LineChart) -> Figure:
    across = min(len(chart.panels), _PANELS_A_ROW)
    down = -(-len(chart.panels) // across)
    width, height = _PANEL_INCHES if across == 1 else (2.15, 1.7)
    figure = Figure((width * across, height * (1.3 * down - 0.3)))
    margins = {"left": 0, "right": 1, "bottom": 0, "top": 1, "wspace": 0.1, "hspace": 0.3}
    grid = figure.subplots(down, across, squeeze=False, sharey=True, gridspec_kw=margins)
    for axes in grid.flat[len(chart.panels) :]:
        axes.remove()
    for place, (title, lines) in enumerate(chart.panels.items()):
        axes = grid.flat[place]
        _panel(axes, chart, lines)
        if title:
            axes.set_title(_text(title, 34), y=1, pad=4)
        if place + across >= len(chart.panels):
            axes.set_xlabel(chart.x_label)
        if place % across == 0:
            axes.set_ylabel(_text(chart.y_label, 34))
    lines = [line for panel in chart.panels.values() for line in panel]
    _fit_y_axis(grid.flat[0], lines, chart.may_be_logarithmic)
    _headline(figure, chart, 22 if len(chart.panels) > 1 else 6)
    _legend(figure, chart, lines, letters=48 if across == 1 else 38 * across)
    return figure


def _look(chart: LineChart, label: str) -> dict[str, Any]:
    number = chart.labels.index(label)
    return {"color": _COLOURS[number], "linestyle": _DASHES[number % len(_DASHES)]}


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.abs(values) < _TOO_LARGE, values, np.nan)


def _panel(axes: Axes, chart: LineChart, lines: list[Line]) -> None:
    faint = [np.column_stack([line.x, _finite(line.mean)]) for line in lines if line.label is None]
    if faint:
        axes.add_collection(LineCollection(faint, colors="#ccc", linewidths=0.4, rasterized=True))
    for line in lines:
        if line.label is None:
            continue
        look, mean, deviation = _look(chart, line.label), *map(_finite, (line.mean, line.deviation))
        few = np.isfinite(mean).sum() <= 12
        axes.plot(line.x, mean, marker="o" if few else "", markersize=2.5, zorder=3, **look)
        if np.isfinite(deviation).any():
            low, high = mean - deviation, mean + deviation
            axes.fill_between(line.x, low, high, color=look["color"], alpha=0.18, linewidth=0)
    axes.grid()
    axes.set_axisbelow(True)
    last = max(np.nanmax(line.x) for line in lines) or 1
    axes.set_xlim(0, 1.03 * last)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10], integer=last >= 1))
    if chart.x_label.startswith("Bytes"):
        axes.xaxis.set_major_formatter(ticker.EngFormatter("B"))


def _fit_y_axis(axes: Axes, lines: list[Line], may_be_log: bool) -> None:
    """To the named curves that did not diverge, which one that did would flatten."""
    sound = [line for line in lines if line.label is not None and not line.diverged] or lines
    means = _finite(np.concatenate([line.mean for line in sound]))
    if np.isnan(means).all():
        axes.text(0.5, 0.5, "no finite values", ha="center", transform=axes.transAxes)
        return
    deviations = np.nan_to_num(_finite(np.concatenate([line.deviation for line in sound])))
    least, most = np.nanmin(means), np.nanmax(means)
    low, high = np.nanmin(means - deviations), np.nanmax(means + deviations)
    if may_be_log and least > 0 and most > max(_WIDE_RANGE * least, 1):
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(ticker.NullFormatter())
        axes.set_ylim(least / 1.3, high * 1.3)
    else:
        margin = 0.05 * ((high - low) or abs(high) or 1)
        axes.set_ylim(low - margin, high + margin)


def _headline(figure: Figure, chart: Chart, points: int) -> None:
    """The title, and under it the stamp, `points` above the axes."""

    def write(text: str, points: int, **style: Any) -> None:
        place = offset_copy(figure.transFigure, figure, y=points, units="points")
        figure.text(0, 1, text, transform=place, va="bottom", **style)

    if chart.stamp:
        write(chart.stamp, points, color="#b3261e", size=7, weight="bold")
    write(_text(chart.title, 46), points + (10 if chart.stamp else 0), weight="bold")


def _legend(figure: Figure, chart: LineChart, lines: list[Line], letters: int) -> None:
    """Below the axes, where it hides nothing."""
    diverged = {line.label for line in lines if line.diverged}
    mark = " (diverged)" if len(chart.panels) == 1 else " (some diverged)"
    names = [label for label in chart.labels if any(line.label == label for line in lines)]
    handles = [Line2D([], [], **_look(chart, name)) for name in names]
    texts = [_text(name, 60) + (mark if name in diverged else "") for name in names]
    if others := sum(line.label is None for line in lines):
        handles.append(Line2D([], [], color="#ccc"))
        texts.append(f"{others} more")
    figure.legend(
        handles,
        texts,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=offset_copy(figure.transFigure, figure, y=-28, units="points"),
        ncols=max(1, letters // (max(map(len, texts)) + 8)),
        columnspacing=1.2,
        handlelength=2.4,
    )


def _heat_map(chart: HeatMap) -> Figure:
    rows, columns = chart.values.shape
    width, height = np.minimum([columns, rows], _MOST_ANNOTATED) * _CELL_INCHES
    figure = Figure((max(width, 2.3), max(height, 1.7)))
    axes = figure.add_axes((0, 0, 1, 1))
    values = np.ma.masked_invalid(_finite(chart.values))
    low, high = (values.min(), values.max()) if values.count() else (0, 1)
    is_wide = chart.lower_is_better and low > 0 and high > _WIDE_RANGE * low
    scale = (colors.LogNorm if is_wide else colors.Normalize)(low, high)
    palette = colormaps["viridis_r" if chart.lower_is_better else "viridis"]
    edges = np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5
    mesh = axes.pcolormesh(*edges, values, cmap=palette, norm=scale, edgecolors="w", linewidth=0.5)
    if values.count():
        bar = figure.colorbar(mesh, figure.add_axes((1.03, 0, 0.04, 1)), format="{x:g}")
        bar.set_label(_text(chart.metric, 34))
        bar.minorticks_off()
    annotated = max(rows, columns) <= _MOST_ANNOTATED
    for (y, x), note in np.ndenumerate(chart.notes):
        has_value = values[y, x] is not np.ma.masked
        if note == "diverged":
            axes.add_patch(_cell(x, y, facecolor="#eee", edgecolor="w", hatch="////"))
        if annotated and (has_value or note):
            is_dark = has_value and mesh.to_rgba(values[y, x])[1] < 0.62
            text = "\n".join(filter(None, [f"{values[y, x]:.3g}" if has_value else "", note]))
            colour = "w" if is_dark else "k"
            axes.text(x, y, text, ha="center", va="center", size=6 if note else 7, color=colour)
    complete = np.ma.masked_where(chart.notes != "", values)
    if complete.count():
        y, x = divmod(int((complete if chart.lower_is_better else -complete).argmin()), columns)
        axes.add_patch(_cell(x, y, fill=False, edgecolor="#b3261e", linewidth=1.4, clip_on=False))
    for axis, ticks in ((axes.xaxis, chart.x_ticks), (axes.yaxis, chart.y_ticks)):
        step = -(-len(ticks) // _MOST_ANNOTATED)
        axis.set_ticks(range(0, len(ticks), step), [_text(tick, 24) for tick in ticks[::step]])
    axes.tick_params(length=0)
    if max(map(len, chart.x_ticks)) > 8:
        axes.tick_params("x", labelrotation=90)
    axes.spines[:].set_visible(False)
    axes.set(xlabel=_text(chart.x_label), ylabel=_text(chart.y_label))
    _headline(figure, chart, 6)
    return figure


def _cell(x: int, y: int, **style: Any) -> Rectangle:
    return Rectangle((x - 0.5, y - 0.5), 1, 1, **style)
