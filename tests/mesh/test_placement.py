import json
import os
import types
from unittest import mock

import pytest
import tensorflow as tf

from fedsuite import mesh
from fedsuite.mesh import cluster
from support import tpu

CPUS = [f"/job:localhost/replica:0/task:0/device:CPU:{index}" for index in range(4)]
without_gpu = pytest.mark.skipif(bool(tf.config.list_physical_devices("GPU")), reason="has a GPU")


@pytest.fixture(autouse=True)
def resolver_class(monkeypatch):
    """No test here may reach a network: resolvers and clusters are mocks."""
    monkeypatch.delenv("TF_CONFIG", raising=False)
    resolver = tpu.StubResolver()
    made = mock.Mock(return_value=resolver)
    topology = tf.tpu.experimental.Topology(resolver.topology)
    monkeypatch.setattr(tf.distribute.cluster_resolver, "TPUClusterResolver", made)
    monkeypatch.setattr(tf.config, "experimental_connect_to_cluster", mock.Mock())
    monkeypatch.setattr(tf.tpu.experimental, "initialize_tpu_system", lambda _: topology)
    monkeypatch.setattr(cluster, "join_cluster", lambda: pytest.fail("joined a cluster"))
    return made


@without_gpu
@pytest.mark.parametrize("devices", ["auto", "cpu", " CPU ", tf.distribute.get_strategy()])
def test_a_lane_for_each_usable_core(devices, monkeypatch, resolver_class):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 4, 5}, raising=False)
    placement = mesh.place(devices)
    assert placement == mesh.Placement(None, ("/device:CPU:0",) * 3, ("/device:CPU:0",))
    assert (placement.describe(), placement.is_chief) == ("3 CPU lanes", True)
    resolver_class.assert_not_called()


def test_logical_cpus():
    placement = mesh.place("xla:3", clients_per_core=2)
    assert placement.lanes == placement.table_devices == tuple(CPUS[:3])
    assert placement.strategy.num_replicas_in_sync == 3
    assert placement.describe() == (
        "3 CPU lanes, compiled with XLA, clients in groups of 2, tables in 3 shards"
    )
    assert mesh.place(placement) == placement
    assert not mesh.place(placement, compiled=False).compiled


def test_strategies():
    mirrored = mesh.place(tf.distribute.MirroredStrategy(CPUS[1:3]))
    assert (mirrored.lanes, mirrored.compiled) == (tuple(CPUS[1:3]), False)
    assert mesh.place(tf.distribute.OneDeviceStrategy("/cpu:1")).lanes == (CPUS[1],)


def test_compiled_lanes_are_replicas_not_threads():
    assert len(mesh.place("cpu:5").lanes) == 5
    assert mesh.place("cpu:5", compiled=True).describe() == "1 CPU lane, compiled with XLA"


@pytest.mark.parametrize(("devices", "count"), [("auto", 3), ("gpu", 3), ("gpu:2", 2)])
def test_gpus(devices, count, monkeypatch):
    """With stand-ins for the GPUs."""
    gpus = [types.SimpleNamespace(name=f"/device:GPU:{index}") for index in range(3)]

    class Mirrored:
        def __init__(self, names):
            self.extended = types.SimpleNamespace(worker_devices=names)
            self.num_replicas_in_sync = len(names)

    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: gpus)
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda _: gpus)
    monkeypatch.setattr(tf.distribute, "MirroredStrategy", Mirrored)
    assert mesh.place(devices).describe() == (
        f"{count} GPU lanes, compiled with XLA, tables in {count} shards"
    )
    with pytest.raises(ValueError, match="Asked for 4 GPUs"):
        mesh.place("gpu:4")


