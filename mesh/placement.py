"""Where a run's clients train: one description for CPU cores, GPUs, TPUs and clusters."""

import dataclasses
import os
from collections.abc import Callable

import tensorflow as tf

from . import cluster
from .assignment import host_of
from .collectives import set_logical_devices_to_at_least
from .planner import plan_mesh

MAX_LANES = 1024
_CHOICES = "auto, cpu, cpu:N, gpu, gpu:N, xla:N or tpu:ADDRESS"


@dataclasses.dataclass(frozen=True)
class Placement:
    """The devices of a run, as this process sees them. `place` makes one.

    Attributes:
        strategy: None for plain CPU lanes. In a cluster it carries the traffic between hosts,
            and has one replica for all of a host's CPU lanes.
        lanes: The device of each lane on this host; repeated for threads that share a CPU. When
            compiled, the lanes are the strategy's replicas on this host (or one, without any).
        table_devices: The distinct devices over which this process shards tables.
        compiled: Whether clients run in one XLA program of fixed shape.
        num_hosts: The processes that each run the round. A TPU slice is driven by one.
        host_index: This process's place among them.
        clients_per_core: Clients vectorized on a lane when compiled; None lets the engine choose.
    """

    strategy: tf.distribute.Strategy | None
    lanes: tuple[str, ...]
    table_devices: tuple[str, ...]
    compiled: bool = False
    num_hosts: int = 1
    host_index: int = 0
    clients_per_core: int | None = None

    def __post_init__(self) -> None:
        if not self.lanes or not self.table_devices:
            raise ValueError("A placement needs at least one lane and one table device.")
        if not 0 <= self.host_index < self.num_hosts:
            raise ValueError(f"There is no host {self.host_index} among {self.num_hosts}.")
        if self.clients_per_core is not None and self.clients_per_core < 1:
            raise ValueError(f"clients_per_core must be positive, got {self.clients_per_core}.")

    @property
    def is_chief(self) -> bool:
        """Whether this is the one process that writes the run's files."""
        return self.host_index == 0

    @property
    def device_type(self) -> str:
        """The kind of the lanes: CPU, GPU or TPU."""
        return _type_of(self.lanes[0])

    def describe(self) -> str:
        """One line, such as `4 GPU lanes, compiled with XLA, on host 1 of 2`."""
        parts = [f"{len(self.lanes)} {self.device_type} lane{'s' * (len(self.lanes) > 1)}"]
        if self.compiled:
            parts.append("compiled with XLA")
        if self.compiled and self.clients_per_core:
            parts.append(f"clients in groups of {self.clients_per_core}")
        if len(self.table_devices) > 1:
            parts.append(f"tables in {len(self.table_devices)} shards")
        if self.num_hosts > 1:
            parts.append(f"on host {self.host_index + 1} of {self.num_hosts}")
        return ", ".join(parts)


Devices = Placement | tf.distribute.Strategy | str


def place(
    devices: Devices = "auto", *, compiled: bool | None = None, clients_per_core: int | None = None
) -> Placement:
    """Chooses the devices of a run.

    When `TF_CONFIG` names several hosts, a string describes this host's devices and the call
    waits for the other hosts. It must then come before any TensorFlow operation.

    Args:
        devices: A `Placement`, a `tf.distribute` strategy, or one of
            `auto`: every GPU, or else a lane for each usable core. It never looks for TPUs;
            `cpu`, `cpu:N`: a lane for each usable core, or N lanes;
            `gpu`, `gpu:N`: every GPU, or the first N;
            `xla:N`: the accelerator program on N logical CPUs, to try it without hardware (in a
            cluster a host has one CPU replica, and only its tables use all N);
            `tpu:local`, `tpu:HOST:PORT[,HOST:PORT...]`: every core of that slice.
        compiled: Whether to run one XLA program of fixed shape. By default GPUs, TPUs and `xla` do.
        clients_per_core: Clients that the compiled program trains at once on each lane.
    """
    if isinstance(devices, Placement):
        placement = devices
    elif isinstance(devices, str):
        placement = _from_text(devices)
    else:
        placement = _from_strategy(devices)
    if compiled is False and placement.device_type == "TPU":
        raise ValueError("A TPU runs only compiled programs: leave `compiled` unset.")
    chosen = {"compiled": compiled, "clients_per_core": clients_per_core}
    placement = dataclasses.replace(placement, **{k: v for k, v in chosen.items() if v is not None})
    if not placement.compiled:
        return placement
    strategy = placement.strategy
    replicas = tuple(strategy.extended.worker_devices) if strategy else placement.lanes[:1]
    return dataclasses.replace(placement, lanes=replicas)


