"""Settings held as data: presets, and the defaults of each task, algorithm and aggregator."""

import functools
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .options import not_among

_NOISY = ("gaussian", "adaptive_gaussian", "dp_ftrl")
_OPTIONAL = "optional"


@functools.cache
def table(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


def is_custom(task: str) -> bool:
    return ":" in task


def names(family: str) -> str:
    """The `tasks`, `algorithms` or `aggregators` there are, for a help text."""
    return ", ".join(table("defaults")[family])


def preset_names() -> list[str]:
    return [f"{family}/{v}" for family, each in table("presets").items() for v in each["variants"]]


def resolve(given: Mapping[str, Any]) -> dict[str, Any]:
    """The given settings, and a value for each other one that applies to them."""
    defaults = table("defaults")
    preset = _preset(given) if "preset" in given else {}
    # Settings that only some runs have are left out, not refused, where they came from a preset.
    sections = [*defaults["algorithms"].values(), *defaults["with"].values()]
    if_applicable = {name: preset.pop(name) for each in sections for name in each if name in preset}
    given = {name: defaults["all"][name] for name in ("task", "algorithm")} | preset | dict(given)
    task = given["task"]
    stages = _aggregator_stages(given)
    chosen = {
        "tasks": [] if is_custom(task) else [task],
        "algorithms": [given["algorithm"]],
        "aggregators": stages,
    }
    settings = dict(defaults["all"])
    for family, members in chosen.items():
        settings |= _defaults_of(family, members, given)
    settings |= defaults["models"].get(given.get("model"), {})
    if given["data"] == "synthetic" and not is_custom(task):
        settings |= defaults["synthetic"] | defaults["synthetic_tasks"].get(task, {})
        settings["num_clients"] = max(settings["num_clients"], given.get("clients_per_round", 0))
    settings |= _rates(settings | dict(given), settings["client_learning_rate"])
    for switch, dependent in defaults["with"].items():
        if switch in given:
            settings |= dependent
    _refuse_strays(given, settings)
    settings |= {name: value for name, value in if_applicable.items() if name in settings}
    resolved = settings | dict(given) | {"aggregator": ",".join(stages)}
    return {name: value for name, value in resolved.items() if value != _OPTIONAL}


def _preset(given: Mapping[str, Any]) -> dict[str, Any]:
    name, usual = given["preset"], table("defaults")["all"]
    if name not in preset_names():
        raise ValueError(not_among("preset", name, preset_names()))
    family_name, variant = name.split("/")
    family = table("presets")[family_name]
    task = given.get("task", family.get("task", usual["task"]))
    if task not in family["tasks"]:
        raise ValueError(
            f"The preset {name} is for {', '.join(family['tasks'])}, not for the task {task}."
        )
    section = family["tasks"][task]
    logarithms = zip(family.get("log10_of", ()), section.get(variant, ()), strict=False)
    settings = {"task": task, **section["settings"], **family["variants"][variant]}
    settings |= {setting: 10.0**exponent for setting, exponent in logarithms}
    optimizer = (usual | settings)["server_optimizer"]
    if given.get("server_optimizer", optimizer) != optimizer:  # They were chosen for that one.
        return {key: value for key, value in settings.items() if not key.startswith("server_")}
    return settings


def _defaults_of(family: str, members: list[str], given: Mapping[str, Any]) -> dict[str, Any]:
    """A setting that only some members of a family name is refused for the others."""
    sections, kind = table("defaults")[family], family.removesuffix("s")
    settings = {}
    for member in members:
        if member not in sections:
            raise ValueError(not_among(kind, member, sections))
        settings |= sections[member]
    for name in given:
        users = [member for member, section in sections.items() if name in section]
        if users and name not in settings and name not in table("defaults")["all"]:
            raise ValueError(
                f"{name} is a setting of the {kind} {' or '.join(users)}, not of "
                f"{','.join(members) or given[kind]}. Leave it out, or change the {kind}."
            )
    return settings


def _refuse_strays(given: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    switches = table("defaults")["with"]
    for name in given:
        needed = [switch for switch, dependent in switches.items() if name in dependent]
        if needed and name not in settings:
            raise ValueError(f"{name} has no effect without {' or '.join(needed)}.")


def _rates(chosen: Mapping[str, Any], task_rate: float) -> dict[str, float]:
    """Each optimizer's usual rate. The task's own rate suits SGD on the gradients of batches."""
    usual = table("defaults")["rates"]
    on_batches = usual["client"] | {"sgd": task_rate}
    on_server = on_batches if chosen["algorithm"] == "fed_sgd" else usual["server"]
    return {
        "client_learning_rate": on_batches[chosen["client_optimizer"]],
        "server_learning_rate": on_server[chosen["server_optimizer"]],
    }


def _aggregator_stages(given: Mapping[str, Any]) -> list[str]:
    """The chain that was named, completed by what `clip_norm` and the privacy settings imply."""
    stages = [stage.strip() for stage in given.get("aggregator", "mean").split(",")]
    if "noise_multiplier" in given or "target_epsilon" in given:
        if stages[-1] in ("mean", "clip"):
            stages[-1] = "gaussian" if "clip_norm" in given else "adaptive_gaussian"
    elif noisy := [stage for stage in stages if stage in _NOISY]:
        raise ValueError(f"The aggregator {noisy[0]} needs noise_multiplier or target_epsilon.")
    sections = table("defaults")["aggregators"]
    if "clip_norm" in given and not any("clip_norm" in sections.get(s, ()) for s in stages):
        return ["clip", *stages]
    return stages
