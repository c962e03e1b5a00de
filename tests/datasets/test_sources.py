"""Posts, arrays, images and archives, and the file that they are prepared into."""

import contextlib
import io
import sqlite3
import subprocess
import sys
import tarfile
import zipfile

import h5py
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from fedsuite import datasets
from fedsuite.datasets import examples, gldv2, on_demand
from support.data_files import example, field, write_snippets

POSTS = """<?xml version="1.0"?><posts>
<row Id="2" PostTypeId="2" ParentId="1" OwnerUserId="3" CreationDate="2018-01-01T00:00:00.100"
 Score="-1" Body="&lt;p&gt;New.&lt;/p&gt;"/>
<row Id="1" PostTypeId="1" OwnerUserId="3" CreationDate="2017-01-01T10:20:30" Title="Why C#?"
 Tags="&lt;c#&gt;&lt;io&gt;" Body="&lt;p&gt;It's &amp;lt;b&amp;gt;. See http://a.b/c.&lt;/p&gt;
&lt;pre&gt;code&lt;/pre&gt;"/>
<row Id="3" PostTypeId="2" ParentId="9" OwnerUserId="20" CreationDate="2017-01-01" Body="Held"/>
<row Id="4" PostTypeId="2" ParentId="1" CreationDate="2017-01-01" Body="Nobody's"/>
</posts>"""
RNG = np.random.default_rng(0)
IMAGES = RNG.integers(256, size=(5, 32, 32, 3), dtype=np.uint8)


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def picture(pixels, kind="PNG"):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), kind)
    return buffer.getvalue()


@pytest.mark.parametrize("text", [POSTS, POSTS.replace("&lt;c#&gt;&lt;io&gt;", "|c#|io|")])
def test_posts_become_sentences_in_tffs_splits(tmp_path, text):
    data = datasets.load(saved(tmp_path / "Posts.xml", text))
    assert field(data.train, "tokens") == {"00000003": [b"it's < b > .", b"see <URL> ."]}
    assert field(data.validation, "tokens") == {"00000020": [b"held"]}
    [answer] = data.test.create_tf_dataset_for_client("00000003").as_numpy_iterator()
    expected = [b"2018-01-01 00:00:00.1 UTC", -1, b"c#|io", b"why c # ?", b"new .", b"answer"]
    assert list(answer.values()) == expected
    assert "new" not in data.words and "without an owner left out: 1" in data.description


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE p [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><p>&b;</p>', "entity 'a'"),
        (POSTS[:-20], "cut short"),
        (POSTS.replace('"20"', '"twenty"'), "line 7: OwnerUserId is 'twenty'"),
    ],
    ids=lambda value: "",
)
def test_bad_posts_are_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=f"Posts.xml.*{message}"):
        datasets.load(saved(tmp_path / "Posts.xml", text))


def test_arrays_files_and_folders_of_one_dataset_agree(tmp_path):
    labels, clients = np.array([0, 1, 1, 2, 0]), np.array(["a", "a", "b", "b", "b"])
    splits = np.array(["train", "train", "train", "train", "test"])
    for split in ("train", "test"):
        rows = splits == split
        np.savez(tmp_path / f"{split}.npz", x=IMAGES[rows], y=labels[rows], client=clients[rows])
        with h5py.File(tmp_path / f"fed_{split}.h5", "w") as file:
            for client in set(clients[rows]):
                file[f"examples/{client}/image"] = IMAGES[rows & (clients == client)]
                file[f"examples/{client}/label"] = labels[rows & (clients == client)]
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for k, parts in enumerate(zip(splits, clients, labels, strict=True)):
            name = "folder/{}/{}/{}/".format(*parts) + f"{k}.png"
            archive.write(saved(tmp_path / name, picture(IMAGES[k])), name)
    data = datasets.load({"image": IMAGES, "label": labels, "user": clients, "split": splits})
    np.testing.assert_array_equal(field(data.train, "image")["b"], IMAGES[2:4])
    for name in ["train.npz", "fed_test.h5", "folder", "all.zip"]:
        assert datasets.load(tmp_path / name).fingerprint == data.fingerprint, name


@pytest.mark.parametrize(
    ("arrays", "kind", "message"),
    [
        ({"x": IMAGES[:, :30], "y": [0] * 5}, "cifar100", r"not CIFAR-100 data.*\(30, 32, 3\)"),
        ({"x": IMAGES / 255, "y": [0] * 5}, None, "pixels run from 0 to 1"),
        ({"x": IMAGES, "y": [0, 0, 100, 0, 0]}, None, "example 3: `label` holds 100"),
        ({"x": IMAGES, "y": [0] * 4}, None, "a row for each record"),
        ({"x": [1.0, np.nan], "y": [0, 1]}, None, "example 2: `x` holds nan"),
        ({"x": np.array([{}, {}]), "y": [0, 1]}, None, "allow_pickle=False"),
        ({"a": [1], "b": [2]}, None, "needs arrays `x`"),
    ],
)
def test_bad_arrays_are_named(tmp_path, arrays, kind, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=f"a.npz.*{message}"):
        datasets.prepare(tmp_path / "a.npz", tmp_path / "a.sqlite", kind)
    assert [path.name for path in tmp_path.iterdir()] == ["a.npz"]


@pytest.mark.parametrize(
    ("content", "message"),
    [(picture(IMAGES[0, :9]), "is 32 x 9 pixels"), (picture(IMAGES[0])[:99], "not a readable")],
    ids=["size", "cut"],
)
def test_a_bad_image_is_named(tmp_path, content, message):
    saved(tmp_path / "cat" / "0.png", picture(IMAGES[0]))
    saved(tmp_path / "dog" / "1.png", content)
    with pytest.raises(ValueError, match=f"dog/1.png .*{message}"):
        datasets.load(tmp_path)


