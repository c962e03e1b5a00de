"""Data at full size: `python benchmarks/data.py [rounds] [prepare]`. Needs about 8 GB of disk.

rounds   A database like Stack Overflow's, of 350,000 training clients and over 10 million examples:
         the time to the end of the first round, a round from disk against one from memory, and the
         peak memory.
prepare  `fedsuite prepare` on a CSV file of 0.2 GB and on one of 2 GB.

Each measurement is a process of its own. Inputs are generated in a temporary folder, so they are
in the operating system's cache when they are read.
"""

import contextlib
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

_CLIENTS = {"train": (350_000, 30), "test": (200_000, 5), "heldout": (38_000, 30)}  # and mean size
_ROUNDS = {"stackoverflow_word": 4, "stackoverflow_tag": 60}


def write_database(folder: Path) -> int:
    """TFF's layout, with no manifest. Its rows are 4,096 synthetic sentences, over and over."""
    from fedsuite.datasets import examples, stackoverflow

    data = stackoverflow.synthetic(40, num_words=10_000, num_tags=500)
    pool = examples.serialize(data.train.create_tf_dataset_from_all_clients(0).head(4096).read())
    (folder / "stackoverflow.word_count").write_text("".join(f"{w} 1\n" for w in data.words))
    (folder / "stackoverflow.tag_count").write_text(json.dumps(dict.fromkeys(data.tags, 1)))
    rng = np.random.default_rng(0)
    with contextlib.closing(sqlite3.connect(folder / "stackoverflow.sqlite")) as database:
        database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
            "CREATE TEMP TABLE pool (proto BLOB);"
            "CREATE TABLE examples (split_name TEXT, client_id TEXT, "
            "serialized_example_proto BLOB);"
            "CREATE TABLE client_metadata (client_id TEXT, split_name TEXT, num_examples INTEGER);"
            "CREATE INDEX by_client ON examples (split_name, client_id);"
        )
        database.executemany("INSERT INTO pool VALUES (?)", zip(pool))
        for split, (count, mean) in _CLIENTS.items():
            sizes = np.rint(mean * rng.lognormal(-0.5, 1, count)).clip(1, 2048).astype(int)
            rows = [(f"{k:08}", split, size) for k, size in enumerate(sizes.tolist())]
            database.executemany("INSERT INTO client_metadata VALUES (?, ?, ?)", rows)
        copied = database.execute(
            "INSERT INTO examples SELECT split_name, client_id, proto FROM client_metadata AS c "
            "CROSS JOIN pool ON pool.rowid > c.rowid * 61 % 2048 "
            "AND pool.rowid <= c.rowid * 61 % 2048 + num_examples"
        )
        database.commit()
        return copied.rowcount


def time_rounds(task: str, folder: str, started: str) -> None:
    """Runs in the child, as `fedsuite train` does, and then plays further rounds twice."""
    from fedsuite import simulation
    from fedsuite.cli.shell import start_tensorflow

    start_tensorflow(10)
    found = {}

    def note_first(progress: simulation.Progress) -> None:
        if progress.state.round_num == 1:
            found["first round, CPU s"] = time.process_time()
            found["first round, wall s"] = time.time() - float(started)

    experiment = simulation.Experiment(
        task=task, data=folder, total_rounds=2, output_dir=f"{folder}/{task}"
    )
    last = simulation.train(experiment, note_first)
    object.__setattr__(last.trainer.experiment, "total_rounds", 10**6)  # so that it reads ahead

    def play() -> np.ndarray:
        began, state = np.array([time.process_time(), time.perf_counter()]), last.state
        for _ in range(_ROUNDS[task]):
            state, _ = last.trainer.step(state)
        return ([time.process_time(), time.perf_counter()] - began) / _ROUNDS[task]

    disk, memory = play(), play()  # the second time, every client is in the cache
    found |= {"a round from disk, CPU s": disk[0], "from memory, CPU s": memory[0]}
    found |= dict(zip(["CPU ratio", "wall ratio"], disk / memory, strict=True))
    print(task, {name: round(float(value), 3) for name, value in found.items()})


def write_table(path: Path, size: float) -> int:
    """Rows of a client (of 10,000, interleaved), 16 numbers, a category and a text label."""
    rng = np.random.default_rng(0)
    lines = [
        f"c{rng.integers(10_000)},{','.join(f'{x:.5f}' for x in rng.normal(size=16))},"
        f"town{rng.integers(5)},class{rng.integers(10)}\n"
        for _ in range(50_000)
    ]
    block = "".join(lines)
    repeats = int(np.ceil(size / len(block)))
    with path.open("w") as file:
        file.write(f"client_id,{','.join(f'x{k}' for k in range(16))},town,label\n")
        file.writelines([block] * repeats)
    return repeats * len(lines)


def measure(*words: object, quiet: bool = False) -> str:
    output = subprocess.DEVNULL if quiet else None
    child = subprocess.Popen([sys.executable, *map(str, words)], stdout=output)
    _, status, used = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{words} failed.")
    return f"{used.ru_utime + used.ru_stime:.1f} CPU s, peak {used.ru_maxrss * 1024 / 1e6:.0f} MB"


def rounds(folder: Path) -> None:
    # In a child: a process's peak memory starts from that of its parent.
    measure(__file__, "--write", folder)
    for task in _ROUNDS:
        print("  in all:", measure(__file__, "--time", task, folder, time.time()), flush=True)


def prepare(folder: Path) -> None:
    for size in (0.2e9, 2e9):
        rows, output = write_table(folder / "table.csv", size), folder / f"{size}.sqlite"
        flags = f"--data={folder / 'table.csv'}", f"--output={output}"
        used = measure("-m", "fedsuite", "prepare", *flags, quiet=True)
        print(f"prepare {size / 1e9:g} GB, {rows:,} rows: {used}", flush=True)


_SECTIONS: dict[str, Callable[[Path], None]] = {"rounds": rounds, "prepare": prepare}

if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--write", place]:
            print(f"{write_database(Path(place)):,} examples")
        case ["--time", *arguments]:
            time_rounds(*arguments)
        case names:
            for name in names or _SECTIONS:
                with tempfile.TemporaryDirectory() as place:
                    _SECTIONS[name](Path(place))
