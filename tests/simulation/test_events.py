import dataclasses

import pytest

from fedsuite import simulation
from fedsuite.simulation.events import run_events
from support import events
from support.run_folders import write_run


def test_a_runs_events_follow_its_metrics_after_a_resume(tmp_path):
    folder = write_run(tmp_path / "run", [{"round": 1, "train/loss": 4, "note": "text"}])
    with run_events(folder, is_synthetic=True) as add:
        add({"round": 2, "train/loss": 9, "eval/loss": 9})
        add({"round": 3, "train/loss": 9})
    with run_events(folder, is_synthetic=True) as add:
        add({"round": 2, "train/loss": 2})
    assert events.scalars(folder / "tensorboard") == {
        "train/loss (synthetic data)": [(1, 4), (2, 2)]
    }


def test_train_leaves_a_page_and_takes_tensorboard_on_a_resume(tmp_path):
    first = simulation.Experiment(
        model="2nn", num_clients=2, clients_per_round=1, total_rounds=1, output_dir=tmp_path
    )
    simulation.train(first)
    assert not (tmp_path / "tensorboard").exists()
    simulation.train(dataclasses.replace(first, total_rounds=2, tensorboard=True))
    run, seen = simulation.read_run(tmp_path), events.scalars(tmp_path / "tensorboard")
    for name, rounds in {"train/loss": [1, 2], "eval/loss": [2]}.items():
        values = map(pytest.approx, run.metrics[name].values)
        assert seen[f"{name} (synthetic data)"] == list(zip(rounds, values, strict=True))
    assert f">{run.final('eval/loss'):#.4g}<" in (tmp_path / "report.html").read_text("utf-8")
