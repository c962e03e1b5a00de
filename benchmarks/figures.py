"""Draws a figure of docs/experiments.md, from a sweep in runs/ that resumes if it is stopped.

python benchmarks/figures.py stragglers
python benchmarks/figures.py optimizers --data=FOLDER_OF_FEMNIST
"""

import argparse
from pathlib import Path

from fedsuite import simulation

FIGURES = Path(__file__).parents[1] / "docs" / "figures"
OPTIMIZERS = ("fed_avg", "fed_avgm", "fed_adagrad", "fed_adam", "fed_yogi")

# The sweep, the metric that is drawn, and the setting that makes panels.
SWEEPS = {
    "stragglers": (
        {"straggler_share": [0.0, 0.5, 0.9], "preset": ["fedprox/fed_prox", "fedprox/fed_avg"]},
        "eval_train/loss",
        "straggler_share",
    ),
    "optimizers": (
        {
            "preset": [f"adaptive/{name}" for name in OPTIMIZERS],
            "seed": [0, 1, 2],
            "model": "2nn",
            "total_rounds": 200,
        },
        "eval/sparse_categorical_accuracy",
        None,
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("name", choices=SWEEPS)
    parser.add_argument("--data", default="synthetic")
    arguments = parser.parse_args()
    grid, metric, panels = SWEEPS[arguments.name]
    result = simulation.sweep(
        grid,
        data=arguments.data,
        output_dir=f"runs/{arguments.name}",
        on_trial=lambda trial, total: print(*trial[:3], flush=True),
    )
    runs = [trial.run.folder for trial in result.trials if trial.run]
    report = simulation.build_report(runs, metric=metric, panels=panels)
    FIGURES.mkdir(exist_ok=True)
    figure = next(iter(report.figures().values()))
    figure.savefig(FIGURES / f"{arguments.name}.png", dpi=150, bbox_inches="tight")
    print(next(iter(report.tables.values())).markdown())


if __name__ == "__main__":
    main()
