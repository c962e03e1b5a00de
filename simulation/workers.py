"""Trains runs side by side. A worker takes many in turn, as starting TensorFlow costs seconds.

Workers are plain subprocesses that read a run's settings as a line of JSON. Unlike those of
`multiprocessing`, they do not run the caller's script again, and they stop when it is killed.
"""

from __future__ import annotations

import _thread
import concurrent.futures
import contextlib
import importlib
import json
import math
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from absl import logging

from .experiment import Experiment
from .interrupts import Interrupts
from .report import Run, read_run
from .report.runs import LAST_ROUNDS

_RUNS_A_PROCESS = 20  # TensorFlow does not give back all that a run took.


class _DivergedError(Exception):
    pass


def has_diverged(run: Run) -> bool:
    """For long enough to stop."""
    return run.rounds >= LAST_ROUNDS and run.diverged


def train_all(
    experiments: Sequence[Experiment], workers: int | None
) -> Iterator[tuple[Experiment, str]]:
    """Each experiment as it ends, and the reason if it could not be trained."""
    if workers == 0 or not experiments:
        yield from ((each, _train(each)) for each in experiments)
        return
    pool = [_Worker() for _ in range(workers or _enough_workers(experiments))]
    idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
    for worker in pool:
        idle.put(worker)

    def train(experiment: Experiment) -> tuple[Experiment, str]:
        worker = idle.get()
        try:
            return experiment, worker.train(experiment)
        finally:
            idle.put(worker)

    threads = concurrent.futures.ThreadPoolExecutor(len(pool))
    with Interrupts().watching():
        try:
            futures = [threads.submit(train, each) for each in experiments]
            yield from (each.result() for each in concurrent.futures.as_completed(futures))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
            for worker in pool:
                worker.dismiss()
            threads.shutdown()
            for worker in pool:
                worker.end()


def _enough_workers(experiments: Sequence[Experiment]) -> int:
    """One, unless each run takes a known number of cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    lanes = [each.devices.removeprefix("cpu:") for each in experiments]
    if not all(count.isdecimal() for count in lanes):
        return 1
    return max(1, min(len(experiments), (cores or 1) // max(1, *map(int, lanes))))


class _Worker:
    """A process that starts when it is needed. Closing its input makes it save and exit."""

    def __init__(self) -> None:
        self._process: Any = None
        self._runs, self._dismissed, self._lock = 0, False, threading.Lock()

    def train(self, experiment: Experiment) -> str:
        with self._lock:
            if self._dismissed:
                return "The sweep was stopped."
            self._process = self._process or subprocess.Popen(
                [sys.executable, "-c", f"import {__name__} as workers; workers.serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            )
            process: Any = self._process
            with contextlib.suppress(BrokenPipeError):
                process.stdin.write(json.dumps(experiment.settings()).encode() + b"\n")
        answer = process.stdout.readline()
        self._runs += 1
        if not answer or self._runs == _RUNS_A_PROCESS:
            self.end()
        return json.loads(answer) if answer else f"Its process ended with {process.returncode}."

    def dismiss(self) -> None:
        with self._lock:
            self._dismissed = True
            if self._process:
                self._process.stdin.close()

    def end(self) -> None:
        with self._lock:
            process, self._process, self._runs = self._process, None, 0
        if process:
            with process:  # Closes its pipes, and waits for it.
                pass


def serve() -> None:
    """A worker's whole life."""
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # What a task prints is no answer.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The sweep hears Ctrl-C, and dismisses us.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(1))  # Only between runs: `train` saves.
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        for line in iter(os.fdopen(0, "rb", buffering=0).readline, b""):
            requests.put(line)
        requests.put(b"")
        _thread.interrupt_main(signal.SIGTERM)

    threading.Thread(target=listen, daemon=True).start()
    importlib.import_module("fedsuite").configure()
    logging.set_verbosity(logging.ERROR)  # Runs that diverge would drown out the rest.
    with contextlib.suppress(KeyboardInterrupt, BrokenPipeError):
        for line in iter(requests.get, b""):
            answers.write(json.dumps(_train(Experiment(**json.loads(line)))).encode() + b"\n")


def _train(experiment: Experiment) -> str:
    """Stops where the run diverges. Gives the reason if it is refused."""
    import keras

    from .training import Progress, train

    def stop_if_diverged(progress: Progress) -> None:
        row = progress.row
        if (not row or _looks_wrong(row)) and has_diverged(read_run(progress.folder)):
            raise _DivergedError

    keras.utils.clear_session()  # Layers get the names that they would in a new process.
    try:
        train(experiment, stop_if_diverged)
    except _DivergedError:
        pass
    except (ValueError, OSError) as error:
        return str(error) or repr(error)
    return ""


def _looks_wrong(row: dict[str, Any]) -> bool:
    """A cheap test, which spares the other rounds reading the run."""
    losses = [value for name, value in row.items() if name.endswith("/loss")]
    answered = row["clients/sampled"] - row["clients/dropped"]
    failed = row["finalizer/update_non_finite"] or row["clients/non_finite"] >= answered
    return bool(answered and failed) or not all(map(math.isfinite, losses))
