import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedsuite import datasets
from fedsuite.datasets import partition
from support.data_files import field

LABELS = np.arange(2000) % 20


def table(owners, labels=LABELS):
    counts = np.zeros((owners.max() + 1, labels.max() + 1), int)
    np.add.at(counts, (owners, labels), 1)
    return counts


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(0, 9), min_size=2, max_size=60),
    st.sampled_from(["iid", "dirichlet", "shards", "quantity", "pachinko"]),
    st.floats(0, 1),
    st.sampled_from([1e-300, 1e-6, 0.5, 1e6]),
)
def test_each_example_has_one_client_and_none_is_empty(labels, scheme, share, alpha):
    labels = np.array(labels)
    count = max(1, int(share * len(labels)) // (2 if scheme == "shards" else 1))
    options = {
        "alpha": None if scheme in ("iid", "shards") else alpha,
        "coarse_labels": labels // 3,
    }
    owners = partition(labels, count, scheme, **options)
    assert owners.shape == labels.shape and set(owners.tolist()) == set(range(count))
    np.testing.assert_array_equal(owners, partition(labels, count, scheme, **options))


def test_each_scheme_has_its_own_skew():
    assert (table(partition(LABELS, 10)) > 0).all()
    assert ((table(partition(LABELS, 20, "dirichlet", alpha=1e-9)) > 0).sum(1) == 1).all()
    assert ((table(partition(LABELS, 10, "shards")) > 0).sum(1) == 2).all()
    assert np.ptp(table(partition(LABELS, 10, "quantity")).sum(1)) > 200
    owners = partition(LABELS, 20, "pachinko", alpha=1e-9, coarse_labels=LABELS // 5)
    assert ((table(owners, LABELS // 5) > 0).sum(1) == 1).all()
    assert (table(owners) > 0).sum(1).mean() > 4


def test_dirichlet_shares_have_the_second_moment_of_their_law():
    labels, alpha = np.arange(200_000) % 10, 0.5
    shares = table(partition(labels, 1000, "dirichlet", alpha=alpha), labels) / 200
    expected = (alpha + 1) / (10 * alpha + 1)
    assert (shares**2).sum(1).mean() == pytest.approx(expected, rel=0.1)


def test_a_client_is_tested_on_the_classes_it_trains_on():
    arrays = {"x": np.arange(2000.0), "y": LABELS}
    data = datasets.load(arrays, partition="shards", num_clients=10)
    train, test = field(data.train, "y"), field(data.test, "y")
    assert all(set(test[client]) <= set(train[client]) for client in test)
    rows = [x for split in (data.train, data.test) for xs in field(split, "x").values() for x in xs]
    assert sorted(rows) == [[float(k)] for k in range(2000)]
    other = datasets.load(arrays, partition="shards", num_clients=10, data_seed=1)
    assert other.fingerprint != data.fingerprint


@pytest.mark.parametrize(
    ("more", "options", "message"),
    [
        ({}, {"num_clients": 9}, "8 training examples into 9 clients"),
        ({}, {"partition": "pachinko"}, "needs a `coarse_label`"),
        ({}, {"partition_alpha": 1.0}, "partition_alpha must be"),
        ({}, {"partition": "dirichlet", "label_kind": "numbers"}, "needs classes"),
        ({"client": [1] * 10}, {"partition": "iid"}, "its own clients; leave partition out"),
    ],
)
def test_a_partition_that_cannot_be_made_is_refused(more, options, message):
    with pytest.raises(ValueError, match=message):
        datasets.load({"x": np.arange(10), "y": np.arange(10) % 2, **more}, **options)
