"""TensorBoard's event files."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from . import run_folder
from .metrics_file import Row, read_rows

FOLDER = "tensorboard"
_PREFIX = "events.out.tfevents."


class EventFile:
    """A new file in `folder`. Writing a step again replaces it and all later ones."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        seconds, rest = divmod(time.time_ns(), 10**9)  # TensorBoard reads files in name order.
        self._path = folder / f"{_PREFIX}{seconds}.fedsuite.{rest:09d}"
        self._last_step: int | None = None
        with self._failing_clearly():
            self._records = tf.io.TFRecordWriter(str(self._path))
        self._add(file_version="brain.Event:2")

    def write(self, values: Mapping[str, Any], step: int) -> None:
        """Numbers become scalars, and arrays histograms. Anything else is passed over."""
        if self._last_step is None or step <= self._last_step:
            self._add(step=step, session_log={"status": "START"})
        self._last_step = step
        summary = tf.compat.v1.Summary()
        for tag, value in values.items():
            array = np.asarray(value)
            if array.dtype.kind not in "biuf":
                continue
            if array.ndim:
                finite = array[np.isfinite(array)].astype(np.float64)
                summary.MergeFromString(tf.raw_ops.HistogramSummary(tag=tag, values=finite).numpy())
            else:
                summary.value.add(tag=tag, simple_value=float(array))
        self._add(step=step, summary=summary)

    def close(self) -> None:
        with self._failing_clearly():
            self._records.close()

    def _add(self, **fields: Any) -> None:
        event = tf.compat.v1.Event(wall_time=time.time(), **fields)
        with self._failing_clearly():
            self._records.write(event.SerializeToString())
            self._records.flush()

    @contextlib.contextmanager
    def _failing_clearly(self) -> Iterator[None]:
        try:
            yield
        except tf.errors.OpError as error:
            raise OSError(f"Could not write {self._path}: {error.message}.") from error


@contextlib.contextmanager
def run_events(folder: Path, is_synthetic: bool) -> Iterator[Callable[[Row], None]]:
    """Makes a run's events anew from its `metrics.csv`, and gives the function that adds a row."""
    for stale in (folder / FOLDER).glob(f"{_PREFIX}*.fedsuite.*"):
        stale.unlink()
    suffix = " (synthetic data)" if is_synthetic else ""
    with contextlib.closing(EventFile(folder / FOLDER)) as events:

        def add(row: Row) -> None:
            numbers = {}
            for name in row.keys() - {"round"}:
                with contextlib.suppress(TypeError, ValueError):
                    numbers[name + suffix] = float(row[name])
            events.write(numbers, int(row["round"]))

        for row in read_rows(folder / run_folder.METRICS):
            add(row)
        yield add
