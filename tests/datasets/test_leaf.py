import gzip
import json

import numpy as np
import pytest

from fedsuite import datasets
from fedsuite.datasets import emnist
from support.data_files import arrays, field

IMAGE = np.linspace(0, 1, 784).round(3).tolist()


def shard(**labels):
    users = {user: {"x": [IMAGE] * len(y), "y": y} for user, y in labels.items()}
    return {"users": list(users), "num_samples": [99] * len(users), "user_data": users}


def write(folder, files):
    for name, content in {"test/0.json": shard(a=[4]), **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        raw = content if isinstance(content, bytes) else json.dumps(content).encode()
        (folder / name).write_bytes(gzip.compress(raw) if name.endswith("json.gz") else raw)
    return folder


def test_shards_are_merged_and_writers_sorted(tmp_path):
    write(tmp_path, {"train/0.json": shard(c=[61, 1.0], none=[]), "train/1.json": shard(a=[10])})
    train = emnist.load(tmp_path).train
    assert list(field(train, "label").items()) == [("a", [10]), ("c", [61, 1])]
    [record] = train.create_tf_dataset_for_client("a")
    np.testing.assert_array_equal(record["pixels"], np.float32(IMAGE).reshape(28, 28))
    digits = emnist.load(tmp_path, only_digits=True).train
    assert field(digits, "label") == {"c": [1]} and len(arrays(digits, "c")["pixels"]) == 1


def test_the_fingerprint_follows_the_data_and_not_the_files(tmp_path):
    both = shard(a=[1], b=[2])
    same = [
        {"train/0.json": both},
        {"Train/X.JSON": b"\xef\xbb\xbf" + json.dumps(both, indent=1).encode()},
        {"train/0.json.gz": shard(b=[2]), "train/1.json": shard(a=[1])},
        {
            "train/0.json": both,
            "train/0.json.gz": both,
            "train/._0.json": b"\0",
            "train/a.txt": b"",
        },
    ]
    different = [{"train/0.json": shard(a=[1], b=[3])}, {"train/0.json": shard(a=[1], c=[2])}]
    found = [
        emnist.load(write(tmp_path / str(k), files)).fingerprint
        for k, files in enumerate(same + different)
    ]
    assert len(set(found[:4])) == 1 and len(set(found)) == 3


def user(x, y):
    return {"user_data": {"w": {"x": x, "y": y}}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(shard(w=[1])).encode()[:500], "cut short"),
        (b"[" * 100_000, "not valid JSON"),
        ({**shard(w=[1]), "users": ["w", "w"]}, "'w' more than once"),
        ([1], "not a LEAF file"),
        ({**shard(w=[1]), "users": ["w", "lost"]}, "lists the user 'lost'"),
        (shard(first=[1]), "also in .*0.json"),
        (user([IMAGE], [1, 2]), "same length"),
        (user(["To be"], ["o"]), "user 'w', example 1 has the fields text"),
        (user([[0.0] * 60], [1]), r"features of shape \(60,\)"),
        (user([IMAGE, IMAGE[1:]], [1, 1]), "all of one length"),
        (user([IMAGE, [255] * 784], [1, 1]), "example 2: `pixels` holds 255"),
        (user([[None] * 784], [1]), "`pixels` holds nan"),
        (user([IMAGE], [float("nan")]), "user 'w', example 1: `label` holds nan"),
        (shard(w=[62]), "`label` holds 62"),
        (shard(w=[1.5]), "`label` holds 1.5"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_shard_is_named(tmp_path, content, message):
    write(tmp_path, {"train/0.json": shard(first=[1]), "train/1.json": content})
    with pytest.raises(ValueError, match=f"train/1.json.*{message}"):
        emnist.load(tmp_path)


def test_a_lone_split_is_divided_and_that_is_said(tmp_path):
    write(tmp_path, {"test/0.json": shard(a=list(range(10)))})
    for source in [tmp_path, tmp_path / "test", tmp_path / "test" / "0.json"]:
        data = emnist.load(source)
        [train], [test] = field(data.train, "label").values(), field(data.test, "label").values()
        assert (len(test), sorted(train + test)) == (2, list(range(10)))
        assert "2 of 10 records were drawn for testing" in data.description


def test_windows_are_joined_into_the_text_they_slide_over(tmp_path):
    text = "".join(np.random.default_rng(0).choice(list("abc d"), 500))

    def windows(text):
        return user([text[k : k + 80] for k in range(len(text) - 80)], list(text[80:]))

    data = datasets.shakespeare.load(
        write(tmp_path, {"train/0.json": windows(text[:400]), "test/0.json": windows(text[400:])})
    )
    assert b"".join(field(data.train, "snippets")["w"]).decode() == text[:400]
    assert field(data.test, "snippets") == {"w": [text[400:].encode()]}


@pytest.mark.parametrize(
    ("x", "y", "tags"),
    [
        (["1", "Mon", "NO_QUERY", "w", "Hi there!", "training"], 1, ["1"]),
        ("Hi there!", {"subreddit": "a"}, []),
        ([["<BOS>", "hi", "there"], ["!", "<EOS>", "<PAD>"]], {"target_tokens": []}, []),
    ],
)
def test_tweets_and_comments_become_sentences(tmp_path, x, y, tags):
    data = datasets.load(
        write(tmp_path, dict.fromkeys(["train/0.json", "test/0.json"], user([x], [y])))
    )
    assert field(data.train, "tokens") == {"w": [b"hi there !"]}
    assert (data.words, data.tags) == (["!", "hi", "there"], tags)


def test_data_without_digits_cannot_be_digits_only(tmp_path):
    with pytest.raises(ValueError, match="train holds no digits"):
        emnist.load(write(tmp_path, {"train/0.json": shard(a=[10])}), only_digits=True)
