"""What the commands share: the terminal, and starting TensorFlow."""

import contextlib
import importlib
import logging
import os
from collections.abc import Iterable, Iterator, Sequence

from absl import logging as absl_logging
from rich.console import Console


def console(*, stderr: bool = False) -> Console:
    """Prints text as it is: a path or a client id is never read as markup."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns, never wrapped or cut: a narrow terminal would hide the values."""
    lines = [list(map(str, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        text = "  ".join(map(str.ljust, line, widths)).rstrip()
        console().print(text, style=None if number else "bold")


def start_tensorflow(clients_at_once: int | None = None) -> None:
    """Tunes TensorFlow. With at least two cores for each client, the cores are shared out."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    spare = clients_at_once is not None and cores >= 2 * clients_at_once
    importlib.import_module("fedsuite").configure(threads_per_op=0 if spare else 1)


@contextlib.contextmanager
def plain_warnings() -> Iterator[None]:
    """Shows logged warnings as plain lines above the progress bar."""
    logger, handler = absl_logging.get_absl_logger(), _Warnings(logging.WARNING)
    logger.addHandler(handler)
    propagated, logger.propagate = logger.propagate, False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = propagated


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        console(stderr=True).print(f"warning: {record.getMessage()}", style="yellow")
