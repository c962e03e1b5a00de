"""From a slice and a number of replicas to a checked assignment, and on to a `TPUStrategy`."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from .assignment import TPUDeviceAssignment, get_tpu_compilation_and_execution_devices
from .topology import RANK, locate_cores, make_topology, parse_topology, topology_devices


@dataclasses.dataclass(frozen=True)
class MeshPlan:
    """An assignment that the compiler accepts."""

    topology: bytes
    device_assignment: tuple[int, ...]  # x, y, z and core, for each core of each replica
    devices: TPUDeviceAssignment

    @property
    def num_replicas(self) -> int:
        return len(self.devices.tpu_devices)

    @property
    def num_cores_per_replica(self) -> int:
        return len(self.devices.tpu_devices[0])

    def to_tensorflow(self) -> tf.tpu.experimental.DeviceAssignment:
        return tf.tpu.experimental.DeviceAssignment(
            tf.tpu.experimental.Topology(serialized=self.topology),
            np.reshape(self.device_assignment, (self.num_replicas, -1, RANK)),
        )

    def to_strategy(self, resolver: Any) -> tf.distribute.TPUStrategy:
        """A strategy that runs this plan on the initialised slice behind a cluster resolver."""
        if resolver is None:  # TensorFlow would ask the cloud's metadata service for one
            raise ValueError("A TPUStrategy needs the cluster resolver of its slice, got None.")
        return tf.distribute.TPUStrategy(
            resolver, experimental_device_assignment=self.to_tensorflow()
        )


def plan_mesh(
    topology: bytes | Sequence[int],
    num_replicas: int | None = None,
    num_cores_per_replica: int = 1,
    *,
    num_hosts: int | None = None,
    device_assignment: Sequence[int] | None = None,
    devices: Iterable[str] | None = None,
) -> MeshPlan:
    """Gives each replica its cores, or checks the cores that the caller chose.

    Replicas fill one host before the next, and the cores of a chip stay together, so a replica
    spans no more hosts or chips than it must when its size divides theirs.

    Args:
        topology: A serialized `TopologyProto`, or a slice's shape as `make_topology` takes it.
        num_replicas: As many as fit (or as `device_assignment` lists) by default.
        num_cores_per_replica: Cores that one replica spans.
        num_hosts: For a shape, 1 by default. A topology names its own.
        device_assignment: x, y, z and core for each core of each replica, in place of our choice.
        devices: The slice's device names; those of a job named `worker` by default.
    """
    if not isinstance(topology, bytes):
        topology, _ = make_topology(topology, 1 if num_hosts is None else num_hosts)
    proto = parse_topology(topology)
    if num_hosts not in (None, proto.num_tasks):
        raise ValueError(f"The topology has {proto.num_tasks} hosts, not {num_hosts}.")
    names = topology_devices(topology) if devices is None else devices
    cores = locate_cores(proto).cores
    if num_cores_per_replica < 1 or (num_replicas is not None and num_replicas < 1):
        raise ValueError("A mesh needs at least one replica, and a replica at least one core.")
    if num_replicas is None:
        available = len(cores) if device_assignment is None else len(device_assignment) // RANK
        num_replicas = max(1, available // num_cores_per_replica)
    if device_assignment is None:
        needed = num_replicas * num_cores_per_replica
        if needed > len(cores):
            raise ValueError(
                f"{num_replicas} replicas of {num_cores_per_replica} cores need {needed} cores, "
                f"and the slice has {len(cores)}."
            )
        order = sorted(cores, key=lambda at: (cores[at][0], at[2], at[1], at[0], at[3]))
        device_assignment = [axis for at in order[:needed] for axis in at]
    checked = get_tpu_compilation_and_execution_devices(
        names, num_replicas, num_cores_per_replica, topology, device_assignment
    )
    return MeshPlan(topology, tuple(map(int, device_assignment)), checked)
