import concurrent.futures
import lzma
import shutil

import numpy as np
import pytest
import tensorflow as tf

from fedsuite.datasets import (
    cache_folder,
    cifar100,
    emnist,
    shakespeare,
    sqlite_file,
    stackoverflow,
    stored,
)
from support.data_files import archive, arrays, example, field, write_database, write_snippets

TRAIN = {"a": [b"one", b"three"], "b": [b"two"]}


@pytest.fixture
def database(tmp_path):
    return write_snippets(tmp_path / "shakespeare.sqlite")


def write_emnist(path, label=7, pixel=0.5):
    good = example(label=3, pixels=np.linspace(0, 1, 784))
    other = example(label=label, pixels=np.full(784, pixel))
    splits = ["all_train", "all_test", "digits_only_train", "digits_only_test"]
    rows = [("a", good), ("b", good), ("b", other)]
    return write_database(path, [(split, *row) for split in splits for row in rows])


@pytest.mark.parametrize("index", ["split_name, client_id", "client_id", "split_name", None])
def test_clients_are_sorted_and_rows_keep_their_order(tmp_path, index):
    odd = "x' OR '1'='1"
    rows = [("2", b"z"), ("10", b""), (odd, b"\xff\0"), ("2", b"a"), ("02", b"b"), ("2", b"m")]
    path = write_snippets(tmp_path / "a b?#%20.db", rows, index=index)
    before = path.read_bytes()
    data = shakespeare.load(path)
    assert list(field(data.train, "snippets").items()) == [
        ("02", [b"b"]),
        ("10", [b""]),
        ("2", [b"z", b"a", b"m"]),
        (odd, [b"\xff\0"]),
    ]
    assert field(data.test, "snippets") == {"a": [b"four"]}
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("index", ["split_name, client_id", "client_id", "split_name", None])
def test_reading_a_client_never_scans_the_file(tmp_path, index):
    rows = [(str(k % 500), b"text") for k in range(2000)]
    path = write_snippets(tmp_path / "data.sqlite", rows, index=index)
    file = sqlite_file.SqliteFile(path, origin="", remedy="")
    train = stored.split(file, "train", shakespeare.SCHEMA)
    steps = []
    file._connection.set_progress_handler(lambda: steps.append(1), 1)
    assert len(arrays(train, "7")["snippets"]) == 4
    assert 0 < len(steps) < 500


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(
    "sql",
    [
        "",
        *(f"UPDATE client_metadata SET num_examples = {n}" for n in ["NULL", 0, -1, "'many'"]),
        "ALTER TABLE client_metadata DROP COLUMN num_examples",
        "INSERT INTO client_metadata SELECT * FROM client_metadata",
    ],
)
def test_missing_counts_are_counted(tmp_path, monkeypatch, sql, is_large):
    monkeypatch.setattr(sqlite_file, "_MAX_ROWS_TO_COUNT", 0 if is_large else 100)
    train = shakespeare.load(write_snippets(tmp_path / "data.sqlite", sql=sql)).train
    assert train.create_tf_dataset_from_all_clients().count == 3
    assert field(train, "snippets") == TRAIN


def test_a_wrong_count_is_ignored_or_in_a_large_file_refused(tmp_path, monkeypatch):
    sql = "UPDATE client_metadata SET num_examples = 5 WHERE client_id = 'b'"
    path = write_snippets(tmp_path / "data.sqlite", sql=sql)
    assert shakespeare.load(path).train.records_of("b").count == 1
    monkeypatch.setattr(sqlite_file, "_MAX_ROWS_TO_COUNT", 0)
    with pytest.raises(ValueError, match=r"client 'b' has 1 examples, but .* says 5"):
        arrays(shakespeare.load(path).train, "b")


def test_a_listed_client_without_rows_is_empty(tmp_path):
    sql = "INSERT INTO client_metadata VALUES ('0', 'train', 0)"
    train = shakespeare.load(write_snippets(tmp_path / "data.sqlite", sql=sql)).train
    assert field(train, "snippets") == {"0": [], **TRAIN}


