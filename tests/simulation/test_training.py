import csv
import json
import os
import shutil
import signal

import keras
import numpy as np
import pytest
import tensorflow as tf

from fedsuite import simulation
from fedsuite.simulation import run_folder
from fedsuite.simulation.checkpoints import Checkpoints
from fedsuite.simulation.task_catalog import build_task
from support import toy_task

SETTINGS = {
    "algorithm": "scaffold",
    "server_optimizer": "adam",
    "total_rounds": 7,
    "rounds_per_eval": 3,
    "rounds_per_checkpoint": 2,
}


def train(folder, on_progress=lambda progress: None, **settings):
    return simulation.train(toy_task.experiment(folder, **SETTINGS | settings), on_progress)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return train(tmp_path_factory.mktemp("whole") / "run")


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "run")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_run_folder_says_how_the_run_was_made(finished):
    description = json.loads((finished.folder / "run.json").read_text())
    assert description["format_version"] == 1
    assert simulation.Experiment(**description["settings"]) == finished.trainer.experiment
    assert description["versions"]["keras"] == keras.__version__
    assert description["devices"] == "2 CPU lanes"
    assert description["data"]["fingerprint"] == finished.trainer.data.fingerprint


def test_metrics_have_a_row_a_round_and_are_evaluated_on_schedule_and_last(finished):
    with (finished.folder / "metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["round"] for row in rows] == list("1234567")
    assert [row["round"] for row in rows if row["eval/accuracy"]] == list("367")
    assert all(float(row["seconds"]) > 0 and float(row["train/loss"]) > 0 for row in rows)


def test_the_saved_model_scores_the_same_in_stock_keras(finished):
    model = keras.saving.load_model(finished.folder / "model.keras")
    batches = list(finished.trainer.task.datasets.get_centralized_test_data())
    x, y = (np.concatenate(part) for part in zip(*batches, strict=True))
    accuracy = np.mean(np.argmax(model(x), axis=1) == y)
    assert finished.row["eval/accuracy"] == pytest.approx(accuracy)


def test_a_shorter_run_that_is_stopped_and_extended_equals_the_whole_one(finished, tmp_path):
    def stop_after_round_five(progress):
        if progress.state.round_num == 5:
            os.kill(os.getpid(), signal.SIGTERM)

    train(tmp_path, total_rounds=2)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, stop_after_round_five)
    first_rounds = []
    train(tmp_path, lambda progress: first_rounds.append(progress.state.round_num))
    assert first_rounds == [5, 6, 7]
    assert toy_task.results(tmp_path) == toy_task.results(finished.folder)


@pytest.mark.parametrize("name", ["round_000007.npz", "clients_000007.npz"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(finished, copy, name, caplog):
    path = copy / "checkpoints" / name
    damaged = bytearray(path.read_bytes())
    damaged[len(damaged) // 3 : len(damaged) // 3 + 300] = bytes(300)
    path.write_bytes(damaged)
    train(copy)
    assert f"{name} is damaged" in caplog.text
    assert toy_task.results(copy) == toy_task.results(finished.folder)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"client_learning_rate": 0.5}, "client_learning_rate was 0.1 and is now 0.5"),
        ({"data": "1"}, "data fingerprint was"),
        ({"total_rounds": 3}, "already holds 7 rounds"),
    ],
)
def test_another_run_never_overwrites_this_one(copy, settings, message):
    before = contents(copy)
    with pytest.raises(ValueError, match=message):
        train(copy, **settings)
    assert contents(copy) == before


def test_a_folder_that_is_in_use_or_is_not_ours_is_refused(copy, tmp_path):
    description = run_folder.read_description(copy)
    with run_folder.claimed(copy, description), pytest.raises(ValueError, match="Another process"):
        run_folder.claimed(copy, description).__enter__()
    with pytest.raises(ValueError, match="holds run and is not a run folder"):
        run_folder.claimed(tmp_path, description).__enter__()


def test_a_checkpoint_of_a_model_that_has_since_changed_is_refused(finished):
    weights = finished.state.global_model_weights
    wider = weights._replace(trainable=[tf.zeros([4, 9]), *weights.trainable[1:]])
    with pytest.raises(ValueError, match=r"another model.*shape \(4, 9\), found \(4, 6\)"):
        Checkpoints(finished.folder / "checkpoints").load_newest(
            finished.state._replace(global_model_weights=wider)
        )


def test_a_custom_tasks_data_file_is_part_of_the_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings, fingerprints = toy_task.experiment("run", data="1").resolved(), set()
    for content in ("before", "after"):
        (tmp_path / "1").write_text(content)
        fingerprints.add(build_task(settings)[1].fingerprint)
    assert len(fingerprints) == 2


def test_the_default_folder_follows_the_settings_that_change_results(finished):
    description = run_folder.read_description(finished.folder)

    def folder_with(**settings):
        return run_folder.default_path(
            description | {"settings": description["settings"] | settings}
        )

    assert folder_with() == folder_with(total_rounds=99) != folder_with(seed=1)
