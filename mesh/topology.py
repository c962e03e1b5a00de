"""TPU topologies: which core of which host sits at each (x, y, z, core) of the mesh."""

import dataclasses
import itertools
import math
from collections.abc import Sequence

from google.protobuf.message import DecodeError
from tensorflow.core.protobuf.tpu.topology_pb2 import TopologyProto

RANK = 4
MAX_CORES = 65_536  # several times the largest pod
Coordinate = tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Topology:
    """A checked `TopologyProto`."""

    mesh_shape: tuple[int, ...]
    cores: dict[Coordinate, tuple[int, int]]  # (host, the core's number there), in that order


def parse_topology(serialized: bytes) -> TopologyProto:
    """Reads a topology and checks its mesh shape."""
    try:
        proto = TopologyProto.FromString(serialized)
    except DecodeError:
        raise ValueError("failed to parse 'topology' attribute to TopologyProto") from None
    if len(proto.mesh_shape) != RANK:
        raise ValueError(
            f"'topology' 'mesh_shape' must be rank {RANK}, got rank {len(proto.mesh_shape)}"
        )
    for axis, size in enumerate(proto.mesh_shape):
        if size <= 0:
            raise ValueError(
                f"'topology' 'mesh_shape' dimension {axis} must be positive, got {size}"
            )
    return proto


def locate_cores(proto: TopologyProto) -> Topology:
    """Checks that every core has a place of its own inside the mesh."""
    hosts, per_host = proto.num_tasks, proto.num_tpu_devices_per_task
    if len(proto.device_coordinates) != hosts * per_host * RANK:
        raise ValueError(
            "length of 'device_coordinates' in 'topology' must be 'num_tasks' * "
            f"'num_tpus_per_task' * {RANK} ({hosts} * {per_host} * {RANK}), "
            f"got {len(proto.device_coordinates)}"
        )
    mesh_shape = tuple(proto.mesh_shape)
    cores: dict[Coordinate, tuple[int, int]] = {}
    for index, coordinate in enumerate(split_coordinates(proto.device_coordinates)):
        check_inside(mesh_shape, coordinate, "topology")
        if coordinate in cores:
            raise ValueError(f"'topology' has duplicate device coordinate {coordinate}")
        cores[coordinate] = divmod(index, per_host)
    return Topology(mesh_shape, cores)


def split_coordinates(flat: Sequence[int]) -> list[Coordinate]:
    return [tuple(flat[start : start + RANK]) for start in range(0, len(flat), RANK)]


def check_inside(mesh_shape: tuple[int, ...], coordinate: Coordinate, attribute: str) -> None:
    if not all(0 <= at < size for at, size in zip(coordinate, mesh_shape, strict=True)):
        raise ValueError(
            f"device coordinate {coordinate} in '{attribute}' is outside of mesh shape {mesh_shape}"
        )


def make_topology(mesh_shape: Sequence[int], num_hosts: int = 1) -> tuple[bytes, list[str]]:
    """Imagines a slice, for planning without one.

    Hosts take equal runs of cores in XLA's order (core, then x, y, z). A real slice reports its
    own layout when it is initialised, and that may differ.

    Args:
        mesh_shape: Chips along x, y and z, and cores on a chip. A v3-8 is (2, 2, 1, 2).
        num_hosts: The machines that the cores are attached to.

    Returns:
        A serialized `TopologyProto`, and the names of the slice's devices.
    """
    shape = tuple(mesh_shape)
    if len(shape) != RANK or min(shape) < 1:
        raise ValueError(
            f"A slice's shape is four positive numbers (x, y, z, cores on a chip), got {shape}."
        )
    num_cores = math.prod(shape)
    _check_size(num_cores)
    if num_hosts < 1 or num_cores % num_hosts:
        raise ValueError(
            f"The {num_cores} cores of slice {shape} cannot be shared evenly by {num_hosts} hosts."
        )
    x_size, y_size, z_size, chip_size = shape
    places = itertools.product(range(z_size), range(y_size), range(x_size), range(chip_size))
    topology = TopologyProto(
        mesh_shape=shape,
        num_tasks=num_hosts,
        num_tpu_devices_per_task=num_cores // num_hosts,
        device_coordinates=[at for z, y, x, core in places for at in (x, y, z, core)],
    ).SerializeToString()
    return topology, topology_devices(topology)


def topology_devices(topology: bytes) -> list[str]:
    """The device names that a slice with this topology shows, as the job `worker`."""
    proto = parse_topology(topology)
    hosts, per_host = proto.num_tasks, proto.num_tpu_devices_per_task
    if min(hosts, per_host) < 1:
        raise ValueError(f"The topology has {hosts} hosts with {per_host} cores each: no cores.")
    _check_size(hosts * per_host)
    on_a_host = ["CPU:0", "TPU_SYSTEM:0", *(f"TPU:{core}" for core in range(per_host))]
    return [
        f"/job:worker/replica:0/task:{host}/device:{device}"
        for host in range(hosts)
        for device in on_a_host
    ]


def _check_size(num_cores: int) -> None:
    if num_cores > MAX_CORES:
        raise ValueError(f"A slice may have at most {MAX_CORES:,} cores, got {num_cores:,}.")
