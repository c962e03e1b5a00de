"""Runs worker processes as one cluster, inside a network namespace of their own.

TensorFlow's gRPC servers listen on every interface, so a cluster never runs outside a namespace
that has loopback alone. Where one cannot be made, the calling test is skipped.

    results = cluster.run([[sys.executable, "worker.py"]] * 2)

    with cluster.Cluster(commands) as workers:
        workers.wait_for_output(1, "round 2")
        workers.kill(1)
        results = workers.wait(timeout=60)
"""

import contextlib
import dataclasses
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

_FIRST_PORT = 23000  # every port is free in a new namespace
# The holder ends with its standard input, so it cannot outlive the test process.
_HOLD_NAMESPACE = "ip link set lo up && echo ready && exec cat"


@dataclasses.dataclass(frozen=True)
class Result:
    returncode: int  # minus the signal's number if one ended it
    stdout: str
    stderr: str


class Cluster:
    """A context manager that starts `commands[i]` as worker i, and ends them all on leaving.

    `size` is the number of workers that TF_CONFIG names, if more than those started.
    """

    def __init__(self, commands, *, timeout=120, env=None, cwd=None, size=None):
        self._commands = [[str(word) for word in command] for command in commands]
        self._addresses = [f"127.0.0.1:{_FIRST_PORT + i}" for i in range(size or len(commands))]
        self._timeout, self._env, self._cwd = timeout, env or {}, cwd
        self._processes = []

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            enter_namespace = stack.enter_context(_private_network())
            stack.callback(self._end_all)
            for index, command in enumerate(self._commands):
                self._processes.append(self._start(index, [*enter_namespace, *command]))
            self._deadline = time.monotonic() + self._timeout
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error):
        self._stack.close()

    @property
    def pids(self):
        return [process.pid for process in self._processes]

    def kill(self, index, signal_number=signal.SIGKILL):
        self._processes[index].send_signal(signal_number)

    def output(self, index, stream="stdout"):
        return (self._folder / f"{index}.{stream}").read_text(errors="replace")

    def wait_until(self, condition, what="the condition", *, timeout=None):
        """Waits for `condition()`; fails if time runs out or every worker ends first."""
        deadline = self._deadline if timeout is None else time.monotonic() + timeout
        while True:
            hopeless = self._all_ended() or time.monotonic() > deadline
            if condition():
                return
            if hopeless:
                pytest.fail(f"gave up waiting for {what}\n{self._transcript()}")
            time.sleep(0.05)

    def wait_for_output(self, index, text):
        self.wait_until(
            lambda: text in self.output(index) + self.output(index, "stderr"),
            f"{text!r} from worker {index}",
        )

    def wait(self, timeout=None):
        """A `Result` for each worker, once all have ended."""
        self.wait_until(self._all_ended, "the workers to end", timeout=timeout)
        return [
            Result(process.returncode, self.output(i), self.output(i, "stderr"))
            for i, process in enumerate(self._processes)
        ]

    def _start(self, index, command):
        config = {
            "cluster": {"worker": self._addresses},
            "task": {"type": "worker", "index": index},
        }
        # gRPC would send even loopback traffic to a proxy, which the namespace cannot reach.
        env = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        env |= {"TF_CONFIG": json.dumps(config), "PYTHONUNBUFFERED": "1", **self._env}
        with (
            open(self._folder / f"{index}.stdout", "w") as stdout,
            open(self._folder / f"{index}.stderr", "w") as stderr,
        ):
            return subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env=env,
                cwd=self._cwd,
            )

    def _all_ended(self):
        return all(process.poll() is not None for process in self._processes)

    def _end_all(self):
        for process in self._processes:
            process.kill()
            process.wait()

    def _transcript(self):
        return "\n".join(
            f"--- worker {i} (exit {process.poll()})\n"
            f"{self.output(i)[-3000:]}{self.output(i, 'stderr')[-3000:]}"
            for i, process in enumerate(self._processes)
        )


def run(commands, **options):
    """Runs `commands[i]` as worker i to its end, and returns a `Result` for each."""
    with Cluster(commands, **options) as workers:
        return workers.wait()


@contextlib.contextmanager
def _private_network():
    """Yields the words that, put before a command, run it in a new namespace with the same pid."""
    missing = [tool for tool in ("unshare", "nsenter", "ip") if not shutil.which(tool)]
    if missing:
        pytest.skip(f"a private network namespace needs {', '.join(missing)}")
    is_root = os.geteuid() == 0
    with subprocess.Popen(
        [
            "unshare",
            "--net",
            *([] if is_root else ["--map-root-user"]),
            "sh",
            "-c",
            _HOLD_NAMESPACE,
        ],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as holder:
        answer = holder.stdout.readline().strip()
        if answer != "ready":
            pytest.skip(f"cannot make a private network namespace: {answer}")
        as_user = [] if is_root else ["--user", "--preserve-credentials"]
        yield ["nsenter", f"--target={holder.pid}", "--net", *as_user]
