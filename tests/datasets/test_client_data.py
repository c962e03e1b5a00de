import collections
import concurrent.futures

import keras
import numpy as np
import pytest
import tensorflow as tf

from fedsuite.baselines import ClientSpec, Pipeline
from fedsuite.baselines.pipeline import BatchDataset
from fedsuite.datasets import (
    ClientData,
    RecordClientData,
    RecordDataset,
    Records,
    TestClientData,
    on_demand,
    seed_or_drawn,
)

VALUES = {"b": [1, 2, 3], "a": [4], "é": [5, 6], "10": [7]}
SPEC = tf.TensorSpec([], tf.int32)


def values(dataset):
    return [value.tolist() for value in dataset.as_numpy_iterator()]


def shuffled(items, seed):
    items = list(items)
    np.random.RandomState(seed).shuffle(items)
    return items


def look_up(client_id):
    row = tf.argmax(tf.constant(list(VALUES)) == client_id)
    return tf.data.Dataset.from_tensor_slices(tf.ragged.constant(list(VALUES.values()))[row])


class Subclass(ClientData):
    client_ids = property(lambda self: list(VALUES))
    element_type_structure = SPEC
    serializable_dataset_fn = staticmethod(look_up)


KINDS = {
    "arrays": lambda: TestClientData(VALUES),
    "function": lambda: ClientData.from_clients_and_tf_fn(VALUES, look_up),
    "subclass": Subclass,
    "preprocessed": lambda: TestClientData(
        {client: [-value for value in row] for client, row in VALUES.items()}
    ).preprocess(lambda dataset: dataset.map(tf.negative)),
}


@pytest.fixture(params=KINDS)
def data(request):
    return KINDS[request.param]()


def test_a_dataset_carries_its_id_however_that_is_given(data):
    assert data.client_ids == list(VALUES)
    assert data.element_type_structure == data.dataset_computation.element_type_structure == SPEC
    for given in ["é", "é".encode(), tf.constant("é"), np.str_("é")]:
        for make in [data.create_tf_dataset_for_client, data.dataset_computation]:
            dataset = make(given)
            assert (dataset.client_id, values(dataset)) == ("é", [5, 6])


def test_ids_may_be_traced(data):
    for make in [data.serializable_dataset_fn, data.dataset_computation]:
        total = tf.function(lambda client, make=make: make(client).reduce(0, tf.add))
        assert [int(total(tf.constant(client))) for client in "bé"] == [6, 11]
        assert values(tf.data.Dataset.from_tensor_slices(["a", "b"]).flat_map(make)) == [4, 1, 2, 3]


def test_an_unknown_id_is_refused(data):
    for kind in [ValueError, KeyError]:
        with pytest.raises(kind, match=r"^ID \[c\] is not a client"):
            data.create_tf_dataset_for_client("c")


@pytest.mark.parametrize("seed", [0, [5, 6]])
def test_clients_are_shuffled_as_numpy_shuffles_them(data, seed):
    order = shuffled(VALUES, seed)
    assert [dataset.client_id for dataset in data.datasets(3, seed)] == order[:3]
    pooled = data.create_tf_dataset_from_all_clients(seed)
    assert values(pooled) == [value for client in order for value in VALUES[client]]
    assert data.client_ids == list(VALUES)


def test_a_split_takes_test_clients_from_the_end_of_the_shuffle(data):
    train, test = ClientData.train_test_client_split(data, 2, seed=3)
    order = shuffled(VALUES, 3)
    assert (train.client_ids, test.client_ids) == (order[:2], order[:1:-1])
    assert values(test.create_tf_dataset_for_client(order[3])) == VALUES[order[3]]
    with pytest.raises(ValueError, match="not a client"):
        test.create_tf_dataset_for_client(order[0])


def test_a_split_keeps_empty_clients_for_training_and_arrays_as_arrays():
    data = TestClientData({"none": [], "nil": [], "some": [1], "more": [2]})
    for seed in range(4):
        train, test = ClientData.train_test_client_split(data, 2, seed)
        assert sorted(test.client_ids) == ["more", "some"]
        assert isinstance(train.create_tf_dataset_from_all_clients(), RecordDataset)
    for count, message in [(0, "> 0"), (3, "no data"), (4, "only 4 clients")]:
        with pytest.raises(ValueError, match=message):
            ClientData.train_test_client_split(data, count)


