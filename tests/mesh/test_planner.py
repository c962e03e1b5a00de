import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.tpu.topology_pb2 import TopologyProto

from fedsuite import mesh


@pytest.mark.parametrize(
    ("shape", "hosts", "replicas", "width", "expected_replicas"),
    [((2, 2, 1, 2), 1, None, 1, 8), ((4, 4, 1, 2), 4, None, 2, 16), ((2, 2, 2, 1), 2, 3, 2, 3)],
)
def test_tensorflow_reads_a_plan_as_we_do(shape, hosts, replicas, width, expected_replicas):
    plan = mesh.plan_mesh(shape, replicas, width, num_hosts=hosts)
    theirs = plan.to_tensorflow()
    assert (theirs.num_replicas, theirs.num_cores_per_replica) == (expected_replicas, width)
    assert (plan.num_replicas, plan.num_cores_per_replica) == (expected_replicas, width)
    assert theirs.topology.num_tasks == hosts
    for replica, cores in enumerate(plan.devices.tpu_devices):
        for index, core in enumerate(cores):
            assert core.device.replace("/replica:0", "") == theirs.tpu_device(
                replica, index, "worker"
            )
            assert core.host.replace("/replica:0", "") == theirs.host_device(
                replica, index, "worker"
            )


def test_a_replica_keeps_to_one_chip_however_cores_are_numbered():
    places = [(x, 0, 0, core) for core in range(2) for x in range(2)]
    topology = TopologyProto(
        mesh_shape=[2, 1, 1, 2],
        num_tasks=1,
        num_tpu_devices_per_task=4,
        device_coordinates=np.ravel(places),
    )
    cores = mesh.plan_mesh(topology.SerializeToString(), None, 2).to_tensorflow().core_assignment
    assert cores[:, :, 0].tolist() == [[0, 0], [1, 1]]


def test_a_chosen_assignment_is_kept():
    plan = mesh.plan_mesh((2, 1, 1, 2), num_hosts=2, device_assignment=np.array([1, 0, 0, 1]))
    assert plan.device_assignment == (1, 0, 0, 1)
    assert plan.devices.tpu_devices[0][0].device == "/job:worker/replica:0/task:1/device:TPU:1"


HUGE = TopologyProto(mesh_shape=[1] * 4, num_tasks=2**30, num_tpu_devices_per_task=2**30)


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ([(2, 2)], {}, "four positive numbers"),
        ([(2, 0, 1, 1)], {}, "four positive numbers"),
        ([(10**4, 10**4, 1, 2)], {}, "at most 65,536 cores"),
        ([HUGE.SerializeToString()], {}, "at most 65,536 cores"),
        ([TopologyProto(mesh_shape=[1] * 4).SerializeToString()], {}, "no cores"),
        ([b""], {}, "must be rank 4"),
        ([(2, 2, 1, 2)], {"num_hosts": 3}, "shared evenly by 3 hosts"),
        ([mesh.make_topology((2, 1, 1, 1))[0]], {"num_hosts": 2}, "has 1 hosts, not 2"),
        ([(2, 2, 1, 2), 5, 2], {}, "need 10 cores, and the slice has 8"),
        ([(2, 2, 1, 2), None, 9], {}, "need 9 cores"),
        ([(2, 2, 1, 2), 0], {}, "at least one replica"),
        ([(2, 2, 1, 2)], {"device_assignment": [0] * 8}, "duplicate device coordinate"),
    ],
)
def test_impossible_plans(arguments, options, cause):
    with pytest.raises(ValueError, match=cause):
        mesh.plan_mesh(*arguments, **options)


def test_a_strategy_is_never_made_without_a_resolver(monkeypatch):
    monkeypatch.setattr(tf.distribute, "TPUStrategy", lambda *_, **__: pytest.fail("was made"))
    with pytest.raises(ValueError, match="cluster resolver"):
        mesh.plan_mesh((1, 1, 1, 2)).to_strategy(None)


def test_summary():
    table = mesh.Table("words", None, 0, 0, "ids", 10_003, 96)
    summary = mesh.summarize_mesh(
        (4, 2, 1, 2), 6, 2, num_hosts=4, tables=[table], dense_parameters=50
    )
    assert (summary.mesh_shape, summary.num_hosts, summary.num_cores) == ((4, 2, 1, 2), 4, 16)
    assert (summary.num_replicas, summary.num_cores_per_replica) == (6, 2)
    assert summary.coordinates[5] == ((1, 1, 0, 0), (1, 1, 0, 1))
    assert summary.replicas[5][1].device == "/job:worker/replica:0/task:2/device:TPU:3"
    assert summary.shards == tuple(
        mesh.TableShard("words", f"/job:worker/replica:0/task:{host}/device:CPU:0", n, n * 384)
        for host, n in enumerate([3335, 3334, 3334])  # the fourth host has no replica
    )
    assert summary.weight_bytes_per_core == 200


def test_summary_of_a_topology_file():
    topology, _ = mesh.make_topology((2, 1, 1, 1), 2)
    summary = mesh.summarize_mesh(topology, device_assignment=[1, 0, 0, 0, 0, 0, 0, 0])
    assert summary.coordinates == (((1, 0, 0, 0),), ((0, 0, 0, 0),))
    assert summary.shards == ()
    with pytest.raises(ValueError, match="outside of mesh shape"):
        mesh.summarize_mesh(topology, device_assignment=[2, 0, 0, 0])
