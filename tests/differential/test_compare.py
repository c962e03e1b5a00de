"""The comparison must be able to fail."""

import numpy as np
import pytest
from differential.compare import Observation, disagreements, read_recording
from differential.observe import NAMES

TENSOR = np.random.RandomState(1).normal(size=(300, 70)).astype(np.float32)


def one_entry_off():
    changed = TENSOR.copy()
    changed[123, 45] += 0.01
    return changed


@pytest.mark.parametrize(
    "wrong", [one_entry_off(), TENSOR * 1.0001, TENSOR + 1e-4, TENSOR[::-1], TENSOR[:, ::-1]]
)
def test_a_digest_shows_about_the_same_error_as_the_whole_tensor(wrong):
    found, expected = Observation.of(wrong), Observation.of(TENSOR)
    assert len(found.digest().values) == 16
    assert 0.5 < found.digest().error(expected.digest()) / found.error(expected) < 2
    assert disagreements({"w": found.digest()}, {"w": expected.digest()}, 1e-5)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"a": [10**9 + 1]}, {"a": [10**9]}),
        ({"a": np.int32(1)}, {"a": np.int64(1)}),
        ({"a": [[1.0]]}, {"a": [1.0]}),
        ({"a": np.nan}, {"a": 1.0}),
        ({"a": 1e-9}, {"a": 0.0}),
        ({}, {"a": 1}),
        ({"batches/1": 1}, {}),
        ({"a": 1, "b": 1}, {"b": 1, "a": 1}),
    ],
)
def test_differences_are_reported(ours, theirs):
    ours, theirs = ({k: Observation.of(v) for k, v in side.items()} for side in (ours, theirs))
    assert len(disagreements(ours, theirs, 1e-5)) == 1
    assert disagreements(theirs, theirs, 0) == []


def test_every_recorded_weight_moves_far_more_than_its_rounding():
    recording = read_recording()
    assert list(recording) == NAMES
    changes = [each for case in recording.values() for each in case.values() if each.rounding]
    assert len(changes) > 100
    assert max(each.rounding / np.linalg.norm(each.values) for each in changes) < 1e-2
