"""`fedsuite prepare`."""

from __future__ import annotations

import dataclasses

from .. import datasets
from ..simulation.options import Options, not_among, option
from ..simulation.presets import table
from .command import Command
from .shell import console


@dataclasses.dataclass(frozen=True, kw_only=True)
class SourceOptions(datasets.DataOptions, Options):
    task: str | None = option(None, "The task to read the data for. By default the data says.")

    @property
    def kind(self) -> str | None:
        kinds = table("defaults")["data_kinds"]
        if self.task is None and self.data in ("synthetic", "official"):
            raise ValueError(f"Give --data=PATH; or for {self.data} data, say which --task.")
        if self.task is not None and self.task not in kinds:
            raise ValueError(not_among("task", self.task, kinds))
        return kinds.get(self.task)


@dataclasses.dataclass(frozen=True, kw_only=True)
class _PrepareOptions(SourceOptions):
    output: str | None = option(None, "The new file to write, such as data.sqlite.")


def _prepare(options: _PrepareOptions) -> None:
    if options.data == "synthetic" or not options.output:
        raise ValueError("Give --data=PATH and --output=FILE.sqlite.")
    prepared = datasets.prepare(
        options.data, options.output, options.kind, cache_dir=options.cache_dir, **options.given()
    )
    say = console().print
    for note in prepared.manifest.get("notes", ()):
        say(f"{options.data}: {note}")
    for split, num_clients, num_examples in prepared.totals():
        say(f"{split}: {num_examples:,} examples of {num_clients:,} clients")
    task = options.task or next(
        t for t, k in table("defaults")["data_kinds"].items() if k == prepared.kind()
    )
    say(f"Wrote {options.output}. Try: fedsuite train --task={task} --data={options.output}")


COMMAND = Command(
    "Stores any data as one indexed file, which TFF reads too.",
    "fedsuite prepare --data=visits.csv --client_column=clinic --label_column=outcome \\\n"
    "    --output=visits.sqlite",
    _PrepareOptions,
    _prepare,
)
