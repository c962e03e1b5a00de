"""Every task on four compiled devices, through the TPU bridge, and on two hosts.

Too slow for the default tests: `python -m pytest -s benchmarks/test_meshes.py`.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pytest

import fedsuite

fedsuite.configure(logical_cpus=4)

from support import cluster, small_tasks, toy_task  # noqa: E402


@pytest.mark.parametrize("name", small_tasks.NAMES)
def test_the_compiled_round_matches_one_lane_and_passes_the_tpu_bridge(name: str) -> None:
    def compare() -> None:
        print(f"\n{name}: relative error {small_tasks.assert_like_one_lane(name, 'xla:4'):.1e}")

    (shapes,) = small_tasks.compiled_shapes_while(compare)
    small_tasks.assert_passes_tpu_bridge(shapes)


def test_two_hosts_match_one_lane(tmp_path: Path) -> None:
    files = [tmp_path / "0.npz", tmp_path / "1.npz"]
    commands = [[sys.executable, "-m", "support.mesh_worker", file] for file in files]
    results = cluster.run(commands, env=toy_task.ENVIRONMENT, timeout=900)
    assert [result.returncode for result in results] == [0, 0], results
    first, second = map(np.load, files)
    for name in small_tasks.NAMES:
        np.testing.assert_array_equal(first[name], second[name])
        print(f"\n{name}: relative error {small_tasks.assert_close(name, first[name]):.1e}")


def test_a_worker_killed_in_a_round_of_many_minutes_ends_the_run_within_one(tmp_path: Path) -> None:
    flags = ["--num_clients=5000", "--clients_per_round=5000", "--devices=cpu:1"]
    command = [sys.executable, "-m", "fedsuite", "train", *flags]
    with cluster.Cluster([command] * 2, cwd=tmp_path, timeout=400) as workers:
        workers.wait_for_output(0, "folder")
        time.sleep(5)
        workers.kill(1)
        killed_at = time.monotonic()
        survivor, _ = workers.wait()
    print(f"\nended {time.monotonic() - killed_at:.0f} s after the kill: {survivor.stderr}")
    assert time.monotonic() - killed_at < 60
    assert survivor.returncode == 1 and "lost contact" in survivor.stderr
    assert "Traceback" not in survivor.stderr
