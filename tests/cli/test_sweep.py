import os
import signal
import subprocess
import sys
import time

import pytest

from fedsuite import simulation
from fedsuite.cli.main import run
from support import toy_task


def test_commas_and_repeated_flags_give_values(monkeypatch, tmp_path):
    def sweep(*files, on_trial, **given):
        calls.append((files, given))
        raise ValueError

    calls = []
    monkeypatch.setattr(simulation, "sweep", sweep, raising=False)
    (tmp_path / "flags").write_text("--algorithm=fed_avg, mime\n")
    words = (
        "--seed 0,1 --fine_tune grid.toml --aggregator=clip,median --aggregator=mean --workers 3"
    )
    run(["sweep", *words.split(), "--noonly_digits", f"--flagfile={tmp_path / 'flags'}"])
    given = {"seed": [0, 1], "fine_tune": [True], "aggregator": ["clip,median", "mean"]}
    given |= {"only_digits": [False], "algorithm": ["fed_avg", "mime"]}
    assert calls == [(("grid.toml",), given | {"workers": 3, "output_dir": None})]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sweep", "Give values to try"),
        ("sweep --sead=1,2", "Did you mean seed?"),
        ("sweep --seed=1,x", "--seed=x"),
        ("sweep absent.toml", "Could not read absent.toml"),
        ("evaluate", "Name one run folder"),
        ("evaluate absent", "absent is not a run folder"),
        ("evaluate absent --split=valid", "Did you mean validation?"),
    ],
)
def test_bad_input_gets_one_line(words, message, capsys):
    assert run(words.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_ctrl_c_saves_the_runs_that_workers_are_training(tmp_path):
    flags = [f"--task={toy_task.NAME}", "--seed=0,1", "--total_rounds=20000", "--workers=1"]
    command = [sys.executable, "-m", "fedsuite", "sweep", *flags, f"--output_dir={tmp_path}"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = os.environ | toy_task.ENVIRONMENT
    with subprocess.Popen(command, env=environment, start_new_session=True, **options) as sweep:
        while not any(path.stat().st_size > 900 for path in tmp_path.glob("*/metrics.csv")):
            assert sweep.poll() is None, sweep.communicate()
            time.sleep(0.1)
        os.killpg(sweep.pid, signal.SIGINT)
        _, errors = sweep.communicate(timeout=120)
    assert (sweep.returncode, errors) == (130, "fedsuite: stopped.\n")
    (folder,) = tmp_path.iterdir()
    assert (folder / "checkpoints" / f"round_{simulation.read_run(folder).rounds:06}.npz").exists()