def test_threads_read_side_by_side(tmp_path):
    rows = [(str(k % 60), str(k).encode()) for k in range(180)]
    train = shakespeare.load(write_snippets(tmp_path / "data.sqlite", rows)).train
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda k: list(map(int, arrays(train, str(k))["snippets"])), range(60))
        assert list(found) == [[k, k + 60, k + 120] for k in range(60)]


def test_images_get_their_types_and_shapes(tmp_path):
    train = emnist.load(write_emnist(tmp_path / "emnist_all.sqlite").parent).train
    [record] = train.create_tf_dataset_for_client("a")
    assert list(record) == ["label", "pixels"] and record["label"].dtype == tf.int32
    np.testing.assert_allclose(record["pixels"], np.linspace(0, 1, 784).reshape(28, 28), 1e-6)
    image = np.random.default_rng(0).integers(256, size=(32, 32, 3))
    rows = [(s, "0", example(image=image, label=99, coarse_label=19)) for s in ["train", "test"]]
    records = arrays(cifar100.load(write_database(tmp_path / "photos", rows)).test, "0")
    assert [column.dtype for column in records.values()] == [np.int64, np.uint8, np.int64]
    np.testing.assert_array_equal(records["image"], [image])


@pytest.mark.parametrize(
    ("values", "only_digits", "message"),
    [
        ({"label": 62}, False, "`label` holds 62"),
        ({"label": 2**32}, False, "`label` holds 4294967296"),
        ({"label": 10}, True, "`label` holds 10"),
        ({"pixel": 255.0}, False, "`pixels` holds 255"),
        ({"pixel": np.nan}, False, "`pixels` holds nan"),
    ],
)
def test_values_out_of_range_are_refused(tmp_path, values, only_digits, message):
    data = emnist.load(write_emnist(tmp_path / "data.sqlite", **values), only_digits=only_digits)
    with pytest.raises(ValueError, match=f"data.sqlite, .* client 'b', example 2: {message}"):
        arrays(data.train, "b")


@pytest.mark.parametrize("container", [lzma.FORMAT_XZ, lzma.FORMAT_ALONE])
def test_a_packed_copy_is_the_same_data_and_never_passes_for_official(database, home, container):
    folder = database.parent / "packed"
    folder.mkdir()
    packed = folder / "shakespeare.sqlite.lzma"
    packed.write_bytes(lzma.compress(database.read_bytes(), container))
    for source in [folder, packed, shutil.copy(packed, database.parent / "renamed")]:
        data = shakespeare.load(source)
        assert field(data.train, "snippets") == TRAIN and not data.is_synthetic
        assert data.fingerprint == shakespeare.load(database).fingerprint
    assert list(folder.iterdir()) == [packed] and len(list(home.rglob("*.sqlite"))) == 1
    with pytest.raises(OSError, match="Cannot download"):
        shakespeare.load_data()

    other = write_snippets(database.parent / "other.sqlite", [("a", b"new")])
    packed.write_bytes(lzma.compress(other.read_bytes(), container))
    assert field(shakespeare.load(folder).train, "snippets") == {"a": [b"new"]}
    assert shakespeare.load(folder).fingerprint != data.fingerprint


@pytest.mark.parametrize("size", [1, 15, 16, 17, 63, 64, 65, 1000])
def test_the_digest_covers_small_files_whole_and_both_ends_of_large_ones(
    tmp_path, monkeypatch, size
):
    monkeypatch.setattr(cache_folder, "_SAMPLES", 4)
    monkeypatch.setattr(cache_folder, "_SAMPLE_BYTES", 16)
    path, digests = tmp_path / "file", set()
    places = range(size) if size <= 64 else [0, size - 1]
    for place in [None, *places]:
        path.write_bytes(bytes(k == place for k in range(size)))
        digests.add(cache_folder.sampled_digest(path))
    assert len(digests) == len(places) + 1


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("x.sqlite", lambda data: b"", "cut short"),
        ("x.sqlite", lambda data: data[:50], "cut short"),
        ("x.sqlite", lambda data: data[:-4096], "cut short"),
        ("x.sqlite", lambda data: data[:-1], "cut short"),
        ("x.sqlite", lambda data: data[:4096] + b"\xff" * (len(data) - 4096), "damaged"),
        ("x.sqlite", lambda data: b"<html>Not found</html>", "not a SQLite database"),
        ("x.sqlite", lambda data: data.replace(b"examples", b"samples_"), "not in TFF's layout"),
        ("x.lzma", lambda data: lzma.compress(data)[:-40], "cut short"),
        ("x.lzma", lambda data: b"<html>Not found</html>", "not an LZMA file"),
        ("x.lzma", lambda data: lzma.compress(b"some text"), "not a SQLite database"),
    ],
)
def test_a_broken_file_is_named_and_leaves_nothing_in_the_cache(
    database, home, name, spoil, message
):
    path = database.with_name(name)
    path.write_bytes(spoil(database.read_bytes()))
    with pytest.raises(ValueError, match=f"^{path} is .*{message}"):
        shakespeare.load(path)
    assert [file for file in home.rglob("*.*") if file.is_file() and file.suffix != ".lock"] == []


