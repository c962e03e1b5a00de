"""Aggregators on FEMNIST when a fifth of the clients send their update times -10.

python benchmarks/robustness.py FEMNIST_FOLDER
"""

import sys
import tempfile

import fedsuite as fs

SETTINGS = {"model": "2nn", "clients_per_round": 20, "total_rounds": 200, "rounds_per_eval": 200}
FAULTY = {"faulty_share": 0.2}
AGGREGATORS = ["mean", "median", "trimmed_mean", "geometric_median", "krum", "multi_krum"]
CASES = {
    "mean, no faults": {},
    **{name: FAULTY | {"aggregator": name} for name in AGGREGATORS},
    "trimmed_mean at 0.4": FAULTY | {"aggregator": "trimmed_mean", "trim_fraction": 0.4},
}


def accuracy(data: str, **settings: object) -> float:
    with tempfile.TemporaryDirectory() as folder:
        experiment = fs.simulation.Experiment(data=data, output_dir=folder, **SETTINGS, **settings)
        return fs.simulation.train(experiment).row["eval/sparse_categorical_accuracy"]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    fs.configure()
    for name, settings in CASES.items():
        print(f"{name:<22}{accuracy(sys.argv[1], **settings):.1%}", flush=True)
