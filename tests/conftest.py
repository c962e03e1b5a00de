import random
import signal
from pathlib import Path

import pytest

import fedsuite

fedsuite.configure(logical_cpus=4)
# A shell's background job starts with Ctrl-C ignored, and several tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def same_first_weights():
    """Keras's initializers take their seeds from `random`, whatever ran before."""
    random.seed(0)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real records, which is not part of the repository."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("real records are not beside this checkout (../shared/data)")
    return folder
