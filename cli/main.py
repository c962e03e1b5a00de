"""Picks the subcommand, and turns failures into one message."""

import importlib.metadata
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from ..simulation.options import not_among
from . import describe, evaluate, mesh, prepare, report, sweep, train
from .shell import plain_warnings

COMMANDS = {
    "train": train.COMMAND,
    "evaluate": evaluate.COMMAND,
    "prepare": prepare.COMMAND,
    "describe": describe.COMMAND,
    "sweep": sweep.COMMAND,
    "report": report.COMMAND,
    "mesh": mesh.COMMAND,
}
_INTERRUPTED = 130


def main() -> NoReturn:
    sys.exit(run(sys.argv[1:]))


def run(words: Sequence[str]) -> int:
    """Runs a command line, and returns its exit status."""
    name, *rest = words or ["--help"]
    try:
        if name in ("--help", "-h", "help"):
            print(_overview())
        elif name == "--version":
            print("fedsuite", importlib.metadata.version("fedsuite"))
        elif name in COMMANDS:
            with plain_warnings():
                COMMANDS[name](name, rest)
        else:
            raise ValueError(not_among("command", name, COMMANDS))
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ValueError, OSError) as error:
        print(f"fedsuite: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("fedsuite: stopped.", file=sys.stderr)
        return _INTERRUPTED
    return 0


def _overview() -> str:
    lines = [f"  {name:<10}{command.summary}" for name, command in COMMANDS.items()]
    footer = "`fedsuite COMMAND --help` shows a command's flags and an example."
    return "\n".join(["usage: fedsuite COMMAND [flags]", "", *lines, "", footer])
