import json
import shutil
import sys

import keras
import numpy as np
import pytest

from fedsuite import simulation
from fedsuite.cli.main import run
from fedsuite.simulation import evaluation, record
from fedsuite.simulation.evaluation_options import EvaluationOptions
from fedsuite.simulation.task_catalog import build_task
from support import toy_task


@pytest.fixture(scope="module", autouse=True)
def without_pages():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(record, "leave_page", lambda folder: None)
        yield


@pytest.fixture(scope="module")
def last(tmp_path_factory, without_pages):
    folder = tmp_path_factory.mktemp("run")
    return simulation.train(toy_task.experiment(folder, held_out_share=0.25, eval_on_train=True))


def evaluate(folder, **options):
    return simulation.evaluate(folder, task=toy_task.NAME, **options)


def hits(folder, clients):
    """By stock Keras: for each client, which of its examples the saved model gets right."""
    model = keras.saving.load_model(folder / "model.keras")
    records = {
        name: clients.create_tf_dataset_for_client(name).read() for name in clients.client_ids
    }
    return {name: np.argmax(model(r["x"]), 1) == r["y"] for name, r in records.items()}


def accuracy(by_client):
    return pytest.approx(np.concatenate(list(by_client.values())).mean())


def test_held_out_clients_never_train_and_are_the_validation_data(last):
    data = last.trainer.data
    assert (len(data.train.client_ids), len(data.validation.client_ids)) == (9, 3)
    assert not set(data.validation.client_ids) & set(
        last.trainer.task.datasets.train_data.client_ids
    )
    assert last.row["validation/accuracy"] == accuracy(hits(last.folder, data.validation))
    assert last.row["eval_train/accuracy"] == accuracy(hits(last.folder, data.train))


def test_the_command_scores_each_client_as_stock_keras_does(last, capsys):
    assert run(["evaluate", str(last.folder), f"--task={toy_task.NAME}"]) == 0
    expected, saved = hits(last.folder, last.trainer.data.test), simulation.read_run(last.folder)
    scores = dict(zip(saved.client_ids, saved.client_scores["accuracy"], strict=True))
    assert scores == pytest.approx({name: each.mean() for name, each in expected.items()})
    output, ranked = capsys.readouterr().out, sorted(scores.values())
    assert f"{last.row['eval/loss']:.4g}" in output and f"{np.mean(ranked[:2]):.4g}" in output


def test_held_out_clients_get_a_table_of_their_own(last):
    result = evaluate(last.folder, clients="held_out")
    held_out = sorted(last.trainer.data.validation.client_ids)
    assert [row["client"] for row in result.clients] == held_out
    expected = hits(last.folder, last.trainer.data.test)
    assert result.pooled["accuracy"] == accuracy({name: expected[name] for name in held_out})
    assert result.table.name.startswith("clients-test-held_out") and result.table.exists()


def test_other_data_is_scored_with_the_same_model(last):
    result = evaluate(last.folder, data="7", split="train")
    assert len(result.clients) == 12
    assert result.pooled["accuracy"] == accuracy(hits(last.folder, result.data.train))
    with pytest.raises(ValueError, match="Only the run's own data has seen clients"):
        evaluate(last.folder, data="7", clients="seen")


def test_clients_own_models_are_scored_as_in_training(tmp_path):
    last = simulation.train(toy_task.experiment(tmp_path, algorithm="fed_per"))
    pooled = evaluate(tmp_path).pooled
    assert pooled["loss"] != pooled["global/loss"]
    assert pooled == pytest.approx({name: last.row[f"eval/{name}"] for name in pooled})


def test_other_text_is_read_with_the_vocabulary_that_the_run_trained_on(tmp_path):
    def table(name, words):
        rows = [f"{n % 4},{' '.join(words[: 1 + n % 4])}" for n in range(30)]
        (tmp_path / name).write_text("\n".join(["user,text", *rows]))
        return {"data": tmp_path / name, "cache_dir": tmp_path / "cache"}

    settings = {"task": "stackoverflow_word", "word_vocab_size": 4, "sequence_length": 4}
    own = simulation.Experiment(**settings, **table("own.csv", "abcd")).resolved()
    other = evaluation._with_data(own, EvaluationOptions(**table("other.csv", "dcba")))
    task, data = build_task(other)
    records = data.test.create_tf_dataset_from_all_clients(seed=0)

    def first_words(task):
        return set(next(iter(task.datasets.eval_preprocess_fn(records)))[1][:, 0].numpy())

    assert first_words(task) == {1}
    assert first_words(evaluation._task_as_trained(task, data, own)) == {4}


def test_a_table_is_scored_only_if_its_numbers_and_classes_mean_what_the_runs_did(tmp_path):
    def table(name, scale=1, classes="ab", tests=4):
        splits = ["train"] * 12 + ["test"] * tests
        rows = [f"{n % 2},{n * n * scale},{classes[n % 3 > 0]},{s}" for n, s in enumerate(splits)]
        rows[0] = f"0,1,{classes[0]},train"
        (tmp_path / name).write_text("\n".join(["user,size,label,split", *rows]))
        return {"data": tmp_path / name, "cache_dir": tmp_path / "cache"}

    settings = {"task": "tabular", "clients_per_round": 2, "total_rounds": 1}
    folder = tmp_path / "run"
    simulation.train(simulation.Experiment(**settings, **table("own.csv"), output_dir=folder))
    assert simulation.evaluate(folder, **table("more.csv", tests=9)).pooled["num_examples"] == 9
    with pytest.raises(ValueError, match="standardised by its own training rows"):
        simulation.evaluate(folder, **table("scaled.csv", scale=-1))
    with pytest.raises(ValueError, match=r"trained on the classes \['a', 'b'\]"):
        simulation.evaluate(folder, **table("renamed.csv", classes="cb"))


def test_a_run_folder_cannot_make_us_import_a_module(last, tmp_path, monkeypatch):
    folder = shutil.copytree(last.folder, tmp_path / "run")
    (folder / "strangers_task.py").touch()
    monkeypatch.chdir(folder)
    description = json.loads((folder / "run.json").read_text())
    description["settings"]["task"] = "strangers_task:create"
    (folder / "run.json").write_text(json.dumps(description))
    with pytest.raises(ValueError, match="If you trust it"):
        simulation.evaluate(folder)
    with pytest.raises(ValueError, match="is a run of the task strangers_task:create"):
        evaluate(folder)
    assert "strangers_task" not in sys.modules
