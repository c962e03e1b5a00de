import concurrent.futures
import hashlib
import http.server
import lzma
import threading

import pytest

from fedsuite.datasets import official, shakespeare, stackoverflow
from support.data_files import archive, example, field, write_database, write_snippets

PACKED = "/shakespeare.sqlite.lzma"
WORDS = "stackoverflow.word_count.tar.bz2"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path not in self.server.files:
            return self.send_error(404)
        content = self.server.files[self.path]
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: self.server.hang_up_after])

    def log_message(self, *args):
        pass


@pytest.fixture
def server(home, tmp_path_factory, monkeypatch):
    database = write_snippets(tmp_path_factory.mktemp("served") / "data.sqlite")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {PACKED: lzma.compress(database.read_bytes())}
        server.requests, server.hang_up_after = [], None
        counts = {"word_count": b"the 9\nzoo 2\n", "tag_count": b'{"r": 1, "go": 2}'}
        for kind, content in counts.items():
            name = f"stackoverflow.{kind}"
            server.files[f"/{name}.tar.bz2"] = packed = archive(name, content)
            monkeypatch.setitem(stackoverflow._SHA256, name, hashlib.sha256(packed).hexdigest())
        monkeypatch.setattr(official, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def stored(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"]
    return sorted(str(path.relative_to(folder)) for path in files)


def test_many_callers_cause_one_download(server, home):
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        for train, test in pool.map(lambda _: shakespeare.load_data(), range(3)):
            assert (train.client_ids, field(test, "snippets")) == (["a", "b"], {"a": [b"four"]})
    assert server.requests == [PACKED]
    assert stored(home) == [".cache/fedsuite/shakespeare.sqlite"]


def test_a_terminal_shows_progress(server, monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    shakespeare.load_data()
    shown = capsys.readouterr()
    assert "Downloading shakespeare.sqlite.lzma" in shown.err and shown.out == ""


@pytest.mark.parametrize("by_variable", [False, True])
def test_one_folder_holds_everything(server, home, tmp_path, monkeypatch, by_variable):
    text = dict.fromkeys(["creation_date", "tags", "title", "tokens", "type"], b"")
    rows = [(split, split, example(score=0, **text)) for split in ["train", "heldout", "test"]]
    database = write_database(tmp_path / "posts.sqlite", rows)
    server.files["/stackoverflow.sqlite.lzma"] = lzma.compress(database.read_bytes())
    cache = tmp_path / "new" / "cache"
    if by_variable:
        monkeypatch.setenv("FEDSUITE_CACHE_DIR", str(cache))
    cache_dir = None if by_variable else str(cache)
    data = stackoverflow.load("official", cache_dir=cache_dir)
    assert (data.words, data.tags) == (["the", "zoo"], ["go", "r"])
    splits = stackoverflow.load_data(cache_dir)
    assert [split.client_ids for split in splits] == [["train"], ["heldout"], ["test"]]
    assert stackoverflow.load_word_counts(cache_dir, vocab_size=1) == {"the": 9}
    assert list(stackoverflow.load_tag_counts(cache_dir).items()) == [("go", 2), ("r", 1)]
    assert (len(server.requests), len(stored(cache)), stored(home)) == (3, 3, [])


def test_what_tff_fetched_is_reused(server, home):
    write_snippets(home / ".tff" / "shakespeare.sqlite", [("theirs", b"")])
    (home / ".keras" / "datasets").mkdir(parents=True)
    (home / ".keras" / "datasets" / WORDS).write_bytes(server.files[f"/{WORDS}"])
    assert shakespeare.load_data()[0].client_ids == ["theirs"]
    assert stackoverflow.load_word_counts() == {"the": 9, "zoo": 2}
    assert server.requests == []


def test_a_download_that_tff_left_unfinished_is_named(server, home):
    path = write_snippets(home / ".tff" / "shakespeare.sqlite")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match=f"{path} is cut short.* Delete it"):
        shakespeare.load_data()


@pytest.mark.parametrize(
    ("content", "hang_up_after", "message"),
    [
        (lambda good: good, 100, "Cannot download"),
        (lambda good: None, None, "404"),
        (lambda good: good[:100], None, "cut short"),
        (lambda good: b"<html>Sign in</html>", None, "not an LZMA file"),
        (lambda good: lzma.compress(b"some text"), None, "not a SQLite database"),
    ],
)
def test_a_failed_download_leaves_nothing_and_can_be_repeated(
    server, home, content, hang_up_after, message
):
    good = server.files.pop(PACKED)
    server.hang_up_after = hang_up_after
    if content(good):
        server.files[PACKED] = content(good)
    with pytest.raises((OSError, ValueError), match=message) as caught:
        shakespeare.load_data()
    assert PACKED in str(caught.value) and stored(home) == []
    server.files[PACKED], server.hang_up_after = good, None
    assert shakespeare.load_data()[0].client_ids == ["a", "b"]


def test_checksums_are_enforced(server, home):
    other = archive("stackoverflow.word_count", b"other 1")
    (home / ".keras" / "datasets").mkdir(parents=True)
    (home / ".keras" / "datasets" / WORDS).write_bytes(other)
    good, server.files[f"/{WORDS}"] = server.files[f"/{WORDS}"], other
    with pytest.raises(OSError, match="wrong checksum"):
        stackoverflow.load_word_counts()
    assert stored(home / ".cache") == []
    server.files[f"/{WORDS}"] = good
    assert stackoverflow.load_word_counts() == {"the": 9, "zoo": 2}
    (home / ".cache" / "fedsuite" / WORDS).write_bytes(other)
    with pytest.raises(ValueError, match="not the official file"):
        stackoverflow.load_word_counts()


def test_no_network_says_what_to_do(home):
    with pytest.raises(OSError, match=r"Cannot download .*refused\)\. Check the network"):
        shakespeare.load("official")
    assert stored(home) == []


def test_a_cache_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match=r"Cannot write to the cache folder .*file/cache"):
        shakespeare.load_data(tmp_path / "file" / "cache")
