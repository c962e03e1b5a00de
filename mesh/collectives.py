"""Brings values home from replicas and from other hosts."""

import functools
import itertools
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

from .assignment import host_of

if TYPE_CHECKING:
    from .placement import Placement

_LOGICAL_GPU_MEGABYTES = 2048
_SECONDS_BETWEEN_CHECKS, _CHECK_TIMEOUT_MS = 10, 2000
_WORD = np.dtype("<i8")
# How a collective ends when a peer is gone, has restarted, or has stopped sending heartbeats.
_PEER_ERRORS = (
    tf.errors.UnavailableError,
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.FailedPreconditionError,
    tf.errors.UnknownError,
)


class HostLostError(ConnectionError):
    """Another process of the cluster has ended or cannot be reached."""


def set_logical_devices_to_at_least(device: str, num: int) -> None:
    """Splits the last physical "CPU" or "GPU" so that there are `num` logical ones, or more.

    Raises:
        RuntimeError: There are fewer, and TensorFlow has already run an operation.
    """
    if num < 1:
        raise ValueError(f"`num` must be at least 1, got {num}.")
    device = device.upper()
    physical = tf.config.list_physical_devices(device)
    if not physical:
        raise ValueError(f"TensorFlow sees no {device} to split.")
    counts = [len(tf.config.get_logical_device_configuration(one) or [one]) for one in physical]
    if sum(counts) < num:
        part = tf.config.LogicalDeviceConfiguration(
            memory_limit=_LOGICAL_GPU_MEGABYTES if device == "GPU" else None
        )
        tf.config.set_logical_device_configuration(physical[-1], [part] * (num - sum(counts[:-1])))


