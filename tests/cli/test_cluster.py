"""One `fedsuite train` for each of two hosts, in a network namespace of their own."""

import re
import sys
import time

import numpy as np

from fedsuite import simulation
from support import cluster, toy_task

SETTINGS = {
    "task": toy_task.NAME,
    "algorithm": "scaffold",
    "aggregator": "median",
    "clients_per_round": 7,
    "client_batch_size": 8,
    "rounds_per_checkpoint": 2,
    "rounds_per_eval": 1000,
    "devices": "cpu:1",
}


def workers(folders, total_rounds, **environment):
    flags = [f"--{name}={value}" for name, value in SETTINGS.items()]
    command = [sys.executable, "-m", "fedsuite", "train", *flags, f"--total_rounds={total_rounds}"]
    commands = [[*command, f"--output_dir={folder}"] for folder in folders]
    return cluster.Cluster(commands, env=toy_task.ENVIRONMENT | environment, timeout=240)


def test_two_hosts_notice_a_killed_worker_resume_and_match_one_host(tmp_path):
    chief, other = folders = tmp_path / "chief", tmp_path / "other"
    with workers(folders, 100_000) as running:
        running.wait_until(lambda: any(chief.glob("checkpoints/round_00000[2-9].npz")))
        running.kill(1)
        killed_at = time.monotonic()
        survivor, _ = running.wait()
    assert time.monotonic() - killed_at < 60
    assert survivor.returncode == 1 and "Traceback" not in survivor.stderr
    assert re.search(r"^fedsuite: .*host", survivor.stderr, re.MULTILINE)

    total_rounds = int(max(chief.glob("checkpoints/round_*.npz")).stem.removeprefix("round_")) + 1
    with workers(folders, total_rounds, TOY_TASK_ANNOUNCES_READS="1") as running:
        results = running.wait()
    assert [result.returncode for result in results] == [0, 0], results
    assert not other.exists()
    # Apart from the first client, which every host reads to fingerprint the data.
    reads = [set(re.findall("<read (.*?)>", result.stdout)) - {"client 0"} for result in results]
    assert all(reads) and not reads[0] & reads[1]

    alone = toy_task.experiment(tmp_path / "alone", **SETTINGS, total_rounds=total_rounds)
    weights = simulation.train(alone).state.global_model_weights
    with np.load(max(chief.glob("checkpoints/round_*.npz"))) as saved:
        for kind, values in zip(weights._fields, weights, strict=True):
            for index, value in enumerate(values):
                stored = saved[f"state/global_model_weights/{kind}/{index}"]
                np.testing.assert_allclose(stored, value, atol=1e-4)
