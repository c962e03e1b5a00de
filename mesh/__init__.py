"""Device meshes: where a run is placed, and how its tables and results cross devices.

- `placement`, `cluster`: from `--devices`, a strategy or `TF_CONFIG` to lanes and hosts.
- `collectives`: gathering and summing over replicas and hosts.
- `topology`, `assignment`, `planner`: TPU slices, checked as the compiler checks them.
- `tables`: tables sharded by rows. `embedding_tables` finds them in a Keras model.
"""

from .assignment import (
    TPU_REPLICATED_HOST,
    TPUCluster,
    TPUDeviceAndHost,
    TPUDeviceAssignment,
    get_device_coordinates,
    get_host_device_outside_computation,
    get_tpu_compilation_and_execution_devices,
    is_tpu_device,
)
from .collectives import (
    HostLostError,
    gather,
    gather_across_hosts,
    set_logical_devices_to_at_least,
    sum_across_hosts,
)
from .embedding_tables import Table, find_tables
from .placement import Devices, Placement, place
from .planner import MeshPlan, plan_mesh
from .tables import RowSharding, ShardedSum, ShardedTable
from .topology import make_topology

__all__ = [
    "TPU_REPLICATED_HOST",
    "Devices",
    "HostLostError",
    "MeshPlan",
    "Placement",
    "RowSharding",
    "ShardedSum",
    "ShardedTable",
    "TPUCluster",
    "TPUDeviceAndHost",
    "TPUDeviceAssignment",
    "Table",
    "find_tables",
    "gather",
    "gather_across_hosts",
    "get_device_coordinates",
    "get_host_device_outside_computation",
    "get_tpu_compilation_and_execution_devices",
    "is_tpu_device",
    "make_topology",
    "place",
    "plan_mesh",
    "set_logical_devices_to_at_least",
    "sum_across_hosts",
]
