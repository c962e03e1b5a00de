import subprocess
import sys

import pytest

from fedsuite.cli.main import COMMANDS, run
from support import toy_task


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))


@pytest.mark.parametrize("command", COMMANDS)
def test_help_needs_no_tensorflow(command):
    script = (
        f"import sys; from fedsuite.cli.main import run; run([{command!r}, '--help']); "
        "assert 'tensorflow' not in sys.modules"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert f"example:\n  fedsuite {command}" in result.stdout and "--verbosity" not in result.stdout


def test_fresh_processes_train_quietly_and_alike_bit_for_bit(tmp_path, capsys):
    (tmp_path / "flags").write_text("--model=2nn\n--total_rounds=2\n--devices=cpu:2\n")
    words = ["train", "--flagfile=flags", "--num_clients=12"]
    # Not this process: its logical devices make TensorFlow round differently.
    for flags in ([], ["--output_dir=again"]):
        command = [sys.executable, "-m", "fedsuite", *words, *flags]
        result = subprocess.run(command, capture_output=True, text=True)
        assert (result.returncode, result.stderr) == (0, "")
    (first,) = (tmp_path / "runs").iterdir()
    assert toy_task.results(first) == toy_task.results(tmp_path / "again")
    scores = result.stdout.partition("On SYNTHETIC test data")[2]
    assert "sparse_categorical_accuracy" in scores
    assert run([*words, "--output_dir=again"]) == 0
    output = capsys.readouterr().out
    assert "already done" in output and output.endswith(scores)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("trian", "Did you mean train?"),
        ("train --total_round=3", "Did you mean total_rounds?"),
        ("train --total_rounds=many", "--total_rounds=many"),
        ("train --total_rounds", "Missing value for flag --total_rounds"),
        ("train --flagfile=absent", "absent"),
        ("train emnist", "Unexpected 'emnist'"),
        ("train --client_optimizer=sdg", "Did you mean sgd?"),
        ("train --model=vgg", "must be one of ['cnn_dropout', 'cnn', '2nn'], found vgg"),
        ("train --devices=cpu:0", "N is a number of lanes"),
        ("train --data=absent", "absent"),
        ("train --model=2nn --num_clients=5", "has only 5 training clients"),
        ("mesh --shape=2x2", "four positive numbers"),
        ("mesh --shape=2x1x1x1 --assignment=0,0,0,0,0,0,0,0", "duplicate device coordinate"),
        ("mesh --topology=absent", "absent is not a file"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(words, message, capsys, tmp_path):
    assert run(words.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("fedsuite: ") and message in line
    assert not list(tmp_path.iterdir())


def test_updates_that_are_not_finite_are_reported(capsys):
    words = f"train --task={toy_task.NAME} --total_rounds=1 --client_learning_rate=1e38"
    assert run([*words.split(), "--client_batch_size=2"]) == 0
    output = capsys.readouterr()
    assert "Round 1 left out non-finite updates from: client" in output.err
    assert "10 client updates were not finite" in output.out


def test_mesh_lays_a_task_out(capsys):
    words = "mesh --shape=2x2x1x2 --hosts=2 --task=stackoverflow_tag --word_vocab_size=101"
    assert run([*words.split(), "--cores_per_replica=2", "--embedding_config"]) == 0
    output = capsys.readouterr().out
    assert "hosts: 2, cores: 8, replicas: 4" in output and "vocabulary_size: 101" in output
    shards = [line.split()[2:4] for line in output.splitlines() if line.startswith("dense")]
    assert shards == [["51", "102.0"], ["50", "100.0"]]


@pytest.mark.parametrize(
    ("task", "flags"),
    [
        ("emnist_character", "--model=2nn"),
        ("emnist_autoencoder", "--only_digits"),
        ("shakespeare_character", "--sequence_length=10"),
        ("stackoverflow_word", "--word_vocab_size=50 --sequence_length=4"),
        ("stackoverflow_tag", ""),
        ("cifar100_image", "--crop_size=4"),
    ],
)
def test_each_task_trains_on_files_in_the_official_layout(task, flags, shared_data, capsys):
    small = (
        "--total_rounds=1 --clients_per_round=2 --max_elements_per_client=4 --max_eval_examples=5"
    )
    words = [
        "train",
        f"--task={task}",
        f"--data={shared_data / 'official'}",
        *f"{small} {flags}".split(),
    ]
    assert run(words) == 0
    output = capsys.readouterr().out
    assert "On test data" in output and "not finite" not in output
