"""A run's folder: whose it is, and what it holds."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.metadata
import json
import platform
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from .experiment import Experiment
from .files import is_partial, replacing, writing
from .options import options_of

FORMAT_VERSION = 1
DESCRIPTION, METRICS, CHECKPOINTS, MODEL = "run.json", "metrics.csv", "checkpoints", "model.keras"
PAGE, CLIENTS = "report.html", "clients.csv"
_LOCK = ".lock"

# They change no result. The data is known by its fingerprint, wherever it lies.
FREE_TO_CHANGE = (
    "total_rounds",
    "rounds_per_checkpoint",
    "output_dir",
    "cache_dir",
    "data",
    "tensorboard",
)


def describe(experiment: Experiment, data: Mapping[str, Any], devices: str) -> dict[str, Any]:
    """The content of `run.json`."""
    packages = ("fedsuite", "tensorflow", "keras", "numpy", "numba")
    versions = {name: importlib.metadata.version(name) for name in packages}
    return {
        "format_version": FORMAT_VERSION,
        "settings": experiment.settings(),
        "data": dict(data),
        "devices": devices,
        "versions": {"python": platform.python_version(), **versions},
    }


def read_description(folder: Path) -> dict[str, Any]:
    path = folder / DESCRIPTION
    try:
        description = json.loads(path.read_text(encoding="utf-8"))
        version = int(description["format_version"])
        _identity(description)
    except FileNotFoundError:
        raise ValueError(f"{folder} is not a run folder: it has no {DESCRIPTION}.") from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"{path} is damaged or is not fedsuite's ({error!r}).") from None
    if version > FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}. Upgrade fedsuite to open it.")
    return description


def experiment_of(folder: Path, description: Mapping[str, Any]) -> Experiment:
    """A stored run's settings. Those that are newer than the run take their defaults."""
    stored = description["settings"]
    if unknown := [
        k for k, v in stored.items() if v is not None and k not in options_of(Experiment)
    ]:
        raise ValueError(f"{folder} has the setting {unknown[0]}. Upgrade fedsuite to open it.")
    try:
        return Experiment(**{k: v for k, v in stored.items() if v is not None}).resolved()
    except ValueError as error:
        raise ValueError(f"In {folder / DESCRIPTION}: {error}") from None


def default_path(description: Mapping[str, Any]) -> Path:
    """The same for the same run, so that a repeated command finds it, and for no other."""
    digest = hashlib.sha256(json.dumps(_identity(description), sort_keys=True).encode())
    task = re.sub(r"\W", "_", description["settings"]["task"])
    return Path("runs") / f"{task}-{digest.hexdigest()[:8]}"


@contextlib.contextmanager
def claimed(folder: Path, description: Mapping[str, Any]) -> Iterator[None]:
    """Holds the folder for this process, if it is new or already belongs to this very run."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file. Choose a folder for output_dir.")
    if folder.exists() and not (folder / DESCRIPTION).exists():
        foreign = [p.name for p in folder.iterdir() if p.name != _LOCK and not is_partial(p)]
        if foreign:
            raise ValueError(
                f"{folder} holds {min(foreign)} and is not a run folder. Choose another output_dir."
            )
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(folder / _LOCK, blocking=False))
        except filelock.Timeout:
            raise ValueError(
                f"Another process is training in {folder}. Stop it, or choose another output_dir."
            ) from None
        if (folder / DESCRIPTION).exists():
            _check_same_run(folder, read_description(folder), description)
        yield


def write_description(folder: Path, description: Mapping[str, Any]) -> None:
    with replacing(folder / DESCRIPTION) as draft:
        draft.write_text(json.dumps(description, indent=2) + "\n", encoding="utf-8")


def _identity(description: Mapping[str, Any]) -> dict[str, Any]:
    """What makes one run differ from another. Settings that do not apply are left out."""
    settings = description["settings"].items()
    fixed = {k: v for k, v in settings if k not in FREE_TO_CHANGE and v is not None}
    return {**fixed, "data fingerprint": description["data"]["fingerprint"]}


def _check_same_run(folder: Path, stored: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
    settings = experiment_of(folder, stored).settings() | stored["settings"]
    before, now = _identity({**stored, "settings": settings}), _identity(asked)
    changes = [
        f"{name} was {before.get(name)} and is now {now.get(name)}"
        for name in before | now
        if before.get(name) != now.get(name)
    ]
    if changes:
        raise ValueError(
            f"{folder} holds another run: {'; '.join(changes)}. Choose another output_dir, or "
            "repeat that run's settings to continue it."
        )
