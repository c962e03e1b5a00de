"""Joins the processes that `TF_CONFIG` names into one `MultiWorkerMirroredStrategy`."""

import functools
import json
import os
import re
from typing import Any

import tensorflow as tf
from absl import logging

HOST_AND_PORT = re.compile(r"[^\s/,]+:\d{1,5}")
_JOBS = ("chief", "worker")  # in the order of their hosts
_EXAMPLE = (
    '{"cluster": {"worker": ["host-a:2222", "host-b:2222"]}, '
    '"task": {"type": "worker", "index": 0}}'
)


def count_hosts() -> int:
    """The number of processes in `TF_CONFIG`, or 1 without it. Connects to nothing."""
    text = os.environ.get("TF_CONFIG", "").strip() or "{}"
    try:
        return _count_hosts(json.loads(text))
    except (ValueError, RecursionError) as error:
        cause = error if type(error) is ValueError else f"it is not JSON ({error})"
        raise ValueError(f"Cannot use TF_CONFIG: {cause}. It should look like {_EXAMPLE}") from None


@functools.cache
def join_cluster() -> tf.distribute.MultiWorkerMirroredStrategy:
    """Waits for every host in `TF_CONFIG` to start. TensorFlow allows this once in a process."""
    logging.info("Waiting for the %d hosts in TF_CONFIG.", count_hosts())
    try:
        return tf.distribute.MultiWorkerMirroredStrategy()
    except RuntimeError as error:
        raise ValueError(
            "TF_CONFIG names several hosts, and TensorFlow can join them only before its first "
            f"operation. Call fedsuite.mesh.place() before making a task or model. ({error})"
        ) from None
    except tf.errors.OpError as error:
        raise ConnectionError(
            "Could not join the hosts in TF_CONFIG. Check that this host's port is free and that "
            f"all hosts were started together. ({error.message.splitlines()[0]})"
        ) from None


def host_index(strategy: tf.distribute.MultiWorkerMirroredStrategy) -> int:
    """This process's place among the hosts; the chief's is 0."""
    resolver = strategy.cluster_resolver
    after_chief = resolver.task_type == "worker" and "chief" in resolver.cluster_spec().jobs
    return int(resolver.task_id or 0) + after_chief


def _count_hosts(config: Any) -> int:
    if not isinstance(config, dict) or not isinstance(config.get("cluster", {}), dict):
        raise ValueError('it must be an object whose "cluster" is an object')
    cluster, task = config.get("cluster"), config.get("task")
    if not cluster:
        if config:
            raise ValueError('it has no "cluster"')
        return 1
    addresses = []
    for job, members in cluster.items():
        if job not in _JOBS:
            raise ValueError(f'the jobs must be "worker" and perhaps "chief", got "{job}"')
        if not isinstance(members, list) or not members or (job == "chief" and len(members) > 1):
            raise ValueError(f'"{job}" must list {"one host" if job == "chief" else "its hosts"}')
        addresses += members
    for address in addresses:
        if not isinstance(address, str) or not HOST_AND_PORT.fullmatch(address):
            raise ValueError(f"{address!r} is not of the form host:port")
    if len(set(addresses)) < len(addresses):
        raise ValueError("two hosts have the same address")
    if not isinstance(task, dict) or task.get("type") not in list(cluster):
        raise ValueError(f'"task" must have a "type" among {list(cluster)}')
    index, count = task.get("index"), len(cluster[task["type"]])
    if str(index) not in map(str, range(count)):
        raise ValueError(f'the task\'s "index" must be from 0 to {count - 1}, got {index!r}')
    return len(addresses)
