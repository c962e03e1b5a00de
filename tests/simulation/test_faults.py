"""Signals, full disks and damage, wherever they strike. One trainer serves all, to trace once."""

import contextlib
import copy
import dataclasses
import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from fedsuite import simulation
from fedsuite.simulation import checkpoints, metrics_file, record, training
from support import toy_task

SETTINGS = {"algorithm": "scaffold", "rounds_per_eval": 3, "rounds_per_checkpoint": 2}


@pytest.fixture(scope="module")
def trainer():
    return training.Trainer(toy_task.experiment("unused", **SETTINGS))


@pytest.fixture
def train(trainer, monkeypatch):
    def train(folder, total_rounds=4, stop_after=None):
        def on_progress(progress):
            if progress.state.round_num == stop_after:
                signal.raise_signal(signal.SIGINT)

        same = copy.copy(trainer)
        changes = {"output_dir": str(folder), "total_rounds": total_rounds}
        same.experiment = dataclasses.replace(trainer.experiment, **changes)
        monkeypatch.setattr(training, "Trainer", lambda experiment: same)
        with contextlib.nullcontext() if stop_after is None else pytest.raises(KeyboardInterrupt):
            return simulation.train(same.experiment, on_progress)

    monkeypatch.setattr(record, "leave_page", lambda folder: (folder / "report.html").touch())
    return train


@pytest.fixture
def whole(train, tmp_path):
    return toy_task.results(train(tmp_path / "whole").folder)


def newest(folder):
    return max(checkpoints.Checkpoints(folder / "checkpoints").rounds(), default=-1)


def test_killed_runs_equal_the_uninterrupted_one():
    script = Path(__file__).parents[2] / "benchmarks" / "faults.py"
    command = [sys.executable, script, "--kills=3", "scaffold"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert "3 kills" in result.stdout and "all equal" in result.stdout, result.stderr


def test_a_full_disk_at_any_write_gives_one_message_and_loses_nothing(train, whole, tmp_path):
    real_fsync = os.fsync
    for room in itertools.count():
        folder, left, saved = tmp_path / str(room), iter(range(room)), []

        def fsync(descriptor, left=left, folder=folder, saved=saved):
            if next(left, None) is None:
                saved.append(newest(folder))
                raise OSError(errno.ENOSPC, "No space left on device")
            real_fsync(descriptor)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            try:
                train(folder)
                break
            except OSError as error:
                assert str(error).startswith(f"Could not write {folder}")
                assert str(error).endswith(": No space left on device.")
        assert newest(folder) >= saved[0] and not list(folder.rglob(".partial-*"))
        assert toy_task.results(train(folder).folder) == whole
    assert room > 15


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_row_that_does_not_fit_names_its_file(tmp_path):
    metrics = metrics_file.MetricsFile(tmp_path / "metrics.csv")
    metrics.rewrite([])
    metrics.path = Path("/dev/full")
    with pytest.raises(OSError, match="Could not write /dev/full: No space"):
        metrics.append({"round": 1})


@pytest.mark.parametrize(
    ("owner", "name"), [(metrics_file.MetricsFile, "append"), (checkpoints, "write_arrays")]
)
def test_signals_wait_for_a_row_and_its_checkpoint(train, whole, tmp_path, owner, name):
    folder, real = tmp_path / "run", getattr(owner, name)
    train(folder, stop_after=2)

    def signalled(*arguments):
        signal.raise_signal(signal.SIGTERM)
        real(*arguments)
        signal.raise_signal(signal.SIGINT)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, signalled)
        train(folder, stop_after=3)
    assert newest(folder) == simulation.read_run(folder).rounds == 3
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert toy_task.results(train(folder).folder) == whole


def test_a_torn_row_and_partial_files_are_cleared_away(train, whole, tmp_path):
    folder = tmp_path / "run"
    train(folder, stop_after=2)
    with (folder / "metrics.csv").open("a") as file:
        file.write("3,0.0\0\0")
    (folder / "checkpoints" / ".partial-round_000003.npz").write_bytes(b"PK")
    assert toy_task.results(train(folder).folder) == whole
    assert not list(folder.rglob(".partial-*"))


def test_a_longer_run_that_stopped_here_is_scored_when_it_ends_here(train, whole, tmp_path):
    train(tmp_path / "run", total_rounds=9, stop_after=4)
    last = train(tmp_path / "run")
    assert toy_task.results(last.folder) == whole
    assert train(last.folder).row == pytest.approx(last.row) and "eval/loss" in last.row


def test_a_stopped_extension_leaves_no_model_or_report_of_the_shorter_run(train, whole, tmp_path):
    folder, names = tmp_path / "run", {"model.keras", "report.html", "clients.csv"}
    train(folder, total_rounds=1)
    (folder / "clients.csv").touch()
    assert names <= set(os.listdir(folder))
    train(folder, stop_after=2)
    assert not names & set(os.listdir(folder))
    assert toy_task.results(train(folder).folder) == whole


def test_no_single_damaged_file_loses_both_checkpoints(train, tmp_path):
    train(tmp_path / "stopped", total_rounds=9, stop_after=7)
    expected = toy_task.results(train(tmp_path / "whole", total_rounds=9).folder)
    names = os.listdir(tmp_path / "stopped" / "checkpoints")
    assert sum(name.startswith("clients") for name in names) > 2
    for name in names:
        folder = shutil.copytree(tmp_path / "stopped", tmp_path / name)
        (folder / "checkpoints" / name).write_bytes(b"damaged")
        assert toy_task.results(train(folder, total_rounds=9).folder) == expected


def test_a_private_run_without_a_seed_goes_on_with_its_own_secret_keys(tmp_path, monkeypatch):
    monkeypatch.setattr(record, "leave_page", lambda folder: None)
    private = {"noise_multiplier": 1.0, "clip_norm": 1.0, "total_rounds": 2}
    first = simulation.train(toy_task.experiment(tmp_path, **private))
    expected, _ = first.trainer.step(first.state)
    assert (
        first.trainer.process.initialize().privacy.noise_key != expected.privacy.noise_key
    ).all()
    resumed = simulation.train(toy_task.experiment(tmp_path, **private | {"total_rounds": 3}))
    weights = (state.global_model_weights.trainable for state in (expected, resumed.state))
    assert all((a.numpy() == b.numpy()).all() for a, b in zip(*weights, strict=True))
    assert all(path.stat().st_mode & 0o077 == 0 for path in tmp_path.glob("checkpoints/*"))