@pytest.mark.parametrize(
    ("name", "kind", "keep", "message"),
    [
        ("../../../out.csv", tarfile.REGTYPE, None, "lies outside its folder"),
        ("link.csv", tarfile.SYMTYPE, None, "is a link"),
        ("a.csv", tarfile.REGTYPE, 512, "cut short"),
    ],
)
def test_a_bad_archive_is_refused(tmp_path, name, kind, keep, message):
    member = tarfile.TarInfo(name)
    member.type = kind
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w", format=tarfile.GNU_FORMAT) as tar:
        tar.addfile(member, io.BytesIO())
    source = saved(tmp_path / "deep" / "a.tar", buffer.getvalue()[:keep])
    with pytest.raises(ValueError, match=f"a.tar.*{message}"):
        datasets.prepare(source, tmp_path / "deep" / "a.sqlite")
    assert sorted(tmp_path.rglob("*")) == [source.parent, source]


def test_landmarks_come_from_tffs_cache_or_from_its_tables(tmp_path):
    jpegs = [picture(IMAGES[k, : 20 + k], "JPEG") for k in range(3)]
    for name, rows in {"train/7": [0, 1], "test.tfRecord": [2]}.items():
        with tf.io.TFRecordWriter(str(saved(tmp_path / "gld23k" / name, b""))) as writer:
            for k in rows:
                writer.write(example(**{"image/encoded_jpeg": jpegs[k], "class": 100 + k}))
                saved(tmp_path / "raw" / "images" / f"i{k}.jpg", jpegs[k])
    saved(
        tmp_path / "raw" / "mini_gld_train_split.csv", "user_id,image_id,class\n7,i0,100\n7,i1,101"
    )
    saved(tmp_path / "raw" / "mini_gld_test.csv", "image_id,class\ni2,102")
    train, [tested] = gldv2.load_data(cache_dir=tmp_path, gld23k=True)
    shapes = [record["image/decoded"].shape for record in train.create_tf_dataset_for_client("7")]
    assert shapes == [(20, 32, 3), (21, 32, 3)] and tested["class"].numpy().tolist() == [102]
    assert gldv2.load(tmp_path / "raw").fingerprint == gldv2.load(tmp_path / "gld23k").fingerprint
    with pytest.raises(FileNotFoundError, match="gld160k"):
        gldv2.load_data(cache_dir=tmp_path)


def test_examples_are_what_protobuf_reads():
    columns = {
        "big": np.array([[-(2**63), 2**63 - 1], [-1, 0]]),
        "bytes": np.array([[0, 127], [128, 255]], np.uint8),
        "floats": np.float32([[0.0] * 5000, [1.5] * 5000]),
        "text": np.array([b"", b"\0" * 20_000], object),
    }
    for row, proto in enumerate(examples.serialize(columns)):
        expected = example(**{name: column[row] for name, column in columns.items()})
        assert tf.train.Example.FromString(proto) == tf.train.Example.FromString(expected)


def test_a_prepared_file_is_the_same_data_and_is_never_overwritten(tmp_path):
    table = saved(tmp_path / "t.csv", "who,x,y\n" + "".join(f"{k % 2},{k},1\n" for k in range(9)))
    sources = [(table, {"client_column": "who"}), (write_snippets(tmp_path / "tff.sqlite"), {})]
    for source, options in sources:
        output = tmp_path / f"{source.stem}.prepared.sqlite"
        datasets.prepare(source, output, **options)
        original = datasets.load(source, **options).fingerprint
        assert datasets.load(output).fingerprint == original
        assert datasets.load(output, **options).fingerprint == original
        with pytest.raises(FileExistsError):
            datasets.prepare(source, output, **options)
        with pytest.raises(ValueError, match="leave label_column out"):
            datasets.load(output, label_column="x")
    with contextlib.closing(sqlite3.connect(output)) as database, database:
        database.execute("UPDATE fedsuite SET value = '2' WHERE key = 'format_version'")
    with pytest.raises(ValueError, match="newer fedsuite"):
        datasets.load(output)


def test_preparing_does_not_import_tensorflow(tmp_path):
    table = saved(tmp_path / "t.csv", "user,x,y\na,1,0\na,2,1\n")
    script = (
        "import sys; from fedsuite.cli.main import run; "
        "sys.exit(run(sys.argv[1:]) or 'tensorflow' in sys.modules)"
    )
    flags = ["prepare", f"--data={table}", f"--output={tmp_path / 'o.sqlite'}"]
    done = subprocess.run([sys.executable, "-c", script, *flags], capture_output=True, text=True)
    assert done.returncode == 0 and "--task=tabular" in done.stdout


def test_sampling_and_reading_ahead_touch_only_their_clients():
    counted, read = [], []
    clients = on_demand.on_demand(
        [str(k) for k in range(1000)],
        tf.TensorSpec([], tf.int64),
        lambda name: counted.append(name) or 2,
        lambda name: read.append(name) or np.array([int(name)] * 2),
    )
    parts = clients.sample_records(5, seed=0)
    assert (len(counted), read) == (3, [])
    datasets.ReadAhead(clients)(counted[:2]).result()
    assert read == counted[:2]
    pooled = clients.create_tf_dataset_from_all_clients(seed=0).head(6).read()
    np.testing.assert_array_equal(np.concatenate([part.read() for part in parts]), pooled)
    assert read == counted[:3]
