import os

import pytest
from differential.compare import digests, disagreements, read_recording
from differential.observe import NAMES, observe, tolerance
from differential.real_tff import observe_in_tff

from fedsuite import compat as tff

TFF_PYTHON = os.environ.get("FEDSUITE_TFF_PYTHON")
RECORDED = read_recording()


@pytest.mark.parametrize("name", NAMES)
def test_agrees_with_the_recording_of_tff(name):
    assert disagreements(digests(observe(tff, name)), RECORDED[name], tolerance(name)) == []


@pytest.mark.skipif(not TFF_PYTHON, reason="FEDSUITE_TFF_PYTHON does not name a Python with TFF")
@pytest.mark.parametrize("name", NAMES)
def test_agrees_with_live_tff_in_every_weight(name):
    theirs = observe_in_tff(TFF_PYTHON, [name])[name]
    assert disagreements(observe(tff, name), theirs, tolerance(name)) == []
    assert disagreements(digests(theirs), RECORDED[name], tolerance(name)) == []
