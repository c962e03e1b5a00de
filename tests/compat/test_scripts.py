"""TFF-style scripts print the same numbers here as under real TFF, with only the import changed.

With `FEDSUITE_TFF_PYTHON` naming the Python of TFF's environment, they run there too, and so does
the bridge. `recorded.json` holds what they printed there; `FEDSUITE_RECORD=1` renews it.
"""

import json
import lzma
import os
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from differential.real_tff import run_under_tff

HERE = Path(__file__).parent
SCRIPTS = sorted(HERE.glob("scripts/*.py"))
RECORDED = HERE / "recorded.json"
TFF_PYTHON = os.environ.get("FEDSUITE_TFF_PYTHON")
TFF_PYTHON = TFF_PYTHON and Path(TFF_PYTHON).absolute()
needs_tff = pytest.mark.skipif(not TFF_PYTHON, reason="FEDSUITE_TFF_PYTHON is not set")


@pytest.fixture(scope="module")
def cache(shared_data, tmp_path_factory):
    """The official-layout files, unpacked as TFF would have left them."""
    folder = tmp_path_factory.mktemp("cache")
    for packed in (shared_data / "official").glob("*.sqlite.lzma"):
        (folder / packed.stem).write_bytes(lzma.decompress(packed.read_bytes()))
    return folder


@pytest.fixture
def arguments(script, request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return [str(request.getfixturevalue("cache"))] if "sys.argv" in script.read_text() else []


def numbers_in(output):
    lines = [line.split()[1:] for line in output.splitlines() if line.startswith("RESULT")]
    return [float(word) for line in lines for word in line]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_a_script_prints_what_it_printed_under_tff(script, arguments, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script), *arguments])
    runpy.run_path(str(script), run_name="__main__")
    expected = json.loads(RECORDED.read_text())[script.stem]
    np.testing.assert_allclose(numbers_in(capsys.readouterr().out), expected, rtol=1e-5)


@needs_tff
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_the_recording_is_what_tff_prints(script, arguments):
    ours = "from fedsuite import compat as tff"
    Path("script.py").write_text(
        script.read_text().replace(ours, "import tensorflow_federated as tff")
    )
    found = numbers_in(run_under_tff(TFF_PYTHON, "script.py", *arguments))
    recorded = json.loads(RECORDED.read_text())
    if os.environ.get("FEDSUITE_RECORD"):
        recorded[script.stem] = found
        RECORDED.write_text(json.dumps(recorded, indent=1, sort_keys=True) + "\n")
    assert found and np.allclose(found, recorded[script.stem], rtol=1e-5)


@needs_tff
def test_every_task_trains_under_tffs_own_runtime():
    losses = numbers_in(run_under_tff(TFF_PYTHON, HERE / "bridged_tasks.py"))
    before, after = np.reshape(losses, (-1, 2)).T
    assert len(before) == 7 and np.all(after < before)