def test_an_unset_seed_follows_keras():
    data = TestClientData({str(k): [k] for k in range(30)})

    def draw():
        return seed_or_drawn(None), [dataset.client_id for dataset in data.datasets()]

    keras.utils.set_random_seed(1)
    first, second = draw(), draw()
    keras.utils.set_random_seed(1)
    assert draw() == first
    assert first[0] != second[0] and first[1] != second[1]
    assert seed_or_drawn(0) == 0


def test_nothing_is_read_until_it_is_iterated():
    reads = []

    def records_of(client):
        return Records(3, lambda: reads.append(client) or np.arange(3, dtype=np.int32))

    ids = [str(k) for k in range(1000)]
    data = RecordClientData(ids, SPEC, records_of)
    batched = data.preprocess(Pipeline(ClientSpec(1, 2), 1, lambda records: records))
    dataset = ClientData.train_test_client_split(data, 5)[1].create_tf_dataset_from_all_clients()
    assert dataset.count == 15
    assert batched.client_ids is ids
    assert batched.element_type_structure == tf.TensorSpec([None], tf.int32)
    dataset = batched.dataset_computation("7")
    assert isinstance(dataset, BatchDataset) and reads == []
    assert values(dataset) == [[0, 1], [2]] and reads == ["7"]


def test_pooled_batches_do_not_span_clients():
    batched = TestClientData(VALUES).preprocess(Pipeline(ClientSpec(1, 2), 1, lambda rows: rows))
    found = values(batched.create_tf_dataset_from_all_clients())
    assert sorted(found) == [[1, 2], [3], [4], [5, 6], [7]]


@pytest.mark.parametrize(
    "slices",
    [
        collections.OrderedDict(y=[1, 2], x=[[0.5, 1], [2, 3]], text=["é", b"nul\0"]),
        (np.eye(2), {"inner": np.array([1, 2], np.uint8), "text": np.array(["a", "bc"])}),
        [True, False],
    ],
)
def test_test_client_data_slices_like_tensorflow(slices):
    expected = tf.data.Dataset.from_tensor_slices(slices)
    data = TestClientData({"c": slices})
    for found in [
        data.create_tf_dataset_for_client("c"),
        data.create_tf_dataset_from_all_clients(),
    ]:
        assert repr(found.element_spec) == repr(expected.element_spec)
        np.testing.assert_equal(list(found.as_numpy_iterator()), list(expected.as_numpy_iterator()))


def test_test_client_data_does_not_share_the_callers_arrays():
    array = np.arange(64.0)
    data = TestClientData({"c": array})
    array[0] = 9
    assert data.records_of("c").read()[0] == 0


def test_clients_may_differ_in_shape_or_be_empty():
    data = TestClientData({"none": {"x": []}, "one": {"x": [[1]]}, "two": {"x": [[2, 3]]}})
    assert data.element_type_structure == {"x": tf.TensorSpec([None], tf.int32)}
    pooled = data.create_tf_dataset_from_all_clients().map(lambda record: record["x"])
    assert sorted(values(pooled)) == [[1], [2, 3]]


@pytest.mark.parametrize(
    ("clients", "kind", "message"),
    [
        ({"c": {"x": tf.constant([1])}}, TypeError, "TF tensors"),
        ({"c": [tf.constant(1)]}, TypeError, "TF tensors"),
        ({"c": collections.namedtuple("Pair", "x y")([1], [2])}, TypeError, "namedtuple"),
        ([[1]], TypeError, "dict"),
        ({}, ValueError, "At least one"),
        ({"c": {"x": [1, 2], "y": [1]}}, ValueError, "client 'c'"),
        ({"c": {"x": 1}}, ValueError, "client 'c'"),
        ({"c": {"x": [1]}, "d": {"x": ["one"]}}, ValueError, "Client 'd'"),
        ({"c": {"x": [1]}, "d": {"y": [1]}}, ValueError, "Client 'd'"),
    ],
)
def test_bad_slices_are_refused(clients, kind, message):
    with pytest.raises(kind, match=message):
        TestClientData(clients)


def test_the_cache_is_bounded_and_drops_the_least_recently_used(monkeypatch):
    cache = on_demand._ClientCache(250_000)
    monkeypatch.setattr(on_demand, "_CACHE", cache)
    reads = []

    def read(client):
        reads.append(client)
        return np.array([client.encode() * 100_000], object)

    data = on_demand.on_demand(list("abc"), tf.TensorSpec([], tf.string), lambda _: 1, read)
    for client in "abacab":
        assert not data.records_of(client).read().flags.writeable
    assert reads == list("abcb")
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda client: data.records_of(client).read()[0][:1], "abc" * 100)
        assert b"".join(found) == b"abc" * 100
    assert 200_000 < cache.num_bytes <= 250_000
