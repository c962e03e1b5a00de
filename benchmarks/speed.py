"""Times fedsuite, TFF, pfl and FedJAX on the same seeded synthetic workloads. Needs Linux.

    python benchmarks/speed.py
    python benchmarks/speed.py --contestants=fedsuite,tff --workloads=2nn,tag

Contestants run one after another, each peer in an environment that is made on first use. Results
are added to a JSON file, from which a Markdown report and an SVG chart are drawn beside it.
"""

import argparse
import json
import math
import os
import re
import signal
import sys
import tempfile
import timeit
from pathlib import Path
from typing import Any

import harness
import numpy as np
import report
from chart import draw_chart
from harness import CONTESTANTS, Contestant
from tables import names_from
from workloads import CLIENTS_PER_ROUND, POOL_SIZE, WARM_UP_ROUNDS, WORKLOADS, Job

_SAME_WORK = ("data", "clients_per_round")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--workloads", **names_from(WORKLOADS, WORKLOADS))
    add("--contestants", **names_from(CONTESTANTS, CONTESTANTS))
    add("--rounds", type=int, help="timed rounds; by default more for the faster workloads")
    add("--clients-per-round", type=int, default=CLIENTS_PER_ROUND)
    add("--timeout", type=float, help="seconds a run may take; by default 600, or 30 for FedJAX")
    add("--output", type=Path, default=harness.HERE / "results/speed.json", help="the JSON file")
    add("--missing", action="store_true", help="run only what the file lacks")
    add("--render", action="store_true", help="run nothing: only draw the file again")
    arguments = parser.parse_args()
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not 1 <= arguments.clients_per_round <= POOL_SIZE:
        parser.error(f"--clients-per-round must be from 1 to {POOL_SIZE}")
    if arguments.render and not arguments.output.exists():
        parser.error(f"there is no {arguments.output} to render")
    return arguments


def describe_hardware() -> str:
    info = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", info)
    vectors = [title for flag, title in [("avx512f", "AVX-512"), ("avx2", "AVX2")] if flag in info]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    cores = f"{len(os.sched_getaffinity(0))} cores of {name[1] if name else os.uname().machine}"
    return ", ".join([cores, *vectors[:1], f"{memory:.0f} GiB"])


def measure_peak_flops(size: int = 2048) -> float:
    """The best rate of a large float32 matrix product on all cores."""
    matrix = np.random.default_rng(0).random((size, size), np.float32)
    other, out = matrix.copy(), matrix.copy()
    return (
        2 * size**3 / min(timeit.repeat(lambda: np.matmul(matrix, other, out), number=1, repeat=9))
    )


def run_best(
    contestant: Contestant, job: Job, facts: dict[str, Any], timeout: float | None
) -> dict[str, Any]:
    """The result of its fastest setting. Once one is capped, it is too far behind to try more."""
    results = []
    for setting in contestant.settings:
        result = harness.run(contestant, setting, job, timeout or contestant.timeout)
        harness.check(result, job, facts)
        shown = report.seconds_cell(result)
        print(f"{job.workload.title}, {contestant.title} {setting}: {shown}", file=sys.stderr)
        results.append(result)
        if result["capped_at"]:
            break
    return min(results, key=lambda r: math.inf if r["capped_at"] else report.seconds(r))


def measure(arguments: argparse.Namespace, results: dict[str, Any]) -> bool:
    """Adds to `results` and its file. Returns whether every contestant passed the checks."""
    hardware = describe_hardware()
    if results.setdefault("hardware", hardware) != hardware:
        sys.exit(f"{arguments.output} is from {results['hardware']}. Choose another --output.")
    results["peak_flops"] = max(results.get("peak_flops", 0), measure_peak_flops())
    versions, passed = {}, True
    for name in arguments.workloads:
        entry = results["workloads"].get(name, {"facts": None, "runs": {}})
        wanted = [
            c for c in arguments.contestants if not (arguments.missing and c in entry["runs"])
        ]
        if not wanted:
            continue
        with tempfile.TemporaryDirectory() as folder:
            rounds = WARM_UP_ROUNDS + (arguments.rounds or WORKLOADS[name].rounds)
            job = Job(Path(folder), name, rounds, arguments.clients_per_round)
            facts = harness.export(job)
            if entry["runs"] and any(entry["facts"][key] != facts[key] for key in _SAME_WORK):
                sys.exit(
                    f"{arguments.output} has {name} on other clients. Choose another --output."
                )
            results["workloads"][name] = entry = entry | {"facts": facts}
            for key in wanted:
                contestant = CONTESTANTS[key]
                entry["runs"].pop(key, None)
                try:
                    if contestant.peer not in versions:
                        versions[contestant.peer] = harness.prepare(contestant)
                    result = run_best(contestant, job, facts, arguments.timeout)
                    entry["runs"][key] = result | {"version": versions[contestant.peer]}
                except RuntimeError as error:
                    print(f"{contestant.title} failed on {name}: {error}", file=sys.stderr)
                    passed = False
                arguments.output.write_text(json.dumps(results, indent=1) + "\n")
    return passed


def main() -> None:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that contestants are ended too.
    path = arguments.output
    path.parent.mkdir(parents=True, exist_ok=True)
    results = json.loads(path.read_text()) if path.exists() else {"version": 1, "workloads": {}}
    passed = arguments.render or measure(arguments, results)
    text = report.markdown(results)
    path.with_suffix(".md").write_text(text)
    draw_chart(results, path.with_suffix(".svg"))
    print(text)
    if not passed:
        sys.exit("Some contestants failed, and are left out; the causes are printed above.")


if __name__ == "__main__":
    main()
