"""How a saved run is scored. Apart from `evaluation`, so that `--help` needs no TensorFlow."""

from __future__ import annotations

import dataclasses
from typing import Literal, get_type_hints

from ..datasets import DataOptions
from .experiment import Experiment
from .options import POSITIVE, Options, option, options_of

DATA_SETTINGS = [*options_of(DataOptions), "synthetic_alpha", "synthetic_beta"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class _OwnOptions(Options):
    split: Literal["test", "validation", "train"] = option("test", "The records to score on.")
    clients: Literal["all", "seen", "held_out"] = option(
        "all", "Seen clients are those that the run drew its cohorts from."
    )
    max_examples: int | None = option(
        None, "Scores a fixed sample of about this many records, not all.", POSITIVE
    )
    output: str | None = option(None, "The table of clients. By default in the run folder.")
    task: str | None = option(None, "A run's module:factory, named again to allow importing it.")
    devices: str = option("auto", options_of(Experiment)["devices"].help)


EvaluationOptions = dataclasses.make_dataclass(
    "EvaluationOptions",
    [
        (name, get_type_hints(Experiment)[name], option(None, each.help, each.within))
        for name, each in options_of(Experiment).items()
        if name in DATA_SETTINGS
    ],
    bases=(_OwnOptions,),
    frozen=True,
    kw_only=True,
)
"""Those above, and an experiment's settings of its data, which are the run's unless given."""
