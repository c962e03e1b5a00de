"""What a long or wide run costs beyond its arithmetic. Linux only.

    python benchmarks/long_runs.py [rounds] [cohort] [overhead]

rounds:   memory after 2,000 rounds against 100, with Poisson cohorts. The goal is at most 1.05.
cohort:   peak memory with cohorts of 1,000 against 10, after as many rounds and after as many
          clients (which fills the cache of clients alike). The goal is at most 1.2.
overhead: the share of `fedsuite train`, on a terminal, that its rounds spend on checkpoints,
          metrics and the display. The goal is under 5%.
"""

import concurrent.futures
import contextlib
import multiprocessing
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fedsuite

# As many clients as EMNIST has, made when they are read.
EMNIST = {"model": "2nn", "num_clients": 3400, "max_elements_per_client": 20, "devices": "cpu:2"}
TIMED = ("--task=tabular --total_rounds=500", "--model=2nn --total_rounds=100")


def megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1024


def memory_by_round(field: str, **settings: Any) -> list[float]:
    fedsuite.configure()
    simulation, used = fedsuite.simulation, []
    with tempfile.TemporaryDirectory() as folder:
        experiment = simulation.Experiment(**EMNIST, **settings, output_dir=folder)
        simulation.train(experiment, lambda progress: used.append(megabytes(field)))
    return used


def overhead(flags: str) -> float:
    """In wall time, from the end of round 1, which traces, until the last checkpoint is saved."""
    fedsuite.configure()
    from rich.live import Live

    from fedsuite.cli.main import run
    from fedsuite.simulation.record import Record
    from fedsuite.simulation.trainer import Trainer

    def timed(owner: type, name: str, clock: Callable[[], float]) -> list[tuple[float, float]]:
        function, spans = getattr(owner, name), []

        def wrapper(*arguments: Any) -> Any:
            start, result = clock(), function(*arguments)
            spans.append((start, clock()))
            return result

        setattr(owner, name, wrapper)
        return spans

    steps, scores = (timed(Trainer, name, time.perf_counter) for name in ("step", "scores"))
    finish = timed(Record, "finish", time.perf_counter)
    drawing = timed(Live, "refresh", time.thread_time)  # On a thread of its own.
    os.environ |= {"TTY_COMPATIBLE": "1", "FORCE_COLOR": "1", "TERM": "xterm"}
    with tempfile.TemporaryDirectory() as folder, open(os.devnull, "w") as screen:
        with contextlib.redirect_stdout(screen):
            status = run(["train", *flags.split(), f"--output_dir={folder}"])
        assert status == 0 and drawing
    work, drawn = (sum(b - a for a, b in each) for each in (steps[1:] + scores, drawing))
    whole = finish[0][0] - steps[0][1]
    return (whole - work + drawn) / whole


def apart(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """In a new process."""
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **keywords).result()


def main(names: list[str]) -> None:
    def compare(what: str, first: float, second: float) -> None:
        print(f"{what}: {first:.0f} MB and {second:.0f} MB, {second / first:.3f}x", flush=True)

    if "rounds" in names:
        used = apart(memory_by_round, "VmRSS", total_rounds=2000, client_sampling="poisson")
        compare("after 100 and 2,000 rounds", used[100], used[2000])
    if "cohort" in names:
        small = apart(memory_by_round, "VmHWM", total_rounds=200)
        large = apart(memory_by_round, "VmHWM", total_rounds=2, clients_per_round=1000)
        compare("cohorts of 10 and 1,000, after 2,000 clients", small[200], large[2])
        compare("cohorts of 10 and 1,000, after 2 rounds", small[2], large[2])
    for flags in TIMED if "overhead" in names else ():
        print(f"overhead with {flags}: {apart(overhead, flags):.1%}", flush=True)


if __name__ == "__main__":
    if set(sys.argv[1:]) - {"rounds", "cohort", "overhead"}:
        raise SystemExit(__doc__)
    main(sys.argv[1:] or ["rounds", "cohort", "overhead"])
