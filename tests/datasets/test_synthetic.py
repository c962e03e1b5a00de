import collections
import itertools

import numpy as np
import pytest
import tensorflow as tf

from fedsuite.datasets import cifar100, emnist, shakespeare, stackoverflow
from support.data_files import arrays, field, sizes

CONTENT = {emnist: "pixels", shakespeare: "snippets", stackoverflow: "tokens", cifar100: "image"}
every_module = pytest.mark.parametrize("module", CONTENT, ids=lambda module: module.SCHEMA.name)


def pooled(client_data):
    return client_data.create_tf_dataset_from_all_clients(0).read()


def contents(client_data, name):
    return [r if isinstance(r, bytes) else r.tobytes() for r in pooled(client_data)[name]]


@every_module
def test_records_fit_their_spec_and_count(module):
    for clients in [module.get_synthetic(), module.synthetic(3, mean_examples=1).test]:
        assert clients.element_type_structure == module.SCHEMA.element_spec
        dataset = clients.create_tf_dataset_for_client(clients.client_ids[0])
        assert len(list(dataset)) == dataset.count > 0
        for name, column in module.SCHEMA.checked_columns(dataset.read(), "here").items():
            spec = dataset.element_spec[name]
            assert dataset.read()[name].dtype == spec.dtype.as_numpy_dtype
            assert column.shape == (dataset.count, *spec.shape)


@every_module
def test_a_client_depends_on_the_seed_but_not_on_the_population(module):
    small, large, other = module.synthetic(3), module.synthetic(9), module.synthetic(3, seed=1)
    client, name = small.train.client_ids[2], CONTENT[module]
    np.testing.assert_equal(arrays(small.train, client), arrays(large.train, client))
    assert not np.array_equal(arrays(small.train, client)[name], arrays(other.train, client)[name])
    scaled = module.synthetic(3, mean_examples=7)
    assert len({data.fingerprint for data in [small, large, other, scaled]}) == 4
    assert small.fingerprint == module.synthetic(np.int64(3)).fingerprint
    assert small.is_synthetic and "synthetic" in small.description


@every_module
def test_splits_share_no_records(module):
    options = {"num_words": 10_000, "num_tags": 500} if module is stackoverflow else {}
    data = module.synthetic(10, mean_examples=40, **options)
    train = set(contents(data.train, CONTENT[module]))
    for split in filter(None, [data.test, data.validation]):
        assert train.isdisjoint(contents(split, CONTENT[module]))


@pytest.mark.parametrize(
    ("module", "mean", "deviation"),
    [
        (emnist, 197.5, 76.7),
        (shakespeare, 22.5, 35.2),
        (cifar100, 100, 0),
        (stackoverflow, 397, 790),
    ],
)
def test_sizes_are_like_the_real_datas(module, mean, deviation):
    found = sizes(module.synthetic(20_000).train)
    assert found.mean() == pytest.approx(mean, rel=0.05)
    assert found.std() == pytest.approx(deviation, rel=0.15)
    assert found.min() >= 1 and (module is not emnist or found.max() == 418)
    scaled = sizes(module.synthetic(20_000, mean_examples=16).train)
    assert scaled.mean() == pytest.approx(16, rel=0.05)


def test_a_population_as_large_as_stack_overflows_is_made_on_demand():
    train = stackoverflow.synthetic(350_000).train
    assert len(set(train.client_ids)) == 350_000
    assert len(arrays(train, train.client_ids[-1])["tokens"]) > 0


@pytest.mark.parametrize(
    ("module", "features", "least"),
    [
        (emnist, lambda records: records["pixels"].reshape(-1, 784), 0.5),
        (cifar100, lambda records: records["image"].mean(axis=(1, 2)), 0.05),
    ],
)
def test_the_nearest_class_mean_is_good_but_not_perfect(module, features, least):
    data = module.synthetic(60)
    train, test = pooled(data.train), pooled(data.test)
    classes, x = np.unique(train["label"]), features(train)
    means = np.stack([x[train["label"] == label].mean(axis=0) for label in classes])
    guesses = classes[np.argmin((means**2).sum(axis=1) - 2 * features(test) @ means.T, axis=1)]
    assert least < np.mean(guesses == test["label"]) < 0.95


def test_handwriting_is_ink_on_white():
    pixels = pooled(emnist.synthetic(10).train)["pixels"]
    assert 0.7 < np.mean(pixels == 1) < 0.95 and (pixels.min(axis=(1, 2)) < 0.2).all()
    assert set(pooled(emnist.synthetic(10, only_digits=True).train)["label"]) == set(range(10))
    assert pooled(emnist.get_synthetic())["label"].max() < 10


