"""Kills training with SIGKILL at random moments, and checks that every resumed run ends the same.

    python benchmarks/faults.py [--kills 50] [--seed 0] [NAME ...]

Each run is killed five times, then finished, and compared bit for bit with an uninterrupted one:
its metrics, last state, client memories and saved model. Kills take turns to come from outside
at a random time, at a random line of the code that keeps the run folder, and at a random line of
a checkpoint's write. A kill counts as inside a write if it leaves a partial checkpoint behind.
"""

import argparse
import importlib
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fedsuite

SETTINGS = {
    "fed_avg": {},
    "scaffold": {"algorithm": "scaffold"},
    "private": {"noise_multiplier": 0.5, "privacy_seed": 1, "server_optimizer": "adam"},
}
SCHEDULE = {"total_rounds": 40, "rounds_per_eval": 7, "rounds_per_checkpoint": 2}
KILLS_A_RUN = 5
KEEPERS = ("training", "record", "run_folder", "checkpoints", "files", "metrics_file")


def kill_at_line(count: int, counts: Callable[[Any], bool]) -> None:
    """Kills this process at the `count`th line that it runs in the functions that count."""
    left = iter(range(count))

    def on_line(frame: Any, event: str, argument: Any) -> Any:
        if next(left, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)
        return on_line

    sys.settrace(lambda frame, *_: on_line if counts(frame.f_code) else None)


def live(experiment: Any, kind: str | None, moment: float, ready: Any) -> None:
    from fedsuite.simulation import array_file, training

    keepers = {str(Path(training.__file__).with_name(f"{name}.py")) for name in KEEPERS}
    trainer, rounds = training.Trainer(experiment), []
    training.Trainer = lambda experiment: trainer  # Built first, as tracing its lines is slow.

    def on_progress(progress: Any) -> None:
        rounds.append(progress.state.round_num)
        if len(rounds) == 2 + int(moment * 4):
            ready.set()

    if kind == "line":
        kill_at_line(int(moment * 1500), lambda code: code.co_filename in keepers)
    elif kind == "write":
        kill_at_line(int(moment * 300), lambda code: code is array_file.write_arrays.__code__)
    training.train(experiment, on_progress)


def was_killed(experiment: Any, kind: str | None, rng: random.Random) -> bool:
    """Forks, which spares importing TensorFlow: this process never runs an operation."""
    context = multiprocessing.get_context("fork")
    ready = context.Event()
    child = context.Process(target=live, args=(experiment, kind, rng.random(), ready))
    child.start()
    if kind == "time":
        while child.is_alive() and not ready.wait(1):
            pass
        time.sleep(rng.uniform(0, 0.05))
        child.kill()
    child.join()
    if child.exitcode not in (0, -signal.SIGKILL):
        raise SystemExit(f"Training in {experiment.output_dir} failed.")
    return child.exitcode != 0


def outcome(folder: Path) -> Any:
    from fedsuite.simulation.array_file import opened, read_memory
    from fedsuite.simulation.checkpoints import Checkpoints
    from support import toy_task

    memory = {}
    for path in Checkpoints(folder / "checkpoints").files_of(SCHEDULE["total_rounds"])[1:]:
        with opened(path) as arrays:
            memory |= {k: [a.tobytes() for a in v] for k, v in read_memory(arrays, "clients")}
    with zipfile.ZipFile(folder / "model.keras") as model:
        weights = model.read("model.weights.h5")
    return toy_task.results(folder), memory, weights, list(folder.rglob(".partial-*"))


def check(name: str, kills: int, rng: random.Random, scratch: Path) -> None:
    from support import toy_task

    def experiment(folder: Path) -> Any:
        return toy_task.experiment(folder, **SETTINGS[name], **SCHEDULE)

    was_killed(experiment(scratch / "whole"), None, rng)
    expected = outcome(scratch / "whole")
    killed = in_writes = runs = 0
    while killed < kills:
        folder, runs = scratch / f"run_{runs}", runs + 1
        for _ in range(min(KILLS_A_RUN, kills - killed)):
            before = {p: p.stat().st_mtime_ns for p in folder.glob("checkpoints/.partial-*")}
            if not was_killed(experiment(folder), ("write", "time", "line")[killed % 3], rng):
                break
            after = {p: p.stat().st_mtime_ns for p in folder.glob("checkpoints/.partial-*")}
            killed, in_writes = killed + 1, in_writes + bool(after.items() - before.items())
        was_killed(experiment(folder), None, rng)
        if outcome(folder) != expected:
            raise SystemExit(f"{name}: resumed run {runs} differs from the uninterrupted one.")
    print(f"{name}: {killed} kills, {in_writes} inside a checkpoint write; {runs} runs, all equal")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("names", nargs="*", help=f"of {list(SETTINGS)}; all if none is named")
    arguments = parser.parse_args()
    fedsuite.configure()
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    for module in ("simulation.training", "simulation.report.drawing"):
        importlib.import_module(f"fedsuite.{module}")
    importlib.import_module("dp_accounting")
    for name in arguments.names or SETTINGS:
        with tempfile.TemporaryDirectory() as scratch:
            check(name, arguments.kills, random.Random(f"{name} {arguments.seed}"), Path(scratch))
        sys.stdout.flush()


if __name__ == "__main__":
    main()
