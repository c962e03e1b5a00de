import contextlib
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from fedsuite import mesh
from support import cluster

WORKER = [sys.executable, Path(__file__).with_name("worker.py")]
STRATEGIES = {
    "default": tf.distribute.get_strategy,
    "one device": lambda: tf.distribute.OneDeviceStrategy("/cpu:0"),
    "mirrored on one": lambda: tf.distribute.MirroredStrategy(["/cpu:0"]),
    "mirrored on three": lambda: tf.distribute.MirroredStrategy(["/cpu:0", "/cpu:1", "/cpu:2"]),
    "central storage": lambda: tf.distribute.experimental.CentralStorageStrategy(
        ["/cpu:0", "/cpu:1"]
    ),
}


@pytest.mark.parametrize("mode", ["eager", "function", "graph"])
@pytest.mark.parametrize("make_strategy", STRATEGIES.values(), ids=STRATEGIES)
def test_gather(make_strategy, mode):
    one = tf.function(lambda: tf.ones(()))
    nested = tf.function(lambda: {"foo": tf.ones(()), "bar": [tf.zeros(()), tf.ones(())]})

    def own_id():
        return tf.fill([2], tf.distribute.get_replica_context().replica_id_in_sync_group)

    def gather_all():
        values = [strategy.run(one), strategy.run(nested), strategy.run(own_id), tf.constant(7)]
        return [mesh.gather(strategy, value) for value in values]

    with tf.Graph().as_default() if mode == "graph" else contextlib.nullcontext():
        strategy = make_strategy()
        results = tf.function(gather_all)() if mode == "function" else gather_all()
        if mode == "graph":
            config = tf.compat.v1.ConfigProto(device_count={"CPU": 3})
            with tf.compat.v1.Session(config=config) as session:
                results = session.run(results)

    count = strategy.num_replicas_in_sync
    assert tf.nest.map_structure(lambda leaf: np.asarray(leaf).tolist(), results) == [
        [1.0] * count,
        {"foo": [1.0] * count, "bar": [[0.0] * count, [1.0] * count]},
        [[replica] * 2 for replica in range(count)],
        [7] * count,
    ]


def test_enough_logical_devices_are_left_alone():
    before = tf.config.list_logical_devices("CPU")
    mesh.set_logical_devices_to_at_least("cpu", 3)
    assert tf.config.list_logical_devices("CPU") == before
    with pytest.raises(ValueError, match="at least 1"):
        mesh.set_logical_devices_to_at_least("CPU", 0)
    with pytest.raises(ValueError, match="no ABACUS"):
        mesh.set_logical_devices_to_at_least("abacus", 2)


def test_one_host_exchanges_nothing():
    placement, nest = mesh.place("cpu"), {"a": tf.ones(2)}
    assert mesh.sum_across_hosts(placement, nest) is nest
    assert mesh.gather_across_hosts(placement, [nest], {"a": tf.TensorSpec([2])}) == [[nest]]


@pytest.fixture(scope="module")
def hosts():
    """What each of two real processes saw. The second keeps the first waiting."""
    results = cluster.run([[*WORKER, "exchange"]] * 2, timeout=240)
    assert [result.returncode for result in results] == [0, 0], results
    return [json.loads(result.stdout) for result in results]


def test_a_fresh_process_gets_its_logical_devices(hosts):
    assert [host["logical_cpus"] for host in hosts] == [3, 3]


def test_tf_config_adds_hosts(hosts):
    assert hosts[0]["placement"] == ["3 CPU lanes, on host 1 of 2", True, True]
    assert hosts[1]["placement"] == ["3 CPU lanes, on host 2 of 2", False, True]
    assert [host["rows"] for host in hosts] == [[4, 0], [4, 0]]


def test_gather_across_workers(hosts):
    for host in hosts:
        assert host["one"] == [1, 1]
        assert host["eager"] == host["graph"] == {"foo": [1, 1], "bar": [[0, 0], [1, 2]]}


def test_every_host_gets_the_same_sum(hosts):
    noise = sum(np.random.default_rng(i).normal(size=1001).astype(np.float32) for i in range(2))
    expected = {"noise": noise.tolist(), "count": 3, "big": 2**41 + 1, "empty": []}
    assert [host["sums"] for host in hosts] == [[expected] * 2] * 2


def test_hosts_bring_different_numbers_of_items(hosts):
    def item(host, i):
        return {"id": f"{host}-{i}", "kept": i == 1, "rows": [[[host + 0.5] * 2] * i, i]}

    expected = [
        [[item(host, i) for i in range(count)] for host, count in enumerate(counts)]
        for counts in ((3, 1), (0, 2), (0, 0))
    ]
    assert [host["items"] for host in hosts] == [expected] * 2


def test_a_killed_host_is_reported_within_a_minute():
    with cluster.Cluster([[*WORKER, "rounds"]] * 2) as workers:
        workers.wait_for_output(0, "round 3 done")
        workers.kill(1)
        survivor, killed = workers.wait(timeout=60)
    assert (survivor.returncode, killed.returncode) == (3, -9)
    assert "Host 1 of 2 lost contact with another host" in survivor.stderr
    assert "Traceback" not in survivor.stderr