@pytest.mark.parametrize(
    ("module", "items"),
    [
        (emnist, lambda records: records["label"]),
        (cifar100, lambda records: records["label"]),
        (shakespeare, lambda records: b" ".join(records["snippets"]).split()),
        (stackoverflow, lambda records: b"|".join(records["tags"]).split(b"|")),
    ],
)
def test_clients_differ_more_than_a_random_deal_would(module, items):
    train = module.synthetic(10, mean_examples=200).train
    clients = [items(arrays(train, client)) for client in train.client_ids]
    owners = np.repeat(np.arange(10), [len(client) for client in clients])
    _, kinds = np.unique(np.concatenate(clients), return_inverse=True)

    def chi_squared(owners):
        table = np.zeros((10, kinds.max() + 1))
        np.add.at(table, (owners, kinds), 1)
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
        return ((table - expected) ** 2 / expected).sum()

    assert chi_squared(owners) > 1.3 * chi_squared(np.random.default_rng(0).permutation(owners))


@pytest.mark.parametrize("num_words", [10_000, 100_000])
def test_posts_follow_zipfs_law_in_the_order_of_the_vocabulary(num_words):
    data = stackoverflow.synthetic(100, num_words=num_words, num_tags=500, mean_examples=100)
    assert (len(set(data.words)), len(set(data.tags))) == (num_words, 500)
    records = pooled(data.train)
    words = b" ".join(records["tokens"]).decode().split(" ")
    counts = collections.Counter(words)
    known = np.array([counts[word] for word in data.words])
    decades = [known[10**k : 10 ** (k + 1)].mean() for k in range(4)]
    assert all(5 < ratio < 20 for ratio in np.divide(decades[:-1], decades[1:]))
    assert 0 < 1 - known.sum() / len(words) < 0.05
    assert 12 < len(words) / len(records["tokens"]) < 16
    tags = [row.decode().split("|") for row in records["tags"]]
    assert all(len(set(row)) == len(row) and set(row) <= set(data.tags) for row in tags[::20])


def test_a_word_tells_of_the_next():
    def pairs(clients):
        rows = pooled(clients)["tokens"]
        return [pair for row in rows for pair in itertools.pairwise(row.split())]

    data = stackoverflow.synthetic(mean_examples=100)
    best = dict(pair for pair, _ in reversed(collections.Counter(pairs(data.train)).most_common()))
    test = pairs(data.validation)
    blind = np.mean([following == data.words[0].encode() for _, following in test])
    assert 2 * blind < np.mean([best.get(word) == following for word, following in test]) < 0.6


def test_words_tell_of_tags():
    data = stackoverflow.synthetic(100, mean_examples=40)

    def bags(clients):
        records = pooled(clients)
        x = [[w.encode() in title.split() for w in data.words] for title in records["title"]]
        y = [[tag.encode() in row.split(b"|") for tag in data.tags] for row in records["tags"]]
        return np.array(x, float), np.array(y, float)

    (x, y), (test_x, test_y) = bags(data.train), bags(data.validation)
    guesses = np.argmax(test_x @ np.linalg.lstsq(x, y, rcond=None)[0], axis=1)
    blind = test_y[:, y.sum(axis=0).argmax()].mean()
    assert blind + 0.15 < test_y[np.arange(len(guesses)), guesses].mean() < 0.98


def test_the_small_vocabularies_are_those_of_the_small_data():
    words = stackoverflow.get_synthetic_word_counts()
    tags = stackoverflow.get_synthetic_tag_counts()
    data = stackoverflow.synthetic()
    assert (list(words), list(tags)) == (data.words, data.tags)
    assert (len(words), len(tags)) == (60, 20)
    assert list(words.values()) == sorted(words.values(), reverse=True)
    tiny = stackoverflow.synthetic(1, num_words=1, num_tags=1)
    assert set(field(tiny.train, "tags")["user_0"]) == {tiny.tags[0].encode()}
    assert data.train.element_type_structure["score"] == tf.TensorSpec([], tf.int64)


@pytest.mark.parametrize(
    "option",
    [
        {"num_clients": 0},
        {"num_clients": 2.5},
        {"num_clients": 10**9},
        {"seed": -1},
        {"mean_examples": 0},
        {"mean_examples": float("nan")},
        {"num_words": 0},
        {"num_tags": -1},
    ],
    ids=str,
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=f"^{next(iter(option))} must be"):
        stackoverflow.synthetic(**option)
