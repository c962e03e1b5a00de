"""The compiler's own cases, with its messages word for word."""

import pytest
from tensorflow.core.protobuf.tpu.topology_pb2 import TopologyProto

from fedsuite import mesh

assign = mesh.get_tpu_compilation_and_execution_devices


def name(device, task=0, job="worker", replica=0):
    return f"/job:{job}/replica:{replica}/task:{task}/device:{device}"


def device_set(num_tasks, per_task):
    on_a_host = ["CPU:0", "TPU_SYSTEM:0", *(f"TPU:{i}" for i in range(per_task))]
    workers = [name(device, task) for task in range(num_tasks) for device in on_a_host]
    return [name("CPU:0", job="localhost"), *workers]


def topology(shape, tasks=0, per_task=0, coordinates=()):
    return TopologyProto(
        mesh_shape=shape,
        num_tasks=tasks,
        num_tpu_devices_per_task=per_task,
        device_coordinates=coordinates,
    ).SerializeToString()


def pair(*coordinates):
    return topology([2, 1, 1, 1], 2, 1, coordinates)


def digits(text):
    return [int(digit) for digit in text.replace(" ", "")]


def refusal(function, *arguments):
    with pytest.raises(ValueError) as caught:
        function(*arguments)
    return str(caught.value)


LOCAL_SYSTEM = name("TPU_SYSTEM:0", job="localhost")
TWO_HOSTS = [name(device, task) for task in (0, 1) for device in ("TPU_SYSTEM:0", "TPU:0")]
GOOD_PAIR = pair(0, 0, 0, 0, 1, 0, 0, 0)
OUTSIDE = [(-1, 0, 0, 0), (2, 0, 0, 0), (0, -1, 0, 0), (0, 1, 0, 0), (0, 0, 0, -1), (0, 0, 0, 1)]


@pytest.mark.parametrize(
    ("devices", "message"),
    [
        ([name("CPU:0", job="localhost")], "no TPU_SYSTEM devices found"),
        (
            [LOCAL_SYSTEM, name("TPU_SYSTEM:0")],
            "found TPU_SYSTEM devices with conflicting jobs 'localhost' and 'worker'",
        ),
        (
            [LOCAL_SYSTEM, name("TPU_SYSTEM:0", job="localhost", replica=1)],
            "found TPU_SYSTEM devices with conflicting replicas '0' and '1'",
        ),
        (
            [*TWO_HOSTS, name("TPU:1")],
            "expected the number of TPU devices per host to be 2, got 1",
        ),
    ],
)
def test_bad_device_set(devices, message):
    assert refusal(assign, devices, 1, 1) == message


# fmt: off
BAD_METADATA = [
    (2, 1, b"", [0], "'device_assignment' must not be set when 'topology' is not set"),
    (8, 1, b"", [], "'num_replicas' must be equal to 1 or 2, got 8"),
    (2, 2, b"", [], "'num_cores_per_replica' must be equal to 1, got 2"),
    (2, 1, b"BAD_TOPOLOGY", [], "failed to parse 'topology' attribute to TopologyProto"),
    (4, 2, topology([0]), [], "'topology' 'mesh_shape' must be rank 4, got rank 1"),
    (2, 1, topology([2, 0, 1, 2]), [],
     "'topology' 'mesh_shape' dimension 1 must be positive, got 0"),
    (2, 1, topology([1, 1, 1, 1], 1, 1), [],
     "number of tasks from available TPU devices must be 'num_tasks' in 'topology' (1), got 2"),
    (2, 1, topology([1, 1, 1, 1], 2, 2), [],
     "number of TPU devices available per task must be 'num_tpu_devices_per_task' in 'topology' "
     "(2), got 1"),
    (2, 1, pair(), [],
     "length of 'device_coordinates' in 'topology' must be 'num_tasks' * 'num_tpus_per_task' * 4 "
     "(2 * 1 * 4), got 0"),
    *[(2, 1, pair(x, y, z, core, 1, 0, 0, 0), [],
       f"device coordinate ({x}, {y}, {z}, {core}) in 'topology' is outside of mesh shape "
       "(2, 1, 1, 1)") for x, y, z, core in OUTSIDE],
    (2, 1, pair(*[0] * 8), [], "'topology' has duplicate device coordinate (0, 0, 0, 0)"),
    (2, 1, GOOD_PAIR, [],
     "length of 'device_assignment' must be 'num_replicas' * 'num_cores_per_replica' * 4 "
     "(2 * 1 * 4), got 0"),
    *[(2, 1, GOOD_PAIR, [x, y, z, core, 0, 0, 0, 0],
       f"device coordinate ({x}, {y}, {z}, {core}) in 'device_assignment' is outside of mesh "
       "shape (2, 1, 1, 1)") for x, y, z, core in OUTSIDE],
    (2, 1, GOOD_PAIR, [0] * 8, "'device_assignment' has duplicate device coordinate (0, 0, 0, 0)"),
]
# fmt: on


