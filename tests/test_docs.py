"""The manual's Python examples and the scripts in `examples/` run, and its links lead somewhere."""

import asyncio
import json
import operator
import re
import runpy
from pathlib import Path

import pytest

import fedsuite

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(fedsuite, "configure", lambda **options: None)  # The suite has called it.


@pytest.mark.parametrize("page", [*filter(python_blocks, PAGES)], ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page):
    namespace = {"__name__": "__main__"}
    for block in python_blocks(page):
        exec(compile(block, page.name, "exec"), namespace)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs_and_prints_its_result(script, capsys):
    runpy.run_path(str(script), run_name="__main__")
    assert re.search(r"\d", capsys.readouterr().out)


def test_the_notebook_runs_inside_an_event_loop(tmp_path):
    cells = json.loads((ROOT / "examples/compare_algorithms.ipynb").read_text())["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")

    async def kernel():
        exec(code, {})

    asyncio.run(kernel())
    assert len(list(tmp_path.glob("runs/stragglers/*/model.keras"))) == 4


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_name_in_the_reference_exists():
    rows = re.findall(
        r"^\| `([\w.]+)` \|(.*)\|.*\|$", (ROOT / "docs/reference.md").read_text(), re.M
    )
    assert len(rows) > 10
    for module, names in rows:
        for path in (f"{module}.{name}" for name in re.findall(r"`(\w+)`", names)):
            assert operator.attrgetter(path)(fedsuite) is not None
