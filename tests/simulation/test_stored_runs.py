"""Run folders of each format version. They are never made anew: every release must open them."""

import json
import shutil
from pathlib import Path

import keras
import pytest

from fedsuite import simulation
from fedsuite.simulation import record
from support import toy_task

STORED = Path(__file__).with_name("stored_runs")
RUNS = {
    "v1_scaffold": {"algorithm": "scaffold", "server_optimizer": "adam"},
    "v1_private": {"noise_multiplier": 0.5},
}


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_opens_and_resumes(name, tmp_path, monkeypatch):
    monkeypatch.setattr(record, "leave_page", lambda folder: None)
    folder = shutil.copytree(STORED / name, tmp_path / name)
    description = json.loads((folder / "run.json").read_text())
    del description["settings"]["client_optimizer"]  # As if it had been added since.
    (folder / "run.json").write_text(json.dumps(description))
    before, (_, arrays) = simulation.read_run(folder), toy_task.results(folder)
    model = keras.saving.load_model(folder / "model.keras")
    assert model.get_weights()[0].tobytes() == arrays["state/global_model_weights/trainable/0"]
    seen = []
    last = simulation.train(toy_task.experiment(folder, **RUNS[name], total_rounds=4), seen.append)
    restored = seen[0].state
    assert (restored.round_num, last.state.round_num) == (3, 4)
    assert last.trainer.scores(restored)["eval/loss"] == pytest.approx(before.final("eval/loss"))
    losses = simulation.read_run(folder).metrics["train/loss"].values
    assert losses[:3].tolist() == before.metrics["train/loss"].values.tolist()
    if restored.privacy:
        assert restored.privacy.noise_key.tobytes() == arrays["state/privacy/noise_key"]
        assert last.row["privacy/epsilon"] > before.final("privacy/epsilon")
    else:
        assert len(restored.client_memory) > 5
