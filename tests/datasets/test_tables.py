import csv
import gzip
import io
import json

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image

from fedsuite import datasets
from fedsuite.datasets.readers import table_files
from support.data_files import field

TABLE = """client_id,size,town,label,split
007,1.5,Köln,yes,train
7,2.5,NA,no,train
NA,5,Köln,no,train
007,4,Oslo,yes,test
"""
ROWS = [row | {"size": float(row["size"])} for row in csv.DictReader(io.StringIO(TABLE))]


@pytest.fixture
def load(tmp_path):
    def load(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return datasets.load(tmp_path / name, **options)

    return load


def parquet(rows, metadata=None):
    table = pyarrow.Table.from_pylist(rows).replace_schema_metadata(metadata)
    pyarrow.parquet.write_table(table, buffer := io.BytesIO())
    return buffer.getvalue()


def test_ids_are_text_and_numbers_are_scaled_by_the_training_split(load):
    data = load(TABLE)
    assert field(data.train, "y") == {"007": [1], "7": [0], "NA": [0]}
    assert data.label_names == ["no", "yes"]
    assert data.feature_names == ["size", "town=köln", "town=na", "town=oslo"]
    scaled = (4 - 3) / np.std([1.5, 2.5, 5])
    np.testing.assert_allclose(field(data.test, "x")["007"], [[scaled, 0, 0, 1]], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", TABLE.replace(",", ";").replace(".", ",")),
        ("t.csv", "sep=;\n" + TABLE.replace(",", ";")),
        ("t.tsv", TABLE.replace(",", "\t").encode("utf-16")),
        ("t.csv", TABLE.replace(",", ", ")),
        ("t.csv", "\ufeff" + TABLE.replace("\n", "\r\n")),
        ("t.csv", TABLE.replace("\n", "\r")),
        ("t.csv", TABLE.upper().replace("CLIENT_ID", "Client ID")),
        ("t.csv", "Visits, 2024,,,\n\n" + TABLE.replace("\n", "\n,,,,\n\n")),
        ("t.csv", TABLE.replace("\n", ",\n").replace("yes", "Yes.", 1)),
        ("t.csv", "".join(f"{k or ''},{line}\n" for k, line in enumerate(TABLE.splitlines()))),
        ("t.csv.gz", gzip.compress(TABLE.encode())),
        ("t.jsonl", "\n\n".join(json.dumps(dict(reversed(row.items()))) for row in ROWS)),
        ("t.parquet", parquet(ROWS)),
    ],
    ids=lambda value: "",
)
def test_a_table_saved_another_way_is_the_same_data(load, name, content):
    assert load(content, name).fingerprint == load(TABLE).fingerprint
    assert load(TABLE.replace("2.5", "2.6")).fingerprint != load(TABLE).fingerprint


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (TABLE, {"label_column": "lable"}, "no column 'lable'.*Did you mean 'label'"),
        (TABLE.replace("client_id", "who"), {}, "needs client_column.*'who'"),
        (TABLE.replace("2.5,", ""), {}, "row 3 has 4 cells, but the header has 5"),
        (TABLE.replace("2.5", "2,5"), {}, "row 3 has 6 cells"),
        (TABLE.replace("2.5", ""), {}, "row 3: the column 'size' has no value"),
        (TABLE.replace("2.5", "inf"), {}, "row 3: the column 'size' holds 'inf'"),
        (TABLE.replace("2.5", "1e39"), {}, "row 3: .*not a finite number"),
        (TABLE.replace("2.5", '"2,500"'), {}, "row 3: .*'2,500'.*thousands"),
        (TABLE.replace("2.5", '"2,5"'), {}, "row 2: .*'1.5'.*decimal comma"),
        (TABLE.replace("\n7,", "\n,"), {}, "row 3: the column 'client_id' has no value"),
        (TABLE.replace("no", "N/A", 1), {}, "row 3: the label is missing"),
        (TABLE.replace("Oslo", '"Oslo'), {}, "row 5: .*quotes"),
        (TABLE.replace("test", "later"), {}, "row 5: the split is 'later'"),
        (TABLE.replace("town", "Size"), {}, "'size' and 'Size' have one name"),
        (TABLE + "Total,13,x,y,test\n", {}, "row 6 looks like a row of totals"),
        (TABLE.encode("cp1252"), {}, "not UTF-8"),
        (TABLE, {"test_share": 0.5}, "its own test split"),
        ("", {}, "holds no records"),
    ],
    ids=lambda value: "",
)
def test_a_bad_table_is_named_and_leaves_nothing(load, home, content, options, message):
    with pytest.raises(ValueError, match=f"t.csv.*{message}"):
        load(content, **options)
    assert all(path.suffix == ".lock" for path in home.rglob("prepared/*"))


def test_a_drawn_split_has_exact_sizes_and_does_not_follow_a_pattern(load, monkeypatch, tmp_path):
    content = "user,x,y\n" + "".join(f"{k % 2},{k},{k // 2 % 5}\n" for k in range(400))
    data = load(content + "once,0,0\n")
    tested = field(data.test, "y")
    assert {client: len(y) for client, y in tested.items()} == {"0": 40, "1": 40}
    assert set(tested["0"]) == set(range(5)) and "80 of 401 records" in data.description
    monkeypatch.setattr(table_files, "_ROWS_A_CHUNK", 7)
    assert field(load(content + "once,0,0\n", cache_dir=tmp_path).test, "y") == tested


def test_clients_of_one_record_are_held_out_whole(load):
    data = load("user,x,y\n" + "".join(f"{k},{k},{k / 4}\n" for k in range(10)))
    assert (len(data.train.client_ids), len(data.test.client_ids)) == (8, 2)
    assert not data.label_names and "read as numbers" in data.description


def test_text_gets_vocabularies_of_the_training_split_by_users(load):
    rows = "a,Go go go!,x,train\nb,Stop!,x,train\nb,,x,train\n\nb,unseen,z,test\n"
    data = load("user,said,label,split\n" + rows, text_column="said")
    assert (data.words, data.tags) == (["!", "go", "stop"], ["x"])
    assert "blank rows left out: 1; rows without text left out: 1" in data.description


def test_the_hugging_face_copy_of_shakespeare_keeps_its_spaces(load):
    text = "To be, or not to be"
    rows = [("A", text[k : k + 8], text[k + 8]) for k in range(len(text) - 8)]
    csv.writer(content := io.StringIO()).writerows(
        [("character_id", "x", "y"), *rows, ("A", "Who goes", " ")]
    )
    data = load(content.getvalue(), kind="shakespeare")
    found = field(data.train, "snippets")["A"] + field(data.test, "snippets")["A"]
    assert sorted(found) == [text.encode(), b"Who goes "]


def test_the_hugging_face_copy_of_femnist(load):
    pixels = np.random.default_rng(0).integers(256, size=(28, 28), dtype=np.uint8)
    Image.fromarray(pixels).save(png := io.BytesIO(), "PNG")
    row = {"image": {"bytes": png.getvalue()}, "writer_id": "f0", "hsf_id": 0, "character": 61}
    data = load(parquet([row] * 2), "train-0.parquet")
    assert field(data.train, "label") == {"f0": [61]}
    np.testing.assert_allclose(field(data.train, "pixels")["f0"], [pixels / 255], rtol=1e-6)
    with pytest.raises(ValueError, match=r"t\.parquet, row 2: `label` holds 62"):
        load(parquet([row, row | {"character": 62}]), "t.parquet")
    with pytest.raises(ValueError, match=r"t\.parquet is cut short"):
        load(parquet([row] * 2)[:-20], "t.parquet")
