"""`fedsuite evaluate`."""

from __future__ import annotations

import dataclasses
from typing import Any

from .. import simulation
from ..simulation.evaluation_options import EvaluationOptions
from .command import Command
from .shell import console, print_table, start_tensorflow
from .train import print_scores


def _evaluate(options: Any, folders: list[str]) -> None:
    if len(folders) != 1:
        raise ValueError("Name one run folder, as in `fedsuite evaluate runs/first`.")
    simulation.read_run(folders[0])  # A mistake is answered before TensorFlow starts.
    start_tensorflow()
    result = simulation.evaluate(folders[0], **dataclasses.asdict(options))
    say = console().print
    say(f"run      {folders[0]}, after round {result.round_num}")
    say(f"data     {result.data.description}\n")
    print_scores(result.pooled, options.split, result.data.is_synthetic)
    if result.table:
        say("")
        header = ["", "clients", "not finite", "mean", "deviation", "worst tenth", "best tenth"]
        print_table(
            header,
            [[name, *s[:2], *(f"{v:.4g}" for v in s[2:])] for name, s in result.spread.items()],
        )
        say(f"\nEach client's scores are in {result.table}")


COMMAND = Command(
    "Scores a saved run, pooled and for each client, on its own data or on other data.",
    "fedsuite evaluate runs/first --split=test --clients=held_out",
    EvaluationOptions,
    _evaluate,
    arguments="RUN",
)
