"""Times fedsuite alone away from the benchmark's plain round, and checks how it scales.

    python benchmarks/width.py
    python benchmarks/width.py --sections=cases,cohorts --workloads=cnn,word

The workloads are those of `speed.py`. Sampling and preprocessing are timed; tracing is not.
"""

import argparse
from pathlib import Path

from tables import names_from
from workloads import WORKLOADS

import fedsuite

# Each section is a function of `sections.py`; these are the workloads it runs by default.
SECTIONS = {
    "cases": ["2nn", "tag"],
    "cohorts": ["2nn", "tag"],
    "client_sizes": ["2nn", "tag"],
    "vocabulary": ["tag"],
    "lanes": list(WORKLOADS),
    "real_data": list(WORKLOADS),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--sections", **names_from(SECTIONS, SECTIONS))
    add("--workloads", **names_from(WORKLOADS, []))
    add("--rounds", type=int, help="timed rounds of each measurement; by default 2 to 10")
    add(
        "--data",
        type=Path,
        default=Path(__file__).resolve().parents[2] / "shared/data/official",
        help="a folder of files in TFF's layout, for real_data",
    )
    arguments = parser.parse_args()
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    fedsuite.configure()
    import sections  # It loads TensorFlow, which `configure` must do first.

    for section in arguments.sections:
        if section == "real_data" and not arguments.data.is_dir():
            print(f"Skipped real_data: there is no folder {arguments.data}.")
            continue
        names = arguments.workloads or SECTIONS[section]
        benches = [sections.bench_of(name, arguments.rounds) for name in names]
        more = [arguments.data] if section == "real_data" else []
        print(getattr(sections, section)(benches, *more), flush=True)


if __name__ == "__main__":
    main()
