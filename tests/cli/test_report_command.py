import subprocess
import sys

import pytest

from fedsuite.cli.main import run
from support.run_folders import write_run


def test_a_report_is_made_without_tensorflow(tmp_path):
    write_run(tmp_path / "runs" / "a", [{"round": 1, "train/loss": 0.5}], data="synthetic")
    script = (
        "import sys; from fedsuite.cli.main import run\n"
        "assert run(['report', 'runs', '--figures=pdf']) == 0\n"
        "assert not {'tensorflow', 'keras'} & set(sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert "fed_avg  SYNTHETIC  finished  1      1       0.5000" in output
    assert (tmp_path / "report" / "report.html").exists()
    assert (tmp_path / "report" / "figures" / "emnist_character-train_loss-rounds.pdf").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Name at least one run folder"),
        (["empty"], "empty holds no run"),
        (["run/run.json"], "is not a folder"),
        (["run", "--figures=gif"], "Unknown figure format 'gif'"),
        (["run", "--metric=eval/acuracy"], "Did you mean eval/accuracy?"),
        (["run", "--panels=model"], "do not differ in 'model'"),
        (["run", "--output_dir=run/run.json"], "is a file"),
    ],
)
def test_mistakes_get_one_message(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    write_run(tmp_path / "run")
    (tmp_path / "empty").mkdir()
    assert run(["report", *words]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "report").exists()