@pytest.mark.parametrize(
    ("address", "target"),
    [
        ("local", "local"),
        ("127.0.0.1:8470", "grpc://127.0.0.1:8470"),
        ("grpc://127.0.0.1:1, 127.0.0.1:2", "grpc://127.0.0.1:1,grpc://127.0.0.1:2"),
    ],
)
def test_tpu(address, target, resolver_class):
    placement = mesh.place(f"tpu:{address}")
    resolver_class.assert_called_once_with(tpu=target)
    tf.config.experimental_connect_to_cluster.assert_called_once_with(resolver_class.return_value)
    hosts = [f"/job:worker/replica:0/task:{task}/device" for task in range(2)]
    assert placement.lanes == tuple(f"{host}:TPU:{core}" for host in hosts for core in range(2))
    assert placement.table_devices == tuple(f"{host}:CPU:0" for host in hosts)
    assert (placement.compiled, placement.num_hosts) == (True, 1)
    with pytest.raises(ValueError, match="only compiled"):
        mesh.place(placement, compiled=False)


def test_an_unreachable_tpu(resolver_class):
    resolver_class.side_effect = tf.errors.UnavailableError(None, None, "no route\nmore")
    with pytest.raises(ConnectionError, match=r"TPU at local: no route$"):
        mesh.place("tpu:local")


@pytest.mark.parametrize(
    ("devices", "cause"),
    [
        *[(text, "Unknown devices") for text in ("", "cuda", "auto:2", "/device:CPU:0")],
        *[(text, "number of lanes") for text in ("cpu:", "cpu:0", "cpu:-1", "xla:a", "cpu:99999")],
        *[(text, "needs an address") for text in ("tpu", "tpu:", "tpu: ", "tpu:a-name", "tpu:,")],
        ("xla:64", r"configure\(logical_cpus=64\)"),
        pytest.param("gpu", "sees no GPU", marks=without_gpu),
        (4, "must be a Placement"),
        (None, "must be a Placement"),
    ],
)
def test_bad_devices(devices, cause, resolver_class):
    tf.constant(0)  # starts the runtime, which fixes the logical devices
    with pytest.raises(ValueError, match=cause):
        mesh.place(devices)
    resolver_class.assert_not_called()


def test_bad_clients_per_core():
    with pytest.raises(ValueError, match="clients_per_core must be positive"):
        mesh.place("cpu", clients_per_core=0)


def config(jobs=None, **task):
    jobs = jobs or {"worker": ["127.0.0.1:1", "127.0.0.1:2"]}
    return json.dumps({"cluster": jobs, "task": {"type": "worker", "index": 0, **task}})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{'cluster': 1}", "not JSON"),
        ("[]", "must be an object"),
        ('{"clusters": {}}', 'no "cluster"'),
        ('{"cluster": {"worker": ["127.0.0.1:1"]}}', '"task" must have a "type"'),
        (config({"worker": "127.0.0.1:1"}), "must list its hosts"),
        (config({"chief": ["127.0.0.1:1", "127.0.0.1:2"]}), "must list one host"),
        (config({"ps": ["127.0.0.1:1"]}), 'got "ps"'),
        (config({"worker": ["127.0.0.1"]}), "host:port"),
        (config({"worker": ["127.0.0.1:1"] * 2}), "same address"),
        (config(type="chief"), '"type" among'),
        (config(index=2), "from 0 to 1, got 2"),
        (config(index=None), "from 0 to 1, got None"),
    ],
)
def test_bad_tf_config(text, cause, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", text)
    with pytest.raises(ValueError, match=f"Cannot use TF_CONFIG: .*{cause}"):
        mesh.place("cpu")


@pytest.mark.parametrize("text", ["", "{}", config({"worker": ["127.0.0.1:1"]})])
def test_one_host_needs_no_cluster(text, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", text)
    assert mesh.place("cpu").strategy is None


@pytest.mark.parametrize(("job", "index", "host"), [("chief", 0, 0), ("worker", 1, 2)])
def test_a_chief_comes_first(job, index, host, monkeypatch):
    jobs = {"worker": ["127.0.0.1:1", "127.0.0.1:2"], "chief": ["127.0.0.1:3"]}
    monkeypatch.setenv("TF_CONFIG", config(jobs, type=job, index=index))
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()  # only reads the variable
    assert cluster.count_hosts() == 3
    assert cluster.host_index(types.SimpleNamespace(cluster_resolver=resolver)) == host
