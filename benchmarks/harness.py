"""Runs one contestant on one job in its own process group, watches it, and checks its work."""

import contextlib
import csv
import dataclasses
import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workloads import SEED, Job

HERE = Path(__file__).resolve().parent
_POLL_SECONDS = 0.2
_TOLERANCES = {"parameters": 0, "loss": 1e-4, "gradient_norm": 1e-3}


@dataclasses.dataclass(frozen=True)
class Contestant:
    """A simulator, or one way of calling fedsuite.

    Attributes:
        module: What `python -m` runs.
        settings: Its arguments in each setting worth trying. The fastest setting counts.
        peer: The name of its environment, or None for this one.
        timeout: Seconds after which a run is stopped, and shown as capped.
        first_use: Whether fedsuite finds none of its loops compiled, as after installing.
    """

    title: str
    module: str
    settings: Sequence[str] = ("",)
    peer: str | None = None
    timeout: float = 600
    first_use: bool = False

    @property
    def python(self) -> str | Path:
        return HERE.parent / f".venv-{self.peer}/bin/python" if self.peer else sys.executable


CONTESTANTS = {
    "fedsuite": Contestant("fedsuite", "contestants.library", ["--configure"]),
    "script": Contestant("TFF script", "contestants.tff_script"),
    "script-configured": Contestant(
        "TFF script with configure()", "contestants.tff_script", ["--configure"]
    ),
    "cli": Contestant("command line", "fedsuite"),
    "unconfigured": Contestant("no configure()", "contestants.library"),
    "first": Contestant("first use", "contestants.library", ["--configure"], first_use=True),
    "tff": Contestant("TFF", "contestants.tff_script", ["--tff --iterator"], "tff"),
    "pfl": Contestant("pfl", "contestants.on_pfl", ["--processes", "--threads"], "pfl"),
    "fedjax": Contestant("FedJAX", "contestants.on_fedjax", ["--jit", "--pmap"], "fedjax", 30),
}
# What each environment must import. The first is the library whose version is recorded.
_IMPORTS = {
    None: ["fedsuite", "fedsuite.compat", "fedsuite.cli.train"],
    "tff": ["tensorflow_federated"],
    "pfl": ["pfl", "pfl.model.pytorch", "pfl.algorithm.base", "torch._dynamo"],
    "fedjax": ["fedjax"],
}


def _environment() -> dict[str, str]:
    """With Python's bytecode cache on, so that start-up times are those of daily use."""
    variables = os.environ | {"PYTHONPATH": str(HERE)}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    return variables


def prepare(contestant: Contestant) -> str:
    """Imports its library once, untimed, making the environment if need be. Gives the version."""
    modules = _IMPORTS[contestant.peer]
    code = f"import importlib.metadata as m, {', '.join(modules)}; print(m.version({modules[0]!r}))"
    command = [contestant.python, "-c", code]
    options: dict[str, Any] = {"env": _environment(), "cwd": HERE, "text": True}
    if contestant.peer:
        with contextlib.suppress(FileNotFoundError, subprocess.CalledProcessError):
            return subprocess.check_output(command, stderr=subprocess.DEVNULL, **options).strip()
        subprocess.run([sys.executable, HERE / "peers/make_env.py", contestant.peer], check=True)
    return _output_of(command, **options)


def export(job: Job) -> dict[str, Any]:
    """Writes the job's data, and returns its facts."""
    job.save()
    _output_of([sys.executable, HERE / "export.py", job.folder], env=_environment(), text=True)
    return json.loads((job.folder / "facts.json").read_text())


def _output_of(command: list[Any], **options: Any) -> str:
    done = subprocess.run(command, capture_output=True, **options)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr[-3000:]}")
    return done.stdout.strip()


def _arguments(contestant: Contestant, job: Job) -> list[str]:
    if contestant.module != "fedsuite":
        return [str(job.folder)]
    flags = {
        "task": "contestants.library:task",
        "data": job.folder,
        "output_dir": job.out,
        "seed": SEED,
        "total_rounds": job.rounds,
        "rounds_per_eval": job.rounds,
        "max_eval_examples": 10,
        "clients_per_round": job.clients_per_round,
        "client_batch_size": job.workload.batch_size,
        "client_learning_rate": job.workload.learning_rate,
    }
    return ["train", *(f"--{name}={value}" for name, value in flags.items())]


def run(contestant: Contestant, setting: str, job: Job, timeout: float) -> dict[str, Any]:
    """Each round's seconds and examples, the seconds until the first ended, and peak memory."""
    shutil.rmtree(job.out, ignore_errors=True)
    job.out.mkdir()
    metrics, log = job.out / "metrics.csv", job.folder / "log.txt"
    command = [contestant.python, "-m", contestant.module, *_arguments(contestant, job)]
    first_round, memory, began = None, 0, time.time()
    # To a file and in a session of its own, because TFF leaves a child that would hold a pipe.
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, *setting.split()],
            stdout=output,
            stderr=output,
            cwd=job.folder,
            env=_environment()
            | ({"NUMBA_CACHE_DIR": str(job.out)} if contestant.first_use else {}),
            start_new_session=True,
        )
    try:
        while process.returncode is None and time.time() - began < timeout:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
            rows = _rows(metrics)
            if rows and first_round is None:
                later = sum(float(row["seconds"]) for row in rows[1:])
                first_round = metrics.stat().st_mtime - later - began
            if not (job.out / "model.json").exists():
                memory = max(memory, _peak_bytes(process.pid))
        code = process.returncode
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    if code:
        raise RuntimeError(f"it exited with {code}:\n{log.read_text()[-3000:]}")
    rows, model = _rows(metrics), job.out / "model.json"
    return {
        "setting": setting,
        "seconds": [round(float(row["seconds"]), 5) for row in rows],
        "examples": [int(float(row["train/num_examples"])) for row in rows],
        "first_round_seconds": first_round,
        "peak_bytes": memory,
        "capped_at": timeout if len(rows) < job.rounds else None,
        "model": json.loads(model.read_text()) if model.exists() else {},
    }


def check(result: dict[str, Any], job: Job, facts: dict[str, Any]) -> None:
    """Refuses a result that is not of the same model and the same clients as everyone's."""
    for round_num, found in enumerate(result["examples"], 1):
        wanted = sum(facts["client_sizes"][place] for place in job.cohort(round_num))
        if found != wanted:
            raise RuntimeError(f"it trained on {found} examples in round {round_num}, not {wanted}")
    for name, found in result["model"].items():
        if not math.isclose(found, facts["model"][name], rel_tol=_TOLERANCES[name]):
            raise RuntimeError(f"its model's {name} is {found}, not {facts['model'][name]}")


def _rows(path: Path) -> list[dict[str, str]]:
    """The rows that are whole so far."""
    text = path.read_text() if path.exists() else ""
    return list(csv.DictReader(text.split("\n")[:-1]))


def _peak_bytes(session: int) -> int:
    """The high-water marks of resident memory, summed over a session's live processes."""
    total = 0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.getsid(int(pid)) == session:
                status = Path(f"/proc/{pid}/status").read_text()
                total += 1024 * sum(map(int, re.findall(r"VmHWM:\s*(\d+)", status)))
    return total
