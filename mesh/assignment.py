"""The TPU compiler's verdict on a device assignment, before a job starts.

TensorFlow's Python classes accept meshes that its compiler later rejects. These checks are the
compiler's, in its order and with its messages.
"""

import dataclasses
import numbers
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compiler.xla.xla_data_pb2 import DeviceAssignmentProto

from .topology import (
    RANK,
    Coordinate,
    check_inside,
    locate_cores,
    parse_topology,
    split_coordinates,
)

TPU_REPLICATED_HOST = "TPU_REPLICATED_HOST"


@dataclasses.dataclass(frozen=True)
class TPUDeviceAndHost:
    """A TPU core, and the CPU of the machine it is attached to."""

    device: str
    host: str


@dataclasses.dataclass(frozen=True)
class TPUDeviceAssignment:
    """Where a program is compiled, and where each of its replicas runs."""

    compilation_device: str
    tpu_devices: tuple[tuple[TPUDeviceAndHost, ...], ...]  # [replica][core]
    xla_device_assignment: DeviceAssignmentProto | None  # None for a full mesh

    @property
    def hosts(self) -> tuple[str, ...]:
        """The hosts that feed the replicas and hold their tables: those of their first cores."""
        return tuple(dict.fromkeys(cores[0].host for cores in self.tpu_devices))


@dataclasses.dataclass(frozen=True)
class TPUCluster:
    """A computation marked for the TPU. None stands for an attribute that it lacks."""

    num_cores_per_replica: int | None = None
    topology: bytes | None = None
    device_assignment: Sequence[Any] | None = None
    replicated: bool = False


def get_tpu_compilation_and_execution_devices(
    devices: Iterable[str],
    num_replicas: int,
    num_cores_per_replica: int,
    topology: bytes = b"",
    device_assignment: Sequence[int] = (),
) -> TPUDeviceAssignment:
    """Finds the device of each core of each replica.

    Args:
        devices: Full names of all devices, such as `/job:worker/replica:0/task:0/device:TPU:1`.
        num_replicas: Copies of the program.
        num_cores_per_replica: Cores that one copy spans.
        topology: A serialized `TopologyProto`. Without one the mesh is full: one replica, or one
            on every core.
        device_assignment: x, y, z and core, for each core of each replica, in one flat sequence.

    Raises:
        ValueError: The compiler would refuse this mesh.
    """
    coordinates = get_device_coordinates(device_assignment)
    specs = [_parse_device(name) for name in devices]
    systems = _find_systems(specs)
    hosts = _find_cores(specs, systems)
    if topology:
        replicas, xla = _assign(hosts, num_replicas, num_cores_per_replica, topology, coordinates)
    elif coordinates:
        raise ValueError("'device_assignment' must not be set when 'topology' is not set")
    else:
        replicas, xla = _assign_full_mesh(hosts, num_replicas, num_cores_per_replica), None
    return TPUDeviceAssignment(host_of(systems[0].to_string()), replicas, xla)


def get_device_coordinates(device_assignment: Iterable[Any]) -> list[int]:
    """The entries of a flat device assignment, checked to be integers."""
    entries = list(device_assignment)
    for index, entry in enumerate(entries):
        if isinstance(entry, bool) or not isinstance(entry, numbers.Integral):
            raise ValueError(f"bad 'device_assignment' attribute at index {index}, not an int")
    return [int(entry) for entry in entries]


def get_host_device_outside_computation(devices: Iterable[str], cluster: TPUCluster) -> str:
    """The device that runs the parts of `cluster` that a TPU cannot.

    For a replicated cluster that is `TPU_REPLICATED_HOST`, an alias for each replica's own host.
    """
    if cluster.replicated:
        return TPU_REPLICATED_HOST
    if cluster.num_cores_per_replica is None:
        raise ValueError("cluster op missing `num_cores_per_replica` attribute")
    if cluster.num_cores_per_replica != 1:
        raise ValueError("outside compilation is not supported with model parallelism")
    if cluster.topology is None:
        raise ValueError("cluster op missing `topology` attribute")
    if cluster.device_assignment is None:
        raise ValueError("requires attribute 'device_assignment'")
    assignment = get_tpu_compilation_and_execution_devices(
        devices, 1, 1, cluster.topology, cluster.device_assignment
    )
    return assignment.tpu_devices[0][0].host


def is_tpu_device(device: str) -> bool:
    """Whether the name is that of a TPU core. A malformed name is not."""
    try:
        return device.startswith("/") and tf.DeviceSpec.from_string(device).device_type == "TPU"
    except ValueError:
        return False


def host_of(device: str) -> str:
    """The first CPU of the machine that a device is attached to."""
    return tf.DeviceSpec.from_string(device).replace(device_type="CPU", device_index=0).to_string()


