"""Device meshes: where a run is placed, and how its tables and results cross devices.

- `placement`, `cluster`: from `--devices`, a strategy or `TF_CONFIG` to lanes and hosts.
- `collectives`: gathering and summing over replicas and hosts.
- `topology`, `assignment`, `planner`: TPU slices, checked as the compiler checks them.
- `tables`: tables sharded by rows. `embedding_tables` finds them in a Keras model.
- `embedding_config`: those tables, as the TPU's embedding engine is told of them.
- `summary`: what a mesh would hold, worked out with no hardware.
- `reprs`: readable, nested descriptions of layers, dicts and lists.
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
    host_watch,
    set_logical_devices_to_at_least,
    sum_across_hosts,
)
from .embedding_config import (
    EmbeddingOptimizer,
    FeatureConfig,
    TableConfig,
    create_tpu_embedding_configuration,
    find_features,
    log_tpu_embedding_configuration,
)
from .embedding_tables import Table, find_tables
from .placement import Devices, Placement, place, usable_cores
from .planner import MeshPlan, plan_mesh
from .reprs import dict_wrapper_repr, layer_repr, layer_repr_no_children, list_wrapper_repr
from .summary import MeshSummary, TableShard, summarize_mesh
from .tables import RowSharding, ShardedSum, ShardedTable
from .topology import make_topology

__all__ = [
    "TPU_REPLICATED_HOST",
    "Devices",
    "EmbeddingOptimizer",
    "FeatureConfig",
    "HostLostError",
    "MeshPlan",
    "MeshSummary",
    "Placement",
    "RowSharding",
    "ShardedSum",
    "ShardedTable",
    "TPUCluster",
    "TPUDeviceAndHost",
    "TPUDeviceAssignment",
    "Table",
    "TableConfig",
    "TableShard",
    "create_tpu_embedding_configuration",
    "dict_wrapper_repr",
    "find_features",
    "find_tables",
    "gather",
    "gather_across_hosts",
    "get_device_coordinates",
    "get_host_device_outside_computation",
    "get_tpu_compilation_and_execution_devices",
    "host_watch",
    "is_tpu_device",
    "layer_repr",
    "layer_repr_no_children",
    "list_wrapper_repr",
    "log_tpu_embedding_configuration",
    "make_topology",
    "place",
    "plan_mesh",
    "set_logical_devices_to_at_least",
    "sum_across_hosts",
    "summarize_mesh",
    "usable_cores",
]
