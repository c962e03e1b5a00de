import asyncio
import collections
import logging

import numpy as np
import pytest
import tensorflow as tf

from fedsuite.compat import program
from support import events

Pair = collections.namedtuple("Pair", "z a")


def release(manager, *keys_and_values):
    for key, value in keys_and_values:
        asyncio.run(manager.release(value, key))


@pytest.mark.parametrize("mode", program.CSVSaveMode)
def test_the_csv_file_has_the_bytes_that_tff_0_87_writes(tmp_path, mode):
    path = tmp_path / "new" / "metrics.csv"
    manager = program.CSVFileReleaseManager(path, mode)
    assert path.read_bytes() == b"key\r\n"
    first = {"z": np.float32(0.1), "a": {"y": tf.constant(3), "b": ()}, "l": [1, 2.5]}
    second = {"new": True, "arr": np.float32([[1.5, 2], [3, 4]]), "nt": Pair(1, 2), "by": b"x"}
    release(manager, (0, first | {"t": 'a,"b"', "n": None}), (1, second), (5, {"z": 1}))
    kept = (
        b"key,a/y,l/0,l/1,n,t,z,arr,by,new,nt/z,nt/a\r\n"
        b'0,3,1,2.5,,"a,""b""",0.10000000149011612,,,,,\r\n'
    )
    later = b"""1,,,,,,,"[[1.5, 2.0], [3.0, 4.0]]",b'x',True,1,2\r\n5,,,,,,1,,,,,\r\n"""
    assert path.read_bytes() == kept + later
    reopened = program.CSVFileReleaseManager(path, mode)
    release(reopened, (1, {"z": -2}))
    assert path.read_bytes() == kept + b"1,,,,,,-2,,,,,\r\n"
    release(reopened, (0, {"q": 1}))
    assert path.read_bytes() == b"key,q\r\n0,1\r\n"


def test_a_row_cut_off_by_a_kill_is_dropped_and_text_is_no_formula(tmp_path):
    path = tmp_path / "metrics.csv"
    path.write_bytes(b"round,note\r\n11,'=a\r\n1")
    release(program.CSVFileReleaseManager(path, key_fieldname="round"), (12, {"note": "=b"}))
    assert path.read_bytes() == b"round,note\r\n11,'=a\r\n12,'=b\r\n"


def test_another_file_and_a_clashing_key_are_refused_with_nothing_lost(tmp_path):
    path = tmp_path / "metrics.csv"
    path.write_text("step,loss\n1,2\n")
    with pytest.raises(ValueError, match="has no column 'key'"):
        program.CSVFileReleaseManager(path)
    with pytest.raises(ValueError, match="has its own step"):
        release(program.CSVFileReleaseManager(path, key_fieldname="step"), (0, {"step": 7}))
    assert path.read_text() == "step,loss\n1,2\n"


def test_tensorboard_sees_each_step_once_after_a_restart(tmp_path):
    values = [(step, {"a": {"loss": step}, "text": "x", "none": None}) for step in range(4)]
    release(program.TensorBoardReleaseManager(tmp_path), *values)
    again = {"a": {"loss": tf.constant(0.5)}, "sizes": np.array([1, 2, np.nan])}
    release(program.TensorBoardReleaseManager(tmp_path), (2, again))
    assert events.scalars(tmp_path) == {"a/loss": [(0, 0), (1, 1), (2, 0.5)]}
    histogram = events.loaded(tmp_path).Histograms("sizes")[0].histogram_value
    assert (histogram.num, histogram.sum) == (2, 3)


def test_memory_and_logging(caplog):
    memory = program.MemoryReleaseManager()
    release(memory, (2, {"a": [1]}), (1, 5))
    assert list(memory.values().items()) == [(2, {"a": [1]}), (1, 5)]
    with caplog.at_level(logging.INFO, "absl"):
        release(program.LoggingReleaseManager(), (3, {"loss": 0.5}))
    assert "key 3: {'loss': 0.5}" in caplog.text