_Hosts = list[list[TPUDeviceAndHost]]
_Replicas = tuple[tuple[TPUDeviceAndHost, ...], ...]


def _parse_device(name: str) -> tf.DeviceSpec:
    try:
        spec = tf.DeviceSpec.from_string(name)
        if None not in (spec.job, spec.replica, spec.task, spec.device_type, spec.device_index):
            return spec
    except ValueError:
        pass
    raise ValueError(f"bad device name {name!r}, expected /job:NAME/replica:N/task:N/device:TYPE:N")


def _find_systems(specs: list[tf.DeviceSpec]) -> list[tf.DeviceSpec]:
    """Each host's TPU_SYSTEM device, by task."""
    systems = [s for s in specs if (s.device_type, s.device_index) == ("TPU_SYSTEM", 0)]
    if not systems:
        raise ValueError("no TPU_SYSTEM devices found")
    for system in systems:
        for part in ("job", "replica"):
            first, this = getattr(systems[0], part), getattr(system, part)
            if first != this:
                raise ValueError(
                    f"found TPU_SYSTEM devices with conflicting {part}s '{first}' and '{this}'"
                )
    return sorted(systems, key=lambda system: system.task)


def _find_cores(specs: list[tf.DeviceSpec], systems: list[tf.DeviceSpec]) -> _Hosts:
    by_host = defaultdict(list)
    for spec in sorted(specs, key=lambda spec: spec.device_index):
        if spec.device_type == "TPU":
            host = host_of(spec.to_string())
            by_host[host].append(TPUDeviceAndHost(spec.to_string(), host))
    hosts = [by_host[host_of(system.to_string())] for system in systems]
    for cores in hosts:
        if len(cores) != len(hosts[0]):
            raise ValueError(
                f"expected the number of TPU devices per host to be {len(hosts[0])}, "
                f"got {len(cores)}"
            )
    return hosts


def _assign_full_mesh(hosts: _Hosts, num_replicas: int, num_cores_per_replica: int) -> _Replicas:
    cores = [core for host in hosts for core in host]
    if num_replicas not in (1, len(cores)):
        raise ValueError(f"'num_replicas' must be equal to 1 or {len(cores)}, got {num_replicas}")
    if num_cores_per_replica != 1:
        raise ValueError(f"'num_cores_per_replica' must be equal to 1, got {num_cores_per_replica}")
    if not cores:  # the compiler has no message for this
        raise ValueError("no TPU devices found")
    return tuple((core,) for core in cores[:num_replicas])


def _assign(
    hosts: _Hosts, num_replicas: int, width: int, serialized: bytes, flat: list[int]
) -> tuple[_Replicas, DeviceAssignmentProto]:
    proto = parse_topology(serialized)
    if proto.num_tasks != len(hosts):
        raise ValueError(
            "number of tasks from available TPU devices must be 'num_tasks' in 'topology' "
            f"({proto.num_tasks}), got {len(hosts)}"
        )
    if proto.num_tpu_devices_per_task != len(hosts[0]):
        raise ValueError(
            "number of TPU devices available per task must be 'num_tpu_devices_per_task' in "
            f"'topology' ({proto.num_tpu_devices_per_task}), got {len(hosts[0])}"
        )
    topology = locate_cores(proto)
    if len(flat) != num_replicas * width * RANK:
        raise ValueError(
            "length of 'device_assignment' must be 'num_replicas' * 'num_cores_per_replica' * "
            f"{RANK} ({num_replicas} * {width} * {RANK}), got {len(flat)}"
        )
    if min(num_replicas, width) < 1:  # the compiler has no message for this
        raise ValueError(
            "'num_replicas' and 'num_cores_per_replica' must be positive, "
            f"got {num_replicas} and {width}"
        )

    assigned: dict[Coordinate, TPUDeviceAndHost] = {}
    for coordinate in split_coordinates(flat):
        check_inside(topology.mesh_shape, coordinate, "device_assignment")
        if coordinate not in topology.cores:
            raise ValueError(
                f"no TPU device found for 'device_assignment' device coordinate {coordinate}"
            )
        if coordinate in assigned:
            raise ValueError(f"'device_assignment' has duplicate device coordinate {coordinate}")
        host, number = topology.cores[coordinate]
        assigned[coordinate] = hosts[host][number]

    x_size, y_size, _, chip_size = topology.mesh_shape
    ids = [(x + x_size * (y + y_size * z)) * chip_size + core for x, y, z, core in assigned]
    xla = DeviceAssignmentProto(replica_count=num_replicas, computation_count=width)
    for core in range(width):
        xla.computation_devices.add(replica_device_ids=ids[core::width])
    cores = tuple(assigned.values())
    return tuple(cores[start : start + width] for start in range(0, len(cores), width)), xla