def _from_strategy(strategy: tf.distribute.Strategy) -> Placement:
    if not tf.distribute.has_strategy() and strategy is tf.distribute.get_strategy():
        return _from_text("auto")  # the default strategy stands for no choice
    if not isinstance(
        strategy,
        tf.distribute.OneDeviceStrategy
        | tf.distribute.MirroredStrategy
        | tf.distribute.MultiWorkerMirroredStrategy
        | tf.distribute.TPUStrategy,
    ):
        raise ValueError(
            "Devices must be a Placement; a OneDevice, Mirrored, MultiWorkerMirrored or TPU "
            f"strategy; or {_CHOICES}. Got {strategy!r}."
        )
    lanes = table_devices = tuple(strategy.extended.worker_devices)
    if isinstance(strategy, tf.distribute.TPUStrategy):
        table_devices = map(host_of, lanes)
    num_hosts = strategy.num_replicas_in_sync // len(lanes)
    return Placement(
        strategy,
        lanes,
        tuple(dict.fromkeys(table_devices)),
        compiled=_type_of(lanes[0]) != "CPU",
        num_hosts=num_hosts,
        host_index=cluster.host_index(strategy) if num_hosts > 1 else 0,
    )


def _from_text(text: str) -> Placement:
    kind, colon, argument = (part.strip() for part in text.partition(":"))
    kind = kind.lower()
    if kind == "tpu":
        return _on_tpu(argument)
    if kind == "auto" and not colon:
        kind = "gpu" if tf.config.list_physical_devices("GPU") else "cpu"
    if kind not in _KINDS:
        raise ValueError(f"Unknown devices {text!r}: use {_CHOICES}.")
    if colon and not (argument.isdecimal() and 1 <= int(argument) <= MAX_LANES):
        raise ValueError(f"In devices {text!r}, N is a number of lanes, from 1 to {MAX_LANES}.")
    return _KINDS[kind](int(argument) if colon else None)


def _on_cpu(count: int | None) -> Placement:
    cpu = "/device:CPU:0"
    return _with_cluster(Placement(None, (cpu,) * (count or usable_cores()), (cpu,)))


def _on_logical_cpus(count: int | None) -> Placement:
    count = count or 1
    try:
        set_logical_devices_to_at_least("CPU", count)
    except RuntimeError:
        raise ValueError(
            f"xla:{count} needs {count} logical CPUs, and TensorFlow has started with fewer. "
            f"Call fedsuite.configure(logical_cpus={count}) first."
        ) from None
    cpus = tuple(f"/device:CPU:{index}" for index in range(count))
    if cluster.count_hosts() > 1:
        return _with_cluster(Placement(None, cpus, cpus, compiled=True))
    return place(tf.distribute.MirroredStrategy(cpus), compiled=True)


def _on_gpu(count: int | None) -> Placement:
    if not tf.config.list_physical_devices("GPU"):
        raise ValueError(
            "TensorFlow sees no GPU. Install tensorflow[and-cuda] and check CUDA_VISIBLE_DEVICES, "
            "or use the devices `cpu`."
        )
    joined = cluster.join_cluster() if cluster.count_hosts() > 1 else None
    gpus = [gpu.name for gpu in tf.config.list_logical_devices("GPU")]
    if not gpus or (count or 0) > len(gpus):
        raise ValueError(f"Asked for {count or 'all'} GPUs, and TensorFlow can use {len(gpus)}.")
    if joined and count not in (None, len(gpus)):
        raise ValueError("A cluster uses all of a host's GPUs: limit them by CUDA_VISIBLE_DEVICES.")
    return _from_strategy(joined or tf.distribute.MirroredStrategy(gpus[:count]))


def _on_tpu(address: str) -> Placement:
    # Given a name, or nothing, TensorFlow's resolver would ask the cloud's metadata service.
    hosts = [host.strip().removeprefix("grpc://") for host in address.split(",")]
    if address != "local" and not all(map(cluster.HOST_AND_PORT.fullmatch, hosts)):
        raise ValueError(
            f"A TPU needs an address, got {address!r}: use tpu:local on a TPU VM, or "
            "tpu:HOST:PORT with a comma between the hosts of a slice."
        )
    if cluster.count_hosts() > 1:
        raise ValueError("One process drives a whole TPU slice: unset TF_CONFIG.")
    target = address if address == "local" else ",".join(f"grpc://{host}" for host in hosts)
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(tpu=target)
        tf.config.experimental_connect_to_cluster(resolver)
        topology = tf.tpu.experimental.initialize_tpu_system(resolver)
        names = [device.name for device in resolver.get_tpu_system_metadata().devices]
    except tf.errors.OpError as error:
        cause = error.message.strip().partition("\n")[0]
        raise ConnectionError(f"Could not start the TPU at {address}: {cause}") from None
    return _from_strategy(plan_mesh(topology.serialized(), devices=names).to_strategy(resolver))


_KINDS: dict[str, Callable[[int | None], Placement]] = {
    "cpu": _on_cpu,
    "gpu": _on_gpu,
    "xla": _on_logical_cpus,
}


def _with_cluster(local: Placement) -> Placement:
    if cluster.count_hosts() == 1:
        return local
    joined = _from_strategy(cluster.join_cluster())
    return dataclasses.replace(
        joined, lanes=local.lanes, table_devices=local.table_devices, compiled=local.compiled
    )


def usable_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _type_of(device: str) -> str:
    return tf.DeviceSpec.from_string(device).device_type
