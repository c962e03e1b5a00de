from pathlib import Path

import pytest

from fedsuite import simulation
from fedsuite.simulation import workers
from fedsuite.simulation.report import Report, read_table
from support import toy_task
from support.run_folders import learning_rows, write_run


@pytest.fixture
def made_up(monkeypatch):
    """Training loss is best at the highest rate, validation at 0.2, and test at the lowest."""
    trained = []

    def train(experiment):
        rate, folder = experiment.client_learning_rate, Path(experiment.output_dir)
        trained.append(experiment)
        if not folder.exists():
            scores = {"train/loss": 1 - rate, "eval/accuracy": 1 - rate}
            if experiment.held_out_share:
                scores["validation/accuracy"] = -abs(rate - 0.2)
            rows = [row | scores for row in learning_rows(experiment.total_rounds)]
            (write_run(folder, rows, **experiment.settings()) / "report.html").touch()
        return ""

    monkeypatch.setattr(workers, "_train", train)
    monkeypatch.setattr(Report, "save", lambda self, folder: None)
    return trained


@pytest.mark.parametrize(("held_out_share", "best"), [(None, 0.3), (0.2, 0.2)])
def test_the_best_is_never_picked_on_test_data(made_up, tmp_path, held_out_share, best):
    grid = {"client_learning_rate": [0.1, 0.2, 0.3], "seed": range(2)}
    result = simulation.sweep(grid, held_out_share=held_out_share, output_dir=tmp_path, workers=0)
    winner = result.best["emnist_character"]
    assert (winner.settings["client_learning_rate"], len(winner.runs)) == (best, 2)
    rows = read_table(tmp_path / "sweep.csv")
    assert {float(row["client_learning_rate"]) for row in rows if row["rank"] == "1"} == {best}


def test_variants_cross_the_grid_and_a_larger_grid_trains_only_what_is_new(made_up, tmp_path):
    path = tmp_path / "grid.toml"
    path.write_text(
        "\ufeffseed = [0, 1]\ntotal_rounds = 9\n"
        "[[variants]]\nclient_learning_rate = [0.1, 0.2]\n"
        "[[variants]]\nserver_optimizer = 'adam'\nclient_learning_rate = 0.3\n"
        "[[variants]]\nproximal_strength = 1\n"
    )
    options = {"output_dir": tmp_path / "sweep", "workers": 0, "total_rounds": 2}
    trials = simulation.sweep(path, **options).trials
    assert [trial.status for trial in trials] == ["finished"] * 6 + ["refused"] * 2
    assert "setting of the algorithm" in trials[-1].message
    assert {(e.server_optimizer, e.client_learning_rate, e.total_rounds) for e in made_up} == {
        ("sgd", 0.1, 2),
        ("sgd", 0.2, 2),
        ("adam", 0.3, 2),
    }
    made_up.clear()
    assert len(simulation.sweep(path, **options, seed=[0, 1, 2]).trials) == 12
    assert [e.seed for e in made_up] == [0, 2, 2, 2]  # One old run is opened to check its data.


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"sead": [1]}, "Did you mean seed"),
        ({"seed": []}, "is empty"),
        ({"seed": [0, "1"]}, "must be of type int"),
        ({"seed": range(2**32)}, "at most 10,000 runs"),
        ({"total_rounds": [1, 2]}, "differ only in total_rounds"),
        ({"variants": {"seed": 1}}, "list of tables"),
        ({"fairness": [1, 2]}, "No run of the sweep could be made. fairness is a setting"),
    ],
)
def test_a_bad_grid_is_refused_and_leaves_nothing(grid, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        simulation.sweep(grid, output_dir=tmp_path / "sweep")
    assert not list(tmp_path.iterdir())


def test_workers_stop_diverged_runs_go_on_after_refusals_and_change_no_result(tmp_path):
    usual = {"task": toy_task.NAME, "total_rounds": 5, "client_batch_size": 2}
    the_same = {"eval_on_train": False}
    variants = [{}, {"client_learning_rate": 1e38}, {"clients_per_round": 13}, the_same]
    result = simulation.sweep(usual, variants=variants, output_dir=tmp_path, workers=1)
    first, diverged, refused, last = result.trials
    assert (diverged.status, diverged.run.rounds) == ("diverged", 3)
    assert (refused.status, refused.run) == ("refused", None) and "only 12" in refused.message
    assert result.comparisons[0].ranked[-1].runs == [diverged.run]
    assert (tmp_path / "report" / "report.html").exists()
    assert first.run.folder != last.run.folder
    assert toy_task.results(first.run.folder) == toy_task.results(last.run.folder)