@pytest.mark.parametrize("case", BAD_METADATA, ids=lambda case: case[-1][:60])
def test_bad_metadata(case):
    *arguments, message = case
    assert refusal(assign, TWO_HOSTS, *arguments) == message


def test_coordinate_without_a_device():
    sparse = topology([2, 1, 1, 1], 1, 1, [0, 0, 0, 0])
    assert refusal(assign, device_set(1, 1), 1, 1, sparse, [1, 0, 0, 0]) == (
        "no TPU device found for 'device_assignment' device coordinate (1, 0, 0, 0)"
    )


def test_meshes_without_cores_are_refused():
    assert refusal(assign, [LOCAL_SYSTEM], 1, 1) == "no TPU devices found"
    assert "must be positive" in refusal(assign, TWO_HOSTS, 0, 1, GOOD_PAIR, [])
    assert "must be positive" in refusal(assign, TWO_HOSTS, -1, -1, GOOD_PAIR, [0] * 4)


def assert_devices(result, expected):
    """`expected[replica][core]` is a (task, TPU number) pair."""
    assert result.compilation_device == name("CPU:0")
    assert [[(core.device, core.host) for core in cores] for cores in result.tpu_devices] == [
        [(name(f"TPU:{number}", task), name("CPU:0", task)) for task, number in cores]
        for cores in expected
    ]


def xla_ids(result):
    xla = result.xla_device_assignment
    ids = [list(core.replica_device_ids) for core in xla.computation_devices]
    return xla.replica_count, xla.computation_count, ids


def test_full_mesh():
    result = assign(device_set(2, 4), 8, 1)
    assert_devices(result, [[(task, number)] for task in range(2) for number in range(4)])
    assert result.xla_device_assignment is None


def test_mesh_2x2x1x2():
    slice_ = topology([2, 2, 1, 2], 2, 4, digits("0000 0100 1100 1000 1001 1101 0101 0001"))
    chosen = digits("0000 0001 0100 0101 1000 1001 1100 1101")
    result = assign(device_set(2, 4), 4, 2, slice_, chosen)
    assert_devices(result, [[(0, 0), (1, 3)], [(0, 1), (1, 2)], [(0, 3), (1, 0)], [(0, 2), (1, 1)]])
    assert xla_ids(result) == (4, 2, [[0, 4, 2, 6], [1, 5, 3, 7]])


def test_mesh_1x2x1x3():
    slice_ = topology([1, 2, 1, 3], 3, 2, digits("0000 0100 0101 0001 0002 0102"))
    result = assign(device_set(3, 2), 2, 3, slice_, digits("0001 0101 0002 0102 0000 0100"))
    assert_devices(result, [[(1, 1), (1, 0), (2, 0)], [(2, 1), (0, 0), (0, 1)]])
    assert xla_ids(result) == (2, 3, [[1, 5], [4, 0], [2, 3]])


def test_device_coordinates():
    assert mesh.get_device_coordinates([1, 2, 3]) == [1, 2, 3]
    for entries, index in [([1.0, 2.0, 3.0], 0), ([1, True], 1)]:
        assert refusal(mesh.get_device_coordinates, entries) == (
            f"bad 'device_assignment' attribute at index {index}, not an int"
        )


@pytest.mark.parametrize(
    ("devices", "cluster", "cause"),
    [
        ([], mesh.TPUCluster(), "missing `num_cores_per_replica`"),
        ([], mesh.TPUCluster(5, b"", []), "model parallelism"),
        ([], mesh.TPUCluster(1, None, []), "missing `topology`"),
        ([], mesh.TPUCluster(1, b"", None), "requires attribute 'device_assignment'"),
        ([], mesh.TPUCluster(1, b"", ["bad_device_assigment"]), "index 0, not an int"),
        (["bad_device_name"], mesh.TPUCluster(1, b"", []), "bad device name 'bad_device_name'"),
    ],
)
def test_no_host_device(devices, cluster, cause):
    assert cause in refusal(mesh.get_host_device_outside_computation, devices, cluster)


def test_host_device_of_a_replicated_cluster_is_an_alias():
    host = mesh.get_host_device_outside_computation([], mesh.TPUCluster(replicated=True))
    assert host == mesh.TPU_REPLICATED_HOST == "TPU_REPLICATED_HOST"


def test_host_device_is_that_of_the_core():
    devices = [LOCAL_SYSTEM, name("TPU:0", job="localhost"), name("CPU:0")]
    host = mesh.get_host_device_outside_computation(devices, mesh.TPUCluster(1, b"", []))
    assert host == "/job:localhost/replica:0/task:0/device:CPU:0"
    on_second = mesh.TPUCluster(1, GOOD_PAIR, [1, 0, 0, 0])
    assert mesh.get_host_device_outside_computation(TWO_HOSTS, on_second) == name("CPU:0", 1)


def test_is_tpu_device():
    assert mesh.is_tpu_device(name("TPU:0", job="localhost"))
    for other in (name("CPU:0", job="localhost"), LOCAL_SYSTEM, "INVALID_DEVICE", "/task:x", ""):
        assert not mesh.is_tpu_device(other)
