import json

import numpy as np
import pytest

from fedsuite import simulation
from fedsuite.cli.main import run


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDSUITE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"c{k % 4},{k % 2 + k / 100},{'ab'[k % 2]}\n" for k in range(40))
    (tmp_path / "t.csv").write_text("site,size,kind\n" + rows)
    return {"data": "t.csv", "client_column": "site", "label_column": "kind"}


def flags(options):
    return [f"--{name}={value}" for name, value in options.items()]


def test_the_original_and_the_prepared_file_train_to_the_same_bits(table):
    assert run(["prepare", *flags(table), "--output=t.sqlite"]) == 0
    settings = {"task": "tabular", "clients_per_round": 2, "total_rounds": 3}
    first, second = (
        simulation.train(simulation.Experiment(**settings, **source, output_dir=f"run{k}"))
        for k, source in enumerate([table, {"data": "t.sqlite"}])
    )
    assert first.trainer.data.fingerprint == second.trainer.data.fingerprint
    assert first.row | {"seconds": 0} == second.row | {"seconds": 0}
    np.testing.assert_array_equal(
        *(r.state.global_model_weights.trainable[0] for r in (first, second))
    )


def test_describe_counts_all_splits_and_draws(table, capsys, tmp_path):
    assert run(["describe", *flags(table), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["num_clients"], facts["num_examples"], facts["labels"]["skew"]) == (4, 40, 0.5)
    assert run(["describe", *flags(table), "--output=t.png"]) == 0
    assert "|# |" in capsys.readouterr().out
    assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("describe", "say which --task"),
        ("prepare --data=t.csv", "--output=FILE.sqlite"),
        ("prepare --data=t.csv --output=o.sqlite", "t.csv needs label_column"),
        ("describe --task=tabular --partition=iid", "no effect on synthetic data"),
        ("describe --data=t.csv --test_share=1", "test_share must be above 0 and below 1"),
    ],
)
def test_a_mistake_is_one_message(table, capsys, words, message):
    assert run(words.split()) == 1
    assert message in capsys.readouterr().err
