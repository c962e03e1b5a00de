"""The one place that changes process-wide settings."""

import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Iterator

from ._postponed import postponed

# Keras imports these for audio files and image galleries. They are a quarter of a run's start-up.
_UNUSED_BY_TRAINING = ("matplotlib.patches", "matplotlib.pyplot", "scipy.signal")


def configure(*, threads_per_op: int = 1, logical_cpus: int = 1, quiet: bool = True) -> None:
    """Tunes TensorFlow for simulation. Optional; call it before importing TensorFlow.

    Environment variables that are already set are left as they are.

    Args:
        threads_per_op: Threads that one operation may use. One is fastest when every core has a
            client of its own. With more cores than clients a round, 0 shares them out evenly.
        logical_cpus: Splits the CPU into this many devices, to try a mesh without one.
        quiet: Hides TensorFlow's own log lines.

    Raises:
        RuntimeError: TensorFlow has already run an operation, which fixes these settings.
    """
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    if quiet:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with contextlib.ExitStack() as importing:
        if "tensorflow" not in sys.modules:
            importing.enter_context(_never_collected())
            importing.enter_context(postponed(_UNUSED_BY_TRAINING))
        if quiet:
            importing.enter_context(_stderr_discarded())
        import tensorflow as tf

    if quiet:
        tf.get_logger().setLevel("ERROR")
    tf.config.threading.set_intra_op_parallelism_threads(threads_per_op)
    if logical_cpus > 1:
        mesh = importlib.import_module("fedsuite.mesh")
        mesh.set_logical_devices_to_at_least("CPU", logical_cpus)


@contextlib.contextmanager
def _never_collected() -> Iterator[None]:
    """Modules live for good. Scanning them for garbage is a tenth of a run's start-up."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if enabled:
            gc.enable()


@contextlib.contextmanager
def _stderr_discarded() -> Iterator[None]:
    """TensorFlow's C++ writes its first lines before it reads any log level."""
    sys.stderr.flush()
    original = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
