"""Aggregators on FEMNIST when a fifth of the clients send their update times -10.

python benchmarks/robustness.py FEMNIST_FOLDER
"""

import sys
import tempfile

import fedsuite as fs

SETTINGS = {"model": "2nn", "clients_per_round": 20, "total_rounds": 100, "rounds_per_eval": 100}
AGGREGATORS = ["mean", "median", "trimmed_mean", "geometric_median", "krum", "multi_krum"]


def accuracy(data: str, **settings: object) -> float:
    with tempfile.TemporaryDirectory() as folder:
        experiment = fs.simulation.Experiment(data=data, output_dir=folder, **SETTINGS, **settings)
        return fs.simulation.train(experiment).row["eval/sparse_categorical_accuracy"]


if __name__ == "__main__":
    fs.configure()
    print(f"{'mean, no faults':<18}{accuracy(sys.argv[1]):.1%}", flush=True)
    for name in AGGREGATORS:
        print(
            f"{name:<18}{accuracy(sys.argv[1], aggregator=name, faulty_share=0.2):.1%}", flush=True
        )
