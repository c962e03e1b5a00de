import copy
import os
import tracemalloc

import numpy as np
import pytest

from fedsuite.learning import ClientMemory, client_memory


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(client_memory, "_folder", lambda: str(tmp_path))
    return tmp_path


def entry(value):
    """100 bytes."""
    return [np.full((4, 6), value, np.float32), np.int32(value), np.zeros((0, 2), bool)]


def assert_holds(memory, expected):
    assert sorted(memory) == sorted(expected) and len(memory) == len(expected)
    for name, arrays in memory.items():
        for found, wanted in zip(arrays, entry(expected[name]), strict=True):
            np.testing.assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize("budget", [0, 450, 10**6])
def test_every_older_memory_stays_as_it_was(budget):
    rng, history = np.random.default_rng(0), [(ClientMemory(), {})]
    for value in range(30):
        older, expected = history[rng.integers(len(history))]
        writer, names = older.writer(budget), {f"../{n}" for n in rng.integers(12, size=4)}
        for name in names:
            writer.put(name, entry(value))
        memory = writer.finish()
        writer.put("after the end", entry(0))
        assert set(memory.changed_since(older)) == names
        assert memory.resident_bytes == 100 * min(len(memory), budget // 100)
        history.append((memory, expected | dict.fromkeys(names, value)))
    for memory, expected in history:
        assert_holds(memory, expected)


def test_files_go_with_the_last_memory_that_holds_them(folder):
    old = ClientMemory.from_items([(name, entry(1)) for name in "abc"], budget=100)
    writer = old.writer(100)
    writer.put("c", entry(2))
    new = writer.finish()
    duplicate = copy.deepcopy(new)
    del writer
    assert len(os.listdir(folder)) == 3
    del old
    assert len(os.listdir(folder)) == 2
    del new
    assert not os.listdir(folder)
    assert_holds(duplicate, {"a": 1, "b": 1, "c": 2})


def test_an_entry_cannot_be_changed_from_outside():
    arrays = entry(1)
    memory = ClientMemory.from_items([("a", arrays)])
    arrays[0][:] = 5
    with pytest.raises(ValueError, match="read-only"):
        memory.get("a")[0][:] = 5
    assert_holds(memory, {"a": 1})
    assert memory.get("b") is None and "a" in memory


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_rebuilding_holds_one_entry_at_a_time():
    items = ((str(n), [np.zeros(10**6, np.uint8)]) for n in range(20))
    assert peak_bytes(lambda: ClientMemory.from_items(items, budget=0)) < 4 * 10**6


def test_a_round_among_100_000_clients_copies_little():
    memory = ClientMemory.from_items((str(n), []) for n in range(100_000))

    def one_round():
        writer = memory.writer()
        for n in range(10):
            writer.put(str(n), [])
        assert len(writer.finish().changed_since(memory)) == 10

    assert peak_bytes(one_round) < 100_000


def test_a_folder_that_cannot_be_written_is_explained(folder):
    folder.rmdir()
    with pytest.raises(OSError, match="TMPDIR"):
        ClientMemory.from_items([("a", entry(1))], budget=0)
