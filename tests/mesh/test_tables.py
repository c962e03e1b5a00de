from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

from fedsuite import mesh

CPUS = [f"/job:localhost/replica:0/task:0/device:CPU:{index}" for index in range(4)]
layouts = pytest.mark.parametrize(
    ("num_rows", "count", "kind"),
    [
        (n, count, kind)
        for n, count in [(13, 1), (13, 4), (12, 3), (2, 4)]
        for kind in ("div", "mod")
    ],
)


def address(tensor):
    return np.asarray(memoryview(tensor)).ctypes.data


@layouts
def test_rows_lie_where_tensorflow_looks_for_them(num_rows, count, kind):
    sharding, ids = mesh.RowSharding(num_rows, count, kind), np.arange(num_rows)
    labels = [
        tf.reshape(tf.constant([(shard, row) for row in range(size)], tf.int32), [size, 2])
        for shard, size in enumerate(sharding.shard_sizes)
    ]
    # With a row to a shard the two kinds agree, and TensorFlow's "div" divides by zero.
    kind = kind if num_rows >= count else "mod"
    found = tf.compat.v1.nn.embedding_lookup(labels, ids, partition_strategy=kind)
    np.testing.assert_array_equal(np.stack(sharding.locate(ids), axis=1), found)
    assert sum(sharding.shard_sizes) == num_rows


@layouts
def test_fetch(num_rows, count, kind):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(num_rows, 3)).astype(np.float32)
    table = mesh.ShardedTable(tf.constant(values), CPUS[:count], kind)
    assert [shard.device for shard in table.shards] == CPUS[:count]
    requests = [rng.integers(num_rows, size=size) for size in range(20)]
    with ThreadPoolExecutor(4) as pool:
        for ids, rows in zip(requests, pool.map(table.fetch, requests), strict=True):
            np.testing.assert_array_equal(rows, values[ids], strict=True)


@layouts
def test_sum(num_rows, count, kind):
    rng = np.random.default_rng(0)
    total = mesh.ShardedSum((num_rows, 3), tf.float32, CPUS[:count], kind)
    expected, snapshots = np.zeros((num_rows, 3), np.float32), []
    for share in np.linspace(0, 1, 6):
        ids = np.flatnonzero(rng.random(num_rows) < share)
        rows = rng.normal(size=(len(ids), 3)).astype(np.float32)
        total.add(ids, tf.constant(rows))
        expected[ids] += rows
        snapshots.append((total.total(), expected.copy()))
    for got, wanted in snapshots:  # later additions have left earlier totals alone
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_one_device_copies_no_table():
    values = tf.ones([1000, 50])
    assert address(mesh.ShardedTable(values, CPUS[:1]).shards[0]) == address(values)
    total = mesh.ShardedSum(values.shape, values.dtype, CPUS[:1])
    start = address(total.total())
    for _ in range(2):
        total.add(np.array([3]), tf.ones([1, 50]))
        assert address(total.total()) == start


@pytest.mark.parametrize("count", [1, 2])
def test_bad_rows(count):
    table = mesh.ShardedTable(tf.ones([5, 2]), CPUS[:count])
    total = mesh.ShardedSum([5, 2], "float32", CPUS[:count])
    for ids, cause in [([5], "Row 5 is outside"), ([-1], "Row -1"), ([0.5], "integers")]:
        with pytest.raises(ValueError, match=cause):
            table.fetch(np.array(ids))
        with pytest.raises(ValueError, match=cause):
            total.add(np.array(ids), tf.ones([1, 2]))
    with pytest.raises(ValueError, match="need rows of shape"):
        total.add(np.array([0, 1]), tf.ones([]))
    assert not total.total().numpy().any()


def test_bad_sharding():
    with pytest.raises(ValueError, match="'div' or 'mod'"):
        mesh.RowSharding(5, 2, "hash")
    with pytest.raises(ValueError, match="into 0 shards"):
        mesh.ShardedTable(tf.ones([5, 2]), [])