def gather(strategy: tf.distribute.Strategy, value: Any) -> Any:
    """Stacks each leaf of `value` over all replicas, those of other workers included.

    Call it outside `strategy.run`, eagerly or in a graph, and on every worker. A plain tensor
    stands for the same value on each of this worker's replicas.

    Returns:
        The same nest, each leaf with a new first axis of `strategy.num_replicas_in_sync`.
    """
    spans_workers = isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy)
    count = (
        len(strategy.extended.worker_devices) if spans_workers else strategy.num_replicas_in_sync
    )

    def gather_leaf(leaf: Any) -> tf.Tensor:
        local = strategy.experimental_local_results(leaf)
        local = local * (count // len(local))
        if not spans_workers:
            return tf.stack(local)

        def row(replica: Any) -> tf.Tensor:
            index = replica.replica_id_in_sync_group % count
            with tf.device(strategy.extended.worker_devices[index]):
                return tf.expand_dims(local[index], 0)

        return strategy.gather(strategy.experimental_distribute_values_from_function(row), axis=0)

    return tf.nest.map_structure(gather_leaf, value)


def sum_across_hosts(placement: "Placement", nest: Any) -> Any:
    """Adds each tensor of `nest` over all hosts. Each gets the same bits, on every run.

    Every host must call it, with the same shapes. It waits for a slow host however long it takes.

    Raises:
        HostLostError: Another host has ended or cannot be reached.
    """
    if placement.num_hosts == 1:
        return nest
    leaves = [tf.convert_to_tensor(leaf) for leaf in tf.nest.flatten(nest)]
    return tf.nest.pack_sequence_as(nest, _run(placement, _all_reduce, leaves))


def gather_across_hosts(
    placement: "Placement", items: Sequence[Any], specs: Any
) -> list[list[Any]]:
    """Gives every host the items of all hosts, as `result[host][item]`.

    Args:
        placement: The hosts, each of which must make this call.
        items: This host's nests of tensors; any number of them, or none.
        specs: The `tf.TensorSpec`s of one item. A dimension of None may differ among items.

    Raises:
        HostLostError: Another host has ended or cannot be reached.
    """
    if placement.num_hosts == 1:
        return [list(items)]
    flat_specs = tf.nest.flatten(specs)
    blobs = []
    for item in items:
        tf.nest.assert_same_structure(specs, item, check_types=False)
        for spec, leaf in zip(flat_specs, tf.nest.flatten(item), strict=True):
            blobs.append(tf.io.serialize_tensor(tf.convert_to_tensor(leaf, spec.dtype)).numpy())
    # As bytes, tensors of any type and shape cross in one exchange.
    header = np.array([len(items), *map(len, blobs)], _WORD).tobytes()
    return [_unpack(message, specs) for message in _exchange(placement, b"".join([header, *blobs]))]


def host_watch(placement: "Placement") -> Callable[[], None]:
    """A function to call during long work. Every few seconds it asks whether the hosts are there.

    It raises `HostLostError` if one is gone, which a collective would tell only after the work.
    """
    due = time.monotonic() + _SECONDS_BETWEEN_CHECKS

    def check() -> None:
        nonlocal due
        if placement.num_hosts == 1 or time.monotonic() < due:
            return
        due = time.monotonic() + _SECONDS_BETWEEN_CHECKS
        jobs = _strategy(placement).cluster_resolver.cluster_spec().as_dict()
        for job, addresses in jobs.items():
            for index in range(len(addresses)):
                task = f"/job:{job}/replica:0/task:{index}"
                try:
                    context.context().check_collective_ops_peer_health(task, _CHECK_TIMEOUT_MS)
                except tf.errors.DeadlineExceededError:
                    continue  # Perhaps only busy.
                except _PEER_ERRORS as error:
                    raise _lost(placement) from error

    return check


def _unpack(message: np.ndarray, specs: Any) -> list[Any]:
    flat_specs = tf.nest.flatten(specs)
    num_items = int(message[0])
    header_words = 1 + num_items * len(flat_specs)
    body = message[header_words:].view(np.uint8)
    bounds = itertools.pairwise([0, *np.cumsum(message[1:header_words])])
    blobs = (body[start:end].tobytes() for start, end in bounds)
    return [
        tf.nest.pack_sequence_as(
            specs, [tf.io.parse_tensor(next(blobs), spec.dtype) for spec in flat_specs]
        )
        for _ in range(num_items)
    ]


def _exchange(placement: "Placement", message: bytes) -> np.ndarray:
    """Every host's message as a row of words, padded to the longest."""
    replicas = len(_strategy(placement).extended.worker_devices)
    longest = int(
        _run(placement, _all_gather, tf.fill([replicas, 1], np.int64(len(message)))).max()
    )
    words = -(-longest // (_WORD.itemsize * replicas))
    padded = np.frombuffer(message.ljust(replicas * words * _WORD.itemsize, b"\0"), _WORD)
    rows = _run(placement, _all_gather, tf.constant(padded.reshape(replicas, words)))
    return rows.reshape(placement.num_hosts, -1)


@functools.cache
def _all_gather(strategy: tf.distribute.Strategy) -> Callable[[tf.Tensor], np.ndarray]:
    """Gathers a matrix that has a row for each local replica. Eagerly, each call would trace."""

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int64)], autograph=False)
    def all_gather(rows: tf.Tensor) -> tf.Tensor:
        count = len(strategy.extended.worker_devices)
        dealt = strategy.experimental_distribute_values_from_function(
            lambda replica: rows[replica.replica_id_in_sync_group % count]
        )
        return gather(strategy, dealt)

    return lambda rows: all_gather(rows).numpy()


@functools.cache
def _all_reduce(strategy: tf.distribute.Strategy) -> Callable[[list[tf.Tensor]], list[tf.Tensor]]:
    """A ring all-reduce: each element is added up once, in the ring's fixed order, then shared."""
    host = host_of(strategy.extended.worker_devices[0])

    @tf.function(autograph=False)
    def all_reduce(leaves: list[tf.Tensor]) -> list[tf.Tensor]:
        with tf.device(host):
            return [strategy.reduce("SUM", tf.identity(leaf), axis=None) for leaf in leaves]

    return all_reduce


def _strategy(placement: "Placement") -> tf.distribute.Strategy:
    if placement.strategy is None:
        raise ValueError("A placement on several hosts needs a strategy: make it with `place`.")
    return placement.strategy


def _run(placement: "Placement", collective: Callable[[Any], Any], argument: Any) -> Any:
    try:
        return collective(_strategy(placement))(argument)
    except _PEER_ERRORS as error:
        raise _lost(placement) from error


def _lost(placement: "Placement") -> HostLostError:
    return HostLostError(
        f"Host {placement.host_index + 1} of {placement.num_hosts} lost contact with another "
        "host, which has ended or cannot be reached. Start all hosts again; a run with an "
        "output folder goes on from its last checkpoint."
    )
