"""One host of a test cluster. Prints what it found as JSON, or why it stopped."""

import json
import sys
import time

import fedsuite

fedsuite.configure()

import numpy as np  # noqa: E402
import tensorflow as tf  # noqa: E402

from fedsuite import mesh  # noqa: E402

SPECS = {
    "id": tf.TensorSpec([], tf.string),
    "kept": tf.TensorSpec([], tf.bool),
    "rows": (tf.TensorSpec([None, 2], tf.float32), tf.TensorSpec([], tf.int32)),
}


def item(host, index):
    rows = np.full((index, 2), host + 0.5, np.float32)
    return {"id": f"{host}-{index}", "kept": index == 1, "rows": (rows, index)}


def plain(nest):
    def convert(leaf):
        value = leaf.numpy()
        return value.decode() if isinstance(value, bytes) else value.tolist()

    return tf.nest.map_structure(convert, nest)


def exchange(placement):
    host, strategy = placement.host_index, placement.strategy
    step = tf.function(lambda: {"foo": tf.ones(()), "bar": [tf.zeros(()), tf.ones(()) + host]})
    noise = np.random.default_rng(host).normal(size=1001).astype(np.float32)
    message = {"noise": noise, "count": tf.constant(host + 1), "big": np.int64(2**40 + host)}
    message["empty"] = tf.zeros([0, 3])
    time.sleep(12 * host)  # longer than TensorFlow waits for a heartbeat
    gathered = [
        mesh.gather_across_hosts(placement, [item(host, i) for i in range(counts[host])], SPECS)
        for counts in ((3, 1), (0, 2), (0, 0))
    ]
    table = mesh.ShardedTable(tf.range(5.0), mesh.place("xla:2").table_devices)
    cpu = tf.config.list_physical_devices("CPU")[0]
    return {
        "logical_cpus": len(tf.config.get_logical_device_configuration(cpu)),
        "placement": [placement.describe(), placement.is_chief, mesh.place().strategy is strategy],
        "one": plain(mesh.gather(strategy, strategy.run(tf.function(lambda: tf.ones(()))))),
        "eager": plain(mesh.gather(strategy, strategy.run(step))),
        "graph": plain(tf.function(lambda: mesh.gather(strategy, strategy.run(step)))()),
        "sums": [plain(mesh.sum_across_hosts(placement, message)) for _ in range(2)],
        "items": plain(gathered),
        "rows": plain(table.fetch(np.array([4, 0]))),
    }


def rounds(placement):
    for number in range(1, 10_000):
        time.sleep(0.02)
        mesh.sum_across_hosts(placement, [tf.ones(1000), tf.ones(3)])
        mesh.gather_across_hosts(placement, [item(0, 2)], SPECS)
        print(f"round {number} done")


if __name__ == "__main__":
    try:
        if sys.argv[1] == "exchange":
            mesh.set_logical_devices_to_at_least("CPU", 3)
            print(json.dumps(exchange(mesh.place("cpu:3"))))
        else:
            rounds(mesh.place("cpu"))
    except mesh.HostLostError as error:
        print(error, file=sys.stderr)
        sys.exit(3)
