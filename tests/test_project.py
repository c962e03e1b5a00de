"""The layout, the wheel, and what importing does."""

import ast
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
_TASK_LAYER = {"datasets", "mesh", "models", "baselines", "preprocessing", "tasks"}
MAY_IMPORT = {
    "fedsuite": set(),
    "datasets": set(),
    "mesh": set(),
    "models": {"mesh"},
    "baselines": {"datasets", "models"},
    "preprocessing": {"baselines", "models"},
    "tasks": _TASK_LAYER,
    "engine": {"mesh", "models", "datasets", "baselines"},
    "learning": {"engine", "mesh", "models"},
    "simulation": _TASK_LAYER | {"engine", "learning"},
    "cli": _TASK_LAYER | {"engine", "learning", "simulation"},
    "compat": _TASK_LAYER | {"learning", "simulation"},
}


def python(script, **options):
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, **options
    )
    assert result.returncode == 0, result.stderr
    return result


def folders_imported_by(path):
    depth = len(path.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level == depth:
            names = [node.module] if node.module else [alias.name for alias in node.names]
            yield from (name.partition(".")[0] for name in names)
        elif isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            names = (
                [node.module] if isinstance(node, ast.ImportFrom) else [a.name for a in node.names]
            )
            yield from (f"absolute {name}" for name in names if name.split(".")[0] in MAY_IMPORT)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_imports_go_one_way(folder):
    for path in (ROOT / folder).rglob("*.py"):
        assert set(folders_imported_by(path)) <= MAY_IMPORT[folder] | {folder}, path


def test_the_wheel_holds_every_file_of_the_source(tmp_path):
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"][
        "package-dir"
    ]
    assert set(folders.values()) == set(MAY_IMPORT)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    expected = set()
    for package, folder in folders.items():
        copy = shutil.copytree(
            ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
        files = [path.relative_to(copy) for path in copy.rglob("*") if path.is_file()]
        expected |= {f"{package.replace('.', '/')}/{file}" for file in files}
    python("from setuptools import build_meta; build_meta.build_wheel('dist')", cwd=tmp_path)
    (wheel,) = (tmp_path / "dist").iterdir()
    assert {n for n in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in n} == expected


def test_importing_is_lazy_and_a_round_needs_no_configuration():
    python(
        """
import os, sys
for name in ("TF_ENABLE_ONEDNN_OPTS", "TF_CPP_MIN_LOG_LEVEL"):
    os.environ.pop(name, None)
import fedsuite as fs
assert "tensorflow" not in sys.modules
task = fs.tasks.create_tag_prediction_task(fs.baselines.ClientSpec(1, 50), use_synthetic_data=True)
process = fs.learning.build_weighted_fed_avg(task.model_fn, fs.learning.optimizers.build_sgdm())
_, metrics = process.next(process.initialize(), task.datasets.sample_train_clients(2))
assert metrics["client_work"]["train"]["num_examples"] > 0
assert "TF_ENABLE_ONEDNN_OPTS" not in os.environ
assert sys.modules["tensorflow"].config.threading.get_intra_op_parallelism_threads() == 0
"""
    )


def test_what_configure_postpones_still_works():
    python(
        """
import sys
import fedsuite as fs
fs.configure()
import keras, numpy as np
assert not {"matplotlib.pyplot", "scipy.signal"} & set(sys.modules)
keras.visualization.plot_image_gallery(np.zeros((1, 4, 4, 3)), show=False)
import matplotlib.pyplot
from scipy import signal
assert matplotlib.pyplot.__file__ and signal.convolve([1, 1], [1, 1]).tolist() == [1, 2, 1]
assert keras.src.utils.audio_dataset_utils.signal.resample is signal.resample
"""
    )
