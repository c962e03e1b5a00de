"""Run folders with made-up numbers."""

import csv
import json

SETTINGS = {
    "task": "emnist_character",
    "data": "official",
    "algorithm": "fed_avg",
    "client_learning_rate": 0.1,
    "server_learning_rate": 1.0,
    "seed": 0,
}


def learning_rows(rounds=4, offset=0.0):
    """Loss `1 / round + offset`; on even rounds, accuracy `round / 10 + offset`."""
    rows = []
    for number in range(1, rounds + 1):
        row = {"round": number, "seconds": 0.5, "train/loss": 1 / number + offset}
        row |= {"train/num_examples": 40, "finalizer/update_non_finite": 0}
        row |= {"clients/sampled": 4, "clients/dropped": 0, "clients/non_finite": 0}
        row |= {"bytes/up": 1000, "bytes/down": 3000}
        if number % 2 == 0:
            row |= {"eval/accuracy": number / 10 + offset, "eval/num_examples": 100}
        rows.append(row)
    return rows


def write_run(folder, rows=None, **settings):
    rows = learning_rows() if rows is None else rows
    settings = SETTINGS | {"total_rounds": len(rows), "output_dir": str(folder)} | settings
    source = settings["data"]
    data = {"description": source, "is_synthetic": source == "synthetic", "fingerprint": source}
    description = {"format_version": 1, "settings": settings, "data": data, "devices": "cpu:2"}
    folder.mkdir(parents=True)
    (folder / "run.json").write_text(json.dumps(description | {"versions": {"fedsuite": "0.1.0"}}))
    with (folder / "metrics.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, {"round": None} | {name: None for r in rows for name in r})
        writer.writeheader()
        writer.writerows(rows)
    return folder
