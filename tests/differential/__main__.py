"""Records real TFF for the default tests, or compares every number with it in full.

python benchmarks/peers/make_env.py tff
PYTHONPATH=tests python -m differential record .venv-tff/bin/python [CASE ...]
PYTHONPATH=tests python -m differential live .venv-tff/bin/python [CASE ...]
"""

import argparse
import sys

import fedsuite

from .compare import RECORDING, digests, disagreements, read_recording, write_recording
from .real_tff import observe_in_tff


def record(theirs):
    from .observe import NAMES

    cases = read_recording() if RECORDING.exists() else {}
    cases.update({name: digests(observations) for name, observations in theirs.items()})
    write_recording({name: cases[name] for name in NAMES if name in cases})
    print(f"Recorded {len(theirs)} cases in {RECORDING}")
    return 0


def live(theirs):
    from .observe import observe, tolerance

    print(f"{'largest relative error':36}{'others':>10}{'change':>10}{'beyond rounding':>17}")
    faults = []
    for name, expected in theirs.items():
        ours = observe(fedsuite.compat, name)
        faults += [f"{name}: {line}" for line in disagreements(ours, expected, tolerance(name))]
        pairs = [(ours[path], expected[path]) for path in expected if path in ours]
        others = max(a.error(b) for a, b in pairs if not b.rounding)
        change, beyond = (
            max((a.error(b, beyond_rounding=flag) for a, b in pairs if b.rounding), default=0)
            for flag in (False, True)
        )
        print(f"{name:36}{others:10.1e}{change:10.1e}{beyond:17.1e}", flush=True)
    print("\n".join(faults) or "fedsuite agrees with TFF.")
    return int(bool(faults))


def main():
    modes = {"record": record, "live": live}
    parser = argparse.ArgumentParser(
        "differential", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("mode", choices=modes)
    parser.add_argument("python", help="the Python of an environment that has TFF")
    parser.add_argument("cases", nargs="*", help="all of them if none is named")
    arguments = parser.parse_args()
    fedsuite.configure()
    from .observe import NAMES

    if unknown := set(arguments.cases) - set(NAMES):
        parser.error(f"unknown cases {sorted(unknown)}; there are {NAMES}")
    return modes[arguments.mode](observe_in_tff(arguments.python, arguments.cases or NAMES))


sys.exit(main())
