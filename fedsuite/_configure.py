"""The one place that changes process-wide settings."""

import os


def configure(*, threads_per_lane: int = 1, logical_cpus: int = 1, quiet: bool = True) -> None:
    """Tunes TensorFlow for simulation. Optional; call it before importing TensorFlow.

    Environment variables that are already set are left as they are.

    Args:
        threads_per_lane: Threads one operation may use. One is fastest when every core has a
            client of its own; raise it when there are more cores than clients a round.
        logical_cpus: Splits the CPU into this many devices, to try a mesh without one.
        quiet: Hides TensorFlow's own log lines.

    Raises:
        RuntimeError: TensorFlow has already run an operation, which fixes these settings.
    """
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    if quiet:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(threads_per_lane)
    if logical_cpus > 1:
        import importlib

        importlib.import_module("fedsuite.mesh").set_logical_devices_to_at_least(
            "CPU", logical_cpus
        )
