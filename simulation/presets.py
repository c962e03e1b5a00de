"""Settings held as data: each task's defaults."""

import functools
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .options import not_among

_ONLY_WHERE_NAMED = (
    "model",
    "only_digits",
    "sequence_length",
    "word_vocab_size",
    "tag_vocab_size",
    "crop_size",
    "distort_images",
)


@functools.cache
def _table(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


def is_custom(task: str) -> bool:
    return ":" in task


def defaults_for(given: Mapping[str, Any]) -> dict[str, Any]:
    """The value of each setting that applies to the given task, data and optimizers."""
    table, task = _table("defaults"), given["task"]
    if not is_custom(task) and task not in table["tasks"]:
        raise ValueError(not_among("task", task, [*table["tasks"], "module:factory"]))
    of_task = table["tasks"].get(task, {})
    for name in _ONLY_WHERE_NAMED:
        if name in given and name not in of_task:
            raise ValueError(f"The task {task} has no setting {name}; leave it out.")
    synthetic = given["data"] == "synthetic" and not is_custom(task)
    defaults = table["all"] | of_task | (table["synthetic"] if synthetic else {})
    chosen = defaults | dict(given)
    for side in ("client", "server"):
        rate, optimizer = f"{side}_learning_rate", chosen[f"{side}_optimizer"]
        if optimizer != "sgd" or rate not in defaults:
            defaults[rate] = table[rate][optimizer]
    if synthetic:
        defaults["num_clients"] = max(defaults["num_clients"], chosen["clients_per_round"])
    return defaults
