import csv
import math

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fedsuite.simulation.report import (
    find_runs,
    lower_is_better,
    read_run,
    read_table,
    summarize_clients,
    write_table,
)
from support.run_folders import learning_rows, write_run

NO_CLIENT = {"clients/non_finite": 4, "train/num_examples": 0, "train/loss": 0}


def test_a_run_has_each_metric_in_the_rounds_that_measured_it(tmp_path):
    run = read_run(write_run(tmp_path / "run", learning_rows(20), total_rounds=30))
    assert (run.rounds, run.finished, run.diverged, run.is_synthetic) == (20, False, False, False)
    assert run.metrics["eval/accuracy"].rounds.tolist() == list(range(2, 21, 2))
    assert run.final("eval/accuracy") == 2.0
    assert run.final("train/loss") == pytest.approx((1 / 19 + 1 / 20) / 2)
    assert math.isnan(run.final("validation/loss"))


@pytest.mark.parametrize(
    ("change", "rounds", "diverged"),
    [
        ({"train/loss": math.nan}, [6], True),
        ({"train/loss": math.nan}, [5], False),
        ({"eval/loss": math.inf}, [4], True),
        (NO_CLIENT, [4, 5, 6], True),
        (NO_CLIENT, [5, 6], False),
        (NO_CLIENT, [1, 2, 3, 4, 5], False),
        ({"clients/non_finite": 3}, [4, 5, 6], False),
        ({"clients/non_finite": 3, "clients/dropped": 1}, [4, 5, 6], True),
        ({"finalizer/update_non_finite": 1}, [4, 5, 6], True),
        ({"finalizer/update_non_finite": 1, "clients/dropped": 4}, [4, 5, 6], False),
        ({"train/num_examples": 0, "train/loss": math.nan}, [6], False),
    ],
)
def test_divergence(tmp_path, change, rounds, diverged):
    rows = [row | (change if row["round"] in rounds else {}) for row in learning_rows(6)]
    assert read_run(write_run(tmp_path / "run", rows)).diverged is diverged


def test_a_round_without_examples_has_no_training_loss(tmp_path):
    rows = learning_rows()
    rows[-1] |= NO_CLIENT
    assert read_run(write_run(tmp_path / "run", rows)).final("train/loss") == 1 / 3


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.replace(",", ", ").replace("\n", "\n \n"),
        lambda text: text.rstrip(),
        lambda text: text + "5,0.5,0.",
    ],
)
def test_metrics_read_the_same_however_they_were_saved_or_cut(tmp_path, saved):
    path = write_run(tmp_path / "run") / "metrics.csv"
    path.write_text(saved(path.read_text()), encoding="utf-8")
    run = read_run(path.parent)
    assert (run.rounds, run.final("eval/accuracy"), run.final("train/loss")) == (4, 0.4, 0.25)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"step,train/loss\n1,2\n", "no column named round"),
        (b"round;train/loss\n1;0,5\n", "train/loss of .*metrics.csv must hold numbers.*0,5"),
        (b"round,train/loss\n2,1\n1,1\n", "must rise"),
        (b"round,train/loss\n1\n2,1\n", "Row 2 of"),
        (b"\xff\xfe", "UTF-8"),
    ],
)
def test_bad_metrics_are_refused_with_the_place(tmp_path, content, message):
    (write_run(tmp_path / "run") / "metrics.csv").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_run(tmp_path / "run")


def test_runs_are_found_at_any_depth_even_past_a_circular_link(tmp_path):
    runs = [write_run(tmp_path / "a" / "deep" / "x"), write_run(tmp_path / "b")]
    (tmp_path / "a" / "up").symlink_to(tmp_path)
    assert find_runs(tmp_path) == runs
    with pytest.raises(ValueError, match="is not a folder"):
        find_runs(tmp_path / "missing")


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.text("=+-@'\"\t\r\n ,;aé1") | st.text(), min_size=1))
@example(["=1+1", "'=1", " @x", "-3", "007"])
def test_text_survives_a_table_and_is_never_a_formula(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    write_table(path, [{"client": text, "=score": -0.5} for text in texts])
    assert read_table(path) == [{"client": text, "=score": "-0.5"} for text in texts]
    with path.open(newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert header == ["client", "'=score"]
    assert all(score == "-0.5" for _, score in rows)
    assert not any(text.lstrip().startswith(tuple("=+-@")) for text, _ in rows)


def test_the_worst_decile_is_low_for_accuracy_and_high_for_loss():
    values = np.random.default_rng(0).permutation(20) + 1.0
    rows = [{"client": "c", "loss": v, "accuracy": str(v), "num_examples": 1} for v in values]
    rows += [{"client": "empty", "loss": 0, "accuracy": 0, "num_examples": 0}]
    rows += [{"client": "broken", "loss": math.nan, "accuracy": "", "num_examples": 1}]
    deviation = pytest.approx(math.sqrt((20**2 - 1) / 12))
    assert summarize_clients(rows) == {
        "accuracy": (20, 1, 10.5, deviation, 1.5, 19.5),
        "loss": (20, 1, 10.5, deviation, 19.5, 1.5),
    }


def test_which_way_is_better():
    assert all(map(lower_is_better, ["eval/loss", "mean_absolute_error", "train/mse"]))
    assert not any(map(lower_is_better, ["eval/accuracy", "recall_at_5", "precision"]))
