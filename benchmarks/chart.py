"""The README's chart: each simulator's speed on each workload, relative to fedsuite's."""

from pathlib import Path
from typing import Any

import matplotlib
import report
from harness import CONTESTANTS
from matplotlib.figure import Figure

_COLOURS = {"fedsuite": "#0b62d6", "pfl": "#5c6670", "fedjax": "#aab2ba", "tff": "#e8963a"}
# Text stays text, and the same results give the same bytes.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "fedsuite", "font.size": 9}


@matplotlib.rc_context(_STYLE)
def draw_chart(results: dict[str, Any], path: Path) -> None:
    """Draws the workloads that the library has run; without any, nothing."""
    entries = report.entries_of(results)
    groups = {title: e["runs"] for title, e in entries.items() if "fedsuite" in e["runs"]}
    if not groups:
        return
    figure = Figure((8, 1 + 0.75 * len(groups)), layout="constrained")
    axes = figure.subplots()
    keys = [key for key in _COLOURS if any(key in runs for runs in groups.values())]
    height = 0.84 / len(keys)
    for place, key in enumerate(keys):
        rows = [(row, runs) for row, runs in enumerate(groups.values()) if key in runs]
        speeds = [report.speedup(runs[key], [runs["fedsuite"]]) or 0 for _, runs in rows]
        centres = [row + (place - (len(keys) - 1) / 2) * height for row, _ in rows]
        bars = axes.barh(
            centres, speeds, 0.9 * height, color=_COLOURS[key], label=CONTESTANTS[key].title
        )
        labels = [
            _label(key, runs[key], speed) for (_, runs), speed in zip(rows, speeds, strict=True)
        ]
        axes.bar_label(bars, labels, padding=4, fontsize=8)
    axes.set_yticks(range(len(groups)), groups)
    axes.set(xticks=[], ylim=(len(groups) - 0.5, -0.5), xmargin=0.12)
    axes.set_xlabel(f"Speed (longer is faster) and seconds a round, on {results['hardware']}")
    axes.tick_params(length=0, pad=8)
    axes.spines[:].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(keys), frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def _label(key: str, run: report.Run, speed: float) -> str:
    if not speed:
        return f"{CONTESTANTS[key].title}: {report.seconds_cell(run)}"
    text = f"{report.seconds(run):#.3g} s" + ", capped" * bool(run["capped_at"])
    return text + (f" ({1 / speed:.1f}x as long)" if key != "fedsuite" else "")
