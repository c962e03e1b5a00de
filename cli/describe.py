"""`fedsuite describe`."""

from __future__ import annotations

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from .. import datasets
from ..simulation.files import replacing
from ..simulation.options import option
from .command import Command
from .prepare import SourceOptions
from .shell import console, print_table, start_tensorflow

_SHADES = " .:+#"
_BAR, _ROWS, _COLUMNS, _FIGURE_ROWS = 40, 12, 100, 100
_SIZES = ("num_clients", "num_examples", "min", "p10", "median", "mean", "p90", "max")


@dataclasses.dataclass(frozen=True, kw_only=True)
class _DescribeOptions(SourceOptions):
    json: bool = option(False, "Print the numbers as JSON, and nothing else.")
    output: str | None = option(None, "Also draw a figure into this .png, .pdf or .svg file.")


def _describe(options: _DescribeOptions) -> None:
    kind = options.kind
    if options.output and Path(options.output).suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ValueError(f"output must end in .png, .pdf or .svg, found {options.output!r}.")
    start_tensorflow()
    summary = datasets.describe(datasets.select(options, kind))
    if options.output:
        _save_figure(summary, Path(options.output).expanduser())
    facts, say = summary.facts(), console().print
    if options.json:
        print(json.dumps(facts, indent=2))
        return
    say(
        f"{facts['num_clients']:,} clients and {facts['num_examples']:,} examples: "
        f"{facts['description']}\n"
    )
    print_table(
        ["split", "clients", "examples", *_SIZES[2:]],
        [[name, *(f"{of[key]:,.0f}" for key in _SIZES)] for name, of in facts["splits"].items()],
    )
    say("\nTraining clients by size")
    counts, edges = _histogram(summary.sizes["train"], _ROWS)
    print_table(
        ["examples", "clients", ""],
        [
            [f"{low:,} to {high - 1:,}", f"{count:,}", "#" * -(-count * _BAR // counts.max())]
            for low, high, count in zip(edges, edges[1:], counts, strict=False)
        ],
    )
    if labels := facts["labels"]:
        say(
            f"\nLabel skew {labels['skew']:.2f} (0: all alike; 1: nothing in common). A client "
            f"has {labels['classes_per_client']:.1f} of {labels['num_classes']:,} classes, in "
            f"{labels['clients_read']:,} clients read.\nA row a client, a column a class:"
        )
        for row in _shares(summary.label_counts, _ROWS)[:, :_COLUMNS]:
            levels = np.ceil(np.sqrt(row) * (len(_SHADES) - 1)).astype(int)
            say(f"|{''.join(_SHADES[level] for level in levels)}|")


def _histogram(sizes: np.ndarray, bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Over whole numbers, in bins that grow by a constant factor."""
    edges = np.geomspace(sizes.min() + 1, sizes.max() + 2, bins + 1).round().astype(int) - 1
    return np.histogram(sizes, np.unique(edges))


def _shares(counts: Any, num_clients: int) -> np.ndarray:
    """Each class's share of some clients, with those of one favourite class together."""
    counts = counts[:num_clients]
    return (counts / counts.sum(1, keepdims=True))[np.argsort(counts.argmax(1), kind="stable")]


def _save_figure(summary: Any, path: Path) -> None:
    from matplotlib.figure import Figure

    has_labels = summary.label_counts is not None
    figure = Figure((4.5 * (1 + has_labels), 3.4), layout="constrained")
    sizes, *labels = figure.subplots(1, 1 + has_labels, squeeze=False)[0]
    values, counts = np.unique(summary.sizes["train"], return_counts=True)
    sizes.stairs(values[::-1], np.cumsum([0, *counts[::-1]]), fill=True)
    sizes.set(title="Sizes", xlabel="clients, largest first", ylabel="training examples")
    sizes.set_yscale("log" if values[-1] > 100 * values[0] else "linear")
    for axes in labels:
        shares = _shares(summary.label_counts, _FIGURE_ROWS)
        image = axes.imshow(shares, "Blues", aspect="auto", interpolation="nearest")
        axes.set(title="Labels", xlabel="class", ylabel=f"{len(shares)} clients", yticks=[])
        figure.colorbar(image, label="share of the client")
    with replacing(path) as draft:
        figure.savefig(draft, dpi=150)


COMMAND = Command(
    "Counts clients and examples, and draws their sizes and label skew.",
    "fedsuite describe --data=cifar.npz --partition=dirichlet --partition_alpha=0.1",
    _DescribeOptions,
    _describe,
)