def test_data_of_another_task_is_refused_when_opened(database):
    with pytest.raises(ValueError, match=r"not EMNIST data: .* only \['test', 'train'\]"):
        emnist.load(database)
    with pytest.raises(ValueError, match=r"client 'a' is not CIFAR-100 data: .*`image`"):
        cifar100.load(database)
    with pytest.raises(FileNotFoundError, match=r"holds no data that fedsuite reads"):
        cifar100.load(database.parent)
    for missing in ["", "oficial", database / "below"]:
        with pytest.raises(FileNotFoundError, match="There is no file or folder"):
            shakespeare.load(missing)


@pytest.fixture
def posts(tmp_path):
    text = dict.fromkeys(["creation_date", "tags", "title", "type"], b"")
    rows = [(s, "1", example(tokens=s.encode(), score=-2, **text)) for s in ["train", "heldout"]]
    rows.append(("test", "2", rows[0][2]))
    (tmp_path / "stackoverflow.word_count").write_bytes(b"the\t9\nzoo\t2\nant\t2\n")
    (tmp_path / "stackoverflow.tag_count").write_bytes(b'{"r": 1, "go": 1, "vb . net": 3.0}')
    return write_database(tmp_path / "stackoverflow.sqlite", rows)


def test_vocabularies_are_ordered_by_frequency_with_ties_in_file_order(posts):
    data = stackoverflow.load(posts)
    assert (data.words, data.tags) == (["the", "zoo", "ant"], ["vb . net", "r", "go"])
    assert field(data.validation, "tokens") == {"1": [b"heldout"]}
    short = stackoverflow.load(posts, num_words=2, num_tags=1)
    assert (short.words, short.tags) == (["the", "zoo"], ["vb . net"])
    assert short.fingerprint != data.fingerprint

    words = posts.with_name("stackoverflow.word_count")
    words.unlink()
    resaved = archive(f"./{words.name}", b"\xef\xbb\xbfthe 9\r\n\r\nzoo  2\r\nant 2")
    posts.with_name(f"{words.name}.tar.bz2").write_bytes(resaved)
    assert stackoverflow.load(posts.parent).fingerprint == data.fingerprint


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("word_count", b"the 9\nzoo,2\n", "line 2: found 'zoo,2'"),
        ("word_count", b"word count\nthe 9\n", "line 1"),
        ("word_count", b"the 9\nthe 2\n", "line 2"),
        ("word_count", b"", "lists no words"),
        ("word_count", b"\xff\xfe", "of another kind"),
        ("word_count.tar.bz2", archive("stackoverflow.word_count", b"a 1")[:-30], "cut short"),
        ("word_count.tar.bz2", archive("other", b"a 1"), "holds no file"),
        ("tag_count", b'{"r": 1', "cut short"),
        ("tag_count", b'["r"]', "one JSON object"),
        ("tag_count", b'{"r": NaN}', "one JSON object"),
        ("tag_count", None, "beside the database"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_vocabulary_files_are_named(posts, name, content, message):
    path = posts.with_name(f"stackoverflow.{name}")
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises((ValueError, OSError), match=f"{path.name}.*{message}"):
        stackoverflow.load(posts)
