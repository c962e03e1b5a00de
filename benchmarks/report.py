"""From `speed.py`'s results to figures and Markdown."""

import statistics
from collections.abc import Callable, Iterable
from typing import Any

from harness import CONTESTANTS
from tables import table
from workloads import POOL_SIZE, WARM_UP_ROUNDS, WORKLOADS

Run = dict[str, Any]
PEERS = [key for key, contestant in CONTESTANTS.items() if contestant.peer]


def timed(run: Run) -> list[float]:
    return run["seconds"][WARM_UP_ROUNDS:]


def seconds(run: Run) -> float:
    return statistics.median(timed(run))


def speedup(run: Run | None, rivals: Iterable[Run | None]) -> float | None:
    """How many times faster than the fastest rival. Cohorts differ, so only shared rounds count."""
    pairs = (list(zip(timed(run), timed(rival), strict=False)) for rival in rivals if run and rival)
    medians = [list(map(statistics.median, zip(*both, strict=True))) for both in pairs if both]
    return min((theirs / ours for ours, theirs in medians), default=None)


def seconds_cell(run: Run) -> str:
    if not timed(run):
        return f"capped at {run['capped_at']:g} s"
    return f"{seconds(run):#.3g}" + (f" (capped: {len(timed(run))} timed)" * bool(run["capped_at"]))


def entries_of(results: dict[str, Any]) -> dict[str, dict[str, Any]]:
    found = results["workloads"]
    return {workload.title: found[name] for name, workload in WORKLOADS.items() if name in found}


def markdown(results: dict[str, Any]) -> str:
    entries = entries_of(results)
    versions = {k: run["version"] for e in entries.values() for k, run in e["runs"].items()}
    present = [key for key in CONTESTANTS if key in versions]
    ours = [key for key in present if key not in PEERS]

    def grid(title: str, keys: list[str], cell: Callable[[Run, Any], str], *more: list[str]) -> str:
        rows = [
            [name, *(cell(e["runs"][key], e) if key in e["runs"] else "" for key in keys)]
            for name, e in entries.items()
        ]
        return table(title, ["workload", *(CONTESTANTS[key].title for key in keys)], [*rows, *more])

    def ratios(title: str, rivals: list[str]) -> str:
        def ratio(run: Run | None, entry: Any) -> float | None:
            return speedup(run, map(entry["runs"].get, rivals))

        means = [[ratio(e["runs"].get(key), e) for e in entries.values()] for key in ours]
        last = [_times(all(column) and statistics.geometric_mean(column)) for column in means]
        return grid(title, ours, lambda run, e: _times(ratio(run, e)), ["geometric mean", *last])

    def share(run: Run, entry: Any) -> str:
        rates = [n / s for n, s in zip(run["examples"][WARM_UP_ROUNDS:], timed(run), strict=True)]
        flops = entry["facts"]["flops_per_example"]
        return f"{statistics.median(rates) * flops / results['peak_flops']:.0%}" if rates else ""

    def start(run: Run, _: Any) -> str:
        return f"{run['first_round_seconds']:.1f}" if run["seconds"] else f"> {run['capped_at']:g}"

    peers = ", ".join(CONTESTANTS[key].title for key in present if key in PEERS) or "none was run"
    libraries = ", ".join(
        f"{CONTESTANTS[key].title} {versions[key]}"
        for key in present
        if key in ["fedsuite", *PEERS]
    )
    parts = [
        f"{results['hardware']}; float32 matrix products peak at "
        f"{results['peak_flops'] / 1e9:.0f} GFLOP/s. {libraries}.\n",
        grid("Seconds a round (median, after warm-up)", present, lambda r, _: seconds_cell(r)),
        ratios(f"Times faster than the fastest peer ({peers})", PEERS),
        ratios("Times faster than TFF", ["tff"]),
        grid("Share of the peak (nominal FLOPs: skipped work can pass 100%)", present, share),
        grid("Seconds from process start to the end of the first round", present, start),
        grid("Peak memory, MiB", present, lambda r, _: f"{r['peak_bytes'] / 2**20:,.0f}"),
        grid(
            "The faster setting",
            [key for key in present if len(CONTESTANTS[key].settings) > 1],
            lambda run, _: run["setting"].lstrip("-"),
        ),
        table(
            f"The work (a pool of {POOL_SIZE} clients)",
            ["workload", "parameters", "clients a round", "examples a client", "timed rounds"],
            [[name, *_work(entry)] for name, entry in entries.items()],
        ),
    ]
    return "\n".join(parts)


def _times(ratio: float | None) -> str:
    return f"{ratio:.2f}x" if ratio else ""


def _work(entry: dict[str, Any]) -> list[str]:
    facts, sizes = entry["facts"], entry["facts"]["client_sizes"]
    return [
        f"{facts['model']['parameters']:,}",
        str(facts["clients_per_round"]),
        f"{statistics.mean(sizes):.0f} ({min(sizes)} to {max(sizes):,})",
        str(max((len(timed(run)) for run in entry["runs"].values()), default=0)),
    ]
