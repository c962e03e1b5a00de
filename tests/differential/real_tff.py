"""Runs cases under real TFF, in the Python of its own environment."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from pathlib import Path


def run_under_tff(python, *arguments):
    """What `python *arguments` prints."""
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    with tempfile.TemporaryFile("w+") as log:
        # TFF's worker outlives it and holds pipes open: hence a file, and a group to end.
        child = subprocess.Popen(
            [python, *arguments], env=environment, stdout=log, stderr=log, start_new_session=True
        )
        try:
            child.wait()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
        log.seek(0)
        output = log.read()
    if child.returncode != 0:
        raise RuntimeError(f"TFF failed under {python}:\n{output[-4000:]}")
    return output


def observe_in_tff(python, names):
    """What `observe` returns for each of `names` under real TFF, with every tensor whole."""
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result")
        run_under_tff(python, "-m", __name__, result, *names)
        return pickle.loads(result.read_bytes())


def _main(result, *names):
    import tensorflow as tf
    import tensorflow_federated as tff

    from .observe import observe

    # TFF asks for its EMNIST batches in whichever order they are ready, and has no switch for it.
    any_order_map = tf.data.Dataset.map

    def ordered_map(dataset, function, num_parallel_calls=None, deterministic=None, name=None):
        return any_order_map(dataset, function, name=name)

    tf.data.Dataset.map = ordered_map
    Path(result).write_bytes(pickle.dumps({name: observe(tff, name) for name in names}))


if __name__ == "__main__":
    _main(*sys.argv[1:])
