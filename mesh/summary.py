"""What a mesh would hold for a model, worked out with no hardware."""

import dataclasses
from collections.abc import Sequence

import tensorflow as tf

from .assignment import TPUDeviceAndHost
from .embedding_tables import Table
from .planner import plan_mesh
from .tables import RowSharding
from .topology import RANK, Coordinate, parse_topology, split_coordinates


@dataclasses.dataclass(frozen=True)
class TableShard:
    """The part of one table that one device holds."""

    table: str
    device: str
    rows: int
    num_bytes: int


@dataclasses.dataclass(frozen=True)
class MeshSummary:
    """A checked mesh in plain values.

    Attributes:
        num_hosts, num_cores: Those of the slice, whether replicas use them or not.
        replicas, coordinates: The device and the (x, y, z, core) of each `[replica][core]`.
        shards: By table, then by host.
        weight_bytes_per_core: One copy of the weights that are not in tables. A client in training
            adds its own copy, its tables' rows, gradients, optimizer slots and activations.
    """

    mesh_shape: tuple[int, ...]
    num_hosts: int
    num_cores: int
    compilation_device: str
    replicas: tuple[tuple[TPUDeviceAndHost, ...], ...]
    coordinates: tuple[tuple[Coordinate, ...], ...]
    shards: tuple[TableShard, ...]
    weight_bytes_per_core: int

    @property
    def num_replicas(self) -> int:
        return len(self.replicas)

    @property
    def num_cores_per_replica(self) -> int:
        return len(self.replicas[0])


def summarize_mesh(
    topology: bytes | Sequence[int],
    num_replicas: int | None = None,
    num_cores_per_replica: int = 1,
    *,
    num_hosts: int | None = None,
    device_assignment: Sequence[int] | None = None,
    tables: Sequence[Table] = (),
    dense_parameters: int = 0,
) -> MeshSummary:
    """Checks a mesh, given as to `plan_mesh`, and lays a model out on it.

    Tables are sharded over the hosts, as a run shards them. The other weights are whole on every
    replica: a run does not split a model over a replica's cores.

    Args:
        tables: From `find_tables`.
        dense_parameters: The number of float32 values in all other weights.

    Raises:
        ValueError: The compiler would refuse this mesh.
    """
    if dense_parameters < 0:
        raise ValueError(f"dense_parameters cannot be negative, got {dense_parameters}.")
    plan = plan_mesh(
        topology,
        num_replicas,
        num_cores_per_replica,
        num_hosts=num_hosts,
        device_assignment=device_assignment,
    )
    proto, hosts, flat = parse_topology(plan.topology), plan.devices.hosts, plan.device_assignment
    shards = []
    for table in tables:
        row_bytes = table.dimension * tf.as_dtype(table.dtype).size
        sizes = RowSharding(table.vocabulary_size, len(hosts)).shard_sizes
        for host, rows in zip(hosts, sizes, strict=True):
            shards.append(TableShard(table.name, host, rows, rows * row_bytes))
    step = num_cores_per_replica * RANK
    return MeshSummary(
        mesh_shape=tuple(proto.mesh_shape),
        num_hosts=proto.num_tasks,
        num_cores=proto.num_tasks * proto.num_tpu_devices_per_task,
        compilation_device=plan.devices.compilation_device,
        replicas=plan.devices.tpu_devices,
        coordinates=tuple(
            tuple(split_coordinates(flat[at : at + step])) for at in range(0, len(flat), step)
        ),
        shards=tuple(shards),
        weight_bytes_per_core=dense_parameters * tf.float32.size,
    )
