"""The readers on real records, against counts taken when those were collected."""

import h5py
import numpy as np
import pytest

from fedsuite import datasets
from fedsuite.datasets import cifar100, emnist, shakespeare, stackoverflow
from support.data_files import arrays, sizes


def counts(data):
    splits = filter(None, [data.train, data.validation, data.test])
    return [(len(split.client_ids), sizes(split).sum()) for split in splits]


@pytest.mark.parametrize(
    ("module", "source", "options", "expected"),
    [
        (emnist, "official", {"only_digits": True}, [(28, 2954), (28, 358)]),
        (emnist, "femnist", {}, [(105, 14640), (105, 1677)]),
        (shakespeare, "official", {}, [(40, 1864), (40, 455)]),
        (cifar100, "official/cifar100.sqlite.lzma", {}, [(20, 600), (5, 150)]),
        (stackoverflow, "official", {}, [(32, 8699), (6, 2868), (29, 3078)]),
    ],
)
def test_counts(shared_data, module, source, options, expected):
    data = module.load(shared_data / source, **options)
    assert counts(data) == expected
    test = data.test.create_tf_dataset_from_all_clients().read()
    assert {len(column) for column in test.values()} == {expected[-1][1]}
    assert (len(data.words), len(data.tags)) == ((10838, 128) if data.validation else (0, 0))


def test_emnist_equals_its_hdf5_copy(shared_data):
    train = emnist.load(shared_data / "official").train
    with h5py.File(shared_data / "official" / "fed_emnist_train.h5") as file:
        assert train.client_ids == sorted(file["examples"])
        for client, expected in file["examples"].items():
            for name, column in arrays(train, client).items():
                np.testing.assert_array_equal(column, expected[name], strict=True)


def test_tiny_shakespeare_loses_no_speech(shared_data):
    data = shakespeare.load(shared_data / "shakespeare" / "tinyshakespeare.txt")
    (speakers, train), (_, test) = counts(data)
    # Of 299 labels with text, six differ from another by case and one by a doubled space.
    assert (speakers, train + test) == (292, 7097) and "left out" not in data.description


@pytest.mark.parametrize(
    ("source", "num_clients", "num_examples", "note"),
    [
        ("cifar100", 100, 5000, "it has no clients"),
        ("fedprox", 30, 1084, "only a test split"),
        ("official/fed_emnist_train.h5", 30, 4191 + 481, "fed_emnist_test.h5"),
        ("stackexchange/beer", 781, None, "119; posts without an owner left out: 10"),
        ("stackexchange/matheducators", 360, None, "157; posts without an owner left out: 8"),
    ],
)
def test_other_formats(shared_data, source, num_clients, num_examples, note):
    facts = datasets.describe(datasets.load(shared_data / source)).facts()
    assert facts["num_clients"] == num_clients and note in facts["description"]
    assert num_examples in (None, facts["num_examples"])
