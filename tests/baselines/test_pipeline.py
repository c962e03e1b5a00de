import numpy as np
import pytest
import tensorflow as tf

from fedsuite.baselines import ClientSpec, Pipeline, densify
from fedsuite.datasets import with_client_id
from support.batches import indexed, record_dataset, slices, streamed


@pytest.fixture(params=[record_dataset, slices], ids=["arrays", "plain tf.data"])
def source(request):
    return request.param


def numbers(count, spec, source=record_dataset, **options):
    """The pipeline's dataset for the records 0, 1, ... unconverted."""
    pipeline = Pipeline(spec, 1, lambda records: records["i"], **options)
    return pipeline(source(i=np.arange(count)))


def repeated(count, spec, source=record_dataset):
    """Record i makes i % 3 rows, so some make none."""

    def rows_per_record(records):
        return records["i"] % 3

    def encode(records):
        return tf.repeat(records["i"], rows_per_record(records))

    pipeline = Pipeline(spec, 1, encode, rows_per_record=rows_per_record)
    return pipeline(source(i=np.arange(count)))


def as_lists(batches):
    return [batch.tolist() for batch in batches]


@pytest.mark.parametrize("read", [streamed, indexed])
def test_repeat_then_take_then_batch(read, source):
    assert as_lists(read(numbers(3, ClientSpec(3, 2, 7), source))) == [[0, 1], [2, 0], [1, 2], [0]]
    assert read(numbers(0, ClientSpec(3, 2, 7), source)) == []


@pytest.mark.parametrize("seed", range(8))
def test_both_readers_match_plain_python_when_records_make_several_rows(seed, source):
    count, epochs, size, limit = np.random.default_rng(seed).integers(1, [400, 4, 50, 700]).tolist()
    rows = [i for i in (list(range(count)) * epochs)[:limit] for _ in range(i % 3)]
    expected = [rows[start : start + size] for start in range(0, len(rows), size)]
    dataset = repeated(count, ClientSpec(epochs, size, limit), source)
    assert as_lists(streamed(dataset)) == expected
    assert as_lists(indexed(dataset)) == expected


@pytest.mark.parametrize("read", [streamed, indexed])
@pytest.mark.parametrize("buffer_size", [2, 7, 60, 1000])
def test_each_epoch_is_a_new_permutation_within_reach_of_the_buffer(read, buffer_size, source):
    [order] = read(numbers(60, ClientSpec(3, 180, shuffle_buffer_size=buffer_size), source))
    epochs = order.reshape(3, 60)
    np.testing.assert_array_equal(np.sort(epochs), [np.arange(60)] * 3)
    assert (epochs < np.arange(60) + buffer_size).all()
    assert len({tuple(epoch) for epoch in epochs}) == 3


def test_both_readers_shuffle_with_the_same_distribution():
    tf.random.set_seed(0)
    dataset = numbers(5, ClientSpec(4000, 20000, shuffle_buffer_size=3))
    ours, theirs = (
        np.eye(5)[read(dataset)[0].reshape(-1, 5)].mean(axis=0) for read in (indexed, streamed)
    )
    np.testing.assert_array_equal(ours == 0, theirs == 0)
    np.testing.assert_allclose(ours, theirs, atol=0.04)


def test_the_engines_order_depends_on_its_generator_alone(source):
    dataset = numbers(30, ClientSpec(2, 100, 25, 10), source)
    first, again, other = (as_lists(indexed(dataset, seed)) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("read", [streamed, indexed])
def test_debug_seed_gives_the_order_of_a_seeded_tf_data_shuffle(read, source):
    expected = tf.data.Dataset.range(20).shuffle(6, seed=5).repeat(2).take(33).batch(4)
    dataset = numbers(20, ClientSpec(2, 4, 33, 6), source, debug_seed=5)
    assert as_lists(read(dataset)) == as_lists(streamed(expected))


def test_the_dataset_keeps_its_clients_id_and_is_a_real_dataset():
    dataset = numbers(4, ClientSpec(1, 2))
    assert dataset.client_id == "client"
    assert as_lists(streamed(dataset.map(lambda x: x + 1))) == [[1, 2], [3, 4]]
    assert tf.function(lambda: dataset.reduce(np.int64(0), lambda a, x: a + x[0]))() == 2


def test_under_another_id_it_still_gives_the_engine_arrays(source):
    dataset = numbers(3, ClientSpec(1, 2), source)
    renamed = with_client_id("other", dataset)
    assert renamed.client_id == "other" != dataset.client_id
    assert as_lists(indexed(renamed)) == as_lists(streamed(renamed)) == [[0, 1], [2]]


def test_row_estimates():
    assert numbers(10, ClientSpec(3, 2, 25)).estimate_rows(may_read=False) == 25
    assert repeated(2, ClientSpec(4, 2)).estimate_rows(may_read=False) == 8
    assert repeated(2, ClientSpec(4, 2)).estimate_rows(may_read=True) == 4


def test_endless_records_need_a_limit():
    def endless(spec):
        return Pipeline(spec, 1, lambda i: i)(tf.data.Dataset.range(2).repeat())

    assert as_lists(indexed(endless(ClientSpec(1, 2, 3)))) == [[0, 1], [0]]
    with pytest.raises(ValueError, match="never ends"):
        indexed(endless(ClientSpec(1, 2)))


def test_plain_records_are_read_again_for_each_epoch():
    noise = tf.data.Dataset.random(0, rerandomize_each_iteration=True).take(3)
    [drawn] = indexed(Pipeline(ClientSpec(2, 6), 1, lambda i: i)(noise))
    assert len(set(drawn)) == 6


def test_records_may_be_tuples():
    pipeline = Pipeline(ClientSpec(1, 2), 1, lambda pair: pair[0] + pair[1])
    records = tf.data.Dataset.from_tensor_slices(([1, 2, 3], [10, 20, 30]))
    assert as_lists(streamed(pipeline(records))) == [[11, 22], [33]]


def test_densify_adds_repeated_indices():
    sparse = tf.SparseTensor([[1, 2], [0, 0], [1, 2]], [1.0, 2.0, 4.0], [2, 3])
    dense, untouched = densify((sparse, "label"))
    assert (dense.numpy().tolist(), untouched) == ([[2, 0, 0], [0, 0, 5]], "label")
