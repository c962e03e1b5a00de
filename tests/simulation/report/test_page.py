import base64
import itertools
import math
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from markdown_it import MarkdownIt

from fedsuite.simulation.report import build_report, drawing, leave_page, read_table, write_table
from fedsuite.simulation.report.markup import Estimate, Table
from support.run_folders import learning_rows, write_run

AWKWARD = ["<script>x</script>", r"$\frac{a$ & 5%", "=1+1", "_a|*b*", "[x](y) www.a.org"]
TASK = "emnist_character"


class Page(HTMLParser):
    """The tags, the text of each cell, and the texts of each figure."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.cells, self.figures, self._in_cell = set(), [], [], False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self._in_cell = tag == "td"
        if tag == "img":
            source = dict(attributes)["src"].removeprefix("data:image/svg+xml;base64,")
            texts = ElementTree.fromstring(base64.b64decode(source)).findall(".//{*}text")
            self.figures.append([text.text for text in texts])

    def handle_data(self, data):
        if self._in_cell and data.strip():
            self.cells.append(data)


def losses(*values):
    return [{"round": number, "train/loss": value} for number, value in enumerate(values, 1)]


def results(report, task=TASK):
    return report.tables[f"{task}-results"].rows


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_seeds_make_one_curve_with_a_band_against_rounds_seconds_and_bytes(tmp_path):
    for seed, offset in enumerate([0.0, 0.1, 0.2]):
        write_run(tmp_path / str(seed), learning_rows(4, offset), seed=seed, tensorboard=seed > 0)
    report = build_report(tmp_path)
    figures = report.figures()
    for axis, x in {"rounds": [2, 4], "seconds": [1, 2], "bytes": [8000, 16000]}.items():
        (axes,) = figures[f"{TASK}-eval_accuracy-{axis}"].axes
        (line,), (band,) = axes.lines, axes.collections
        np.testing.assert_allclose(line.get_data(), [x, [0.3, 0.5]])
        heights = np.unique(band.get_paths()[0].vertices[:, 1].round(9))
        np.testing.assert_allclose(heights, [0.2, 0.4, 0.6])
    (row,) = results(report)
    assert (row["seeds"], row["seconds"], row["megabytes"]) == (3, 2.0, 0.016)
    assert row["eval/accuracy"] == pytest.approx((0.5, 0.1))


def test_an_unfinished_seed_shortens_the_mean_and_one_with_no_rounds_is_only_listed(tmp_path):
    for seed, rounds in enumerate([8, 4, 0]):
        write_run(tmp_path / str(seed), learning_rows(rounds), seed=seed, total_rounds=8)
    (row,) = results(build_report(tmp_path))
    assert (row["status"], row["seeds"], row["rounds"]) == ("2 of 3 unfinished", 2, 4)
    assert row["eval/accuracy"] == (0.4, 0.0)


def test_repeats_of_a_seed_and_other_data_or_tasks_are_never_averaged(tmp_path):
    write_run(tmp_path / "first")
    write_run(tmp_path / "again")
    write_run(tmp_path / "made_up", data="synthetic", seed=1)
    write_run(tmp_path / "text", task="shakespeare_character", seed=2)
    report = build_report(tmp_path, tmp_path / "first")
    assert [row["run"] for row in results(report)] == [
        "data=official, again",
        "data=official, first",
        "data=synthetic (synthetic)",
    ]
    assert [row["data"] for row in results(report)] == ["official", "official", "SYNTHETIC"]
    assert len(results(report, "shakespeare_character")) == 1


def test_labels_name_just_enough_and_the_table_of_differences_names_all(tmp_path):
    for name, rate in [("yogi", 0.01), ("adam", 0.003)]:
        write_run(tmp_path / name, server_optimizer=name, server_learning_rate=rate)
    header, *rows = build_report(tmp_path).tables[f"{TASK}-differences"].lines()
    assert header == ["run", "data", "server_learning_rate", "server_optimizer"]
    assert rows[0] == ["server_optimizer=adam", "official", "0.003", "adam"]


def test_a_grid_is_a_heat_map_of_training_loss_with_its_diverged_cell_marked(tmp_path):
    for client, server in itertools.product([0.1, 1.0, 10.0], [1.0, 2.0]):
        rows = losses(math.nan if client * server == 20 else client + server)
        rows[0]["eval/accuracy"] = client
        rates = {"client_learning_rate": client, "server_learning_rate": server}
        write_run(tmp_path / f"{client}-{server}", rows, **rates)
    axes = build_report(tmp_path).figures()[f"{TASK}-heat_map"].axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == tuple(rates)
    assert [tick.get_text() for tick in axes.get_xticklabels()] == ["0.1", "1", "10"]
    cells = {text.get_position(): text.get_text() for text in axes.texts}
    assert [[cells[x, y] for x in range(3)] for y in range(2)] == [
        ["1.1", "2", "11"],
        ["2.1", "3", "diverged"],
    ]
    assert [patch.get_xy() for patch in axes.patches if not patch.get_fill()] == [(-0.5, -0.5)]


def test_panels_share_one_legend_and_a_diverged_curve_does_not_set_the_scale(tmp_path):
    for algorithm, share in itertools.product(["fed_avg", "fed_prox"], [0.0, 0.9]):
        rows = losses(2, 1e30, math.inf) if (algorithm, share) == ("fed_avg", 0.9) else losses(2, 1)
        settings = {"algorithm": algorithm, "straggler_share": share, "total_rounds": 2}
        write_run(tmp_path / f"{algorithm}{share}", rows, **settings)
    figure = build_report(tmp_path, panels="straggler_share").figures()[f"{TASK}-train_loss-rounds"]
    titles = [axes.get_title() for axes in figure.axes]
    assert titles == ["straggler_share=0", "straggler_share=0.9"]
    assert legend(figure) == ["fed_avg (some diverged)", "fed_prox"]
    assert figure.axes[1].get_ylim() == pytest.approx((0.95, 2.05))


def test_many_curves_name_only_the_best_and_long_ones_are_averaged(tmp_path):
    for number in range(12):
        rows = losses(*[20 - number, 22 - number] * 1000)
        write_run(tmp_path / str(number), rows, client_batch_size=number)
    report = build_report(tmp_path)
    assert results(report)[0]["run"] == "client_batch_size=11"
    figure = report.figures()[f"{TASK}-train_loss-rounds"]
    assert legend(figure) == [f"client_batch_size={n}" for n in range(2, 12)] + ["2 more"]
    assert figure.axes[0].lines[0].get_ydata().tolist() == [19] * 1000


@pytest.mark.parametrize("column", ["privacy/epsilon", "privacy/nominal_epsilon"])
def test_nominal_privacy_and_the_spread_over_clients(tmp_path, column):
    rows = [{"round": n, column: n / 2} for n in (1, 2)]
    folder = write_run(tmp_path / "run", rows, privacy_seed=987654)
    write_table(folder / "clients.csv", [{"client": f"c{n}", "loss": n} for n in range(10)])
    report = build_report(folder)
    assert results(report)[0]["privacy/nominal_epsilon"] == 1.0
    assert report.tables[f"{TASK}-spread"].rows[0]["worst decile"].mean == 9
    assert report.tables[f"{TASK}-worst_clients"].rows[0]["client"] == "c9"
    worst_to_best = report.figures()[f"{TASK}-loss-clients"].axes[0].lines[0].get_ydata()
    assert worst_to_best[::20].tolist() == [9, 8, 7, 6, 5, 4, 3, 2, 1, 0, 0]
    assert "no guarantee" in report.html()
    assert "987654" not in report.html()


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """A saved report on synthetic runs whose names and clients are full of markup."""
    home = tmp_path_factory.mktemp("awkward")
    for name in AWKWARD:
        folder = write_run(home / "runs" / name.replace("/", ""), losses(2, 1), data="synthetic")
        write_table(folder / "clients.csv", [{"client": name, "loss": 1}])
    with matplotlib.rc_context({"text.usetex": True}):
        build_report(home / "runs").save(home / "report", figures="PDF, png")
    return home / "report"


def test_names_stay_text_in_the_page_and_its_figures(awkward):
    html = (awkward / "report.html").read_text(encoding="utf-8")
    page = Page(html)
    assert not page.tags & {"script", "a", "link", "iframe"}
    assert not re.search(r"https?:|url\(|@import", html)
    assert set(AWKWARD) <= set(page.cells)
    assert len(page.figures) == 2
    for texts in page.figures:
        assert {name.replace("/", "") for name in AWKWARD} <= set(texts)


def test_names_stay_text_in_the_tables(awkward):
    path = awkward / "tables" / f"{TASK}-worst_clients.csv"
    assert {row["client"] for row in read_table(path)} == set(AWKWARD)
    assert "'=1+1,SYNTHETIC,'=1+1," in path.read_text()
    page = Page(MarkdownIt().enable("table").render(path.with_suffix(".md").read_text()))
    assert page.tags == {"table", "thead", "tbody", "tr", "th", "td"}
    assert set(AWKWARD) <= set(page.cells)


def test_latex():
    rows = [{"a_b": "[\\x{$&%#^~<|--\n", "score": Estimate(0.81234, 0.02)}]
    assert Table("", "", rows).latex().splitlines() == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"a\_b & score \\",
        r"\midrule",
        r"{[}\textbackslash{}x\{\$\&\%\#\textasciicircum{}\textasciitilde{}\textless{}\textbar{}"
        r"-{}-\textbackslash{}n & 0.8123 $\pm$ 0.0200 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_synthetic_data_is_named_in_every_figure_and_table(awkward):
    html = (awkward / "report.html").read_text(encoding="utf-8")
    assert "Synthetic data." in html
    assert all("SYNTHETIC DATA" in texts for texts in Page(html).figures)
    tables = list((awkward / "tables").iterdir())
    assert {path.suffix for path in tables} == {".csv", ".md", ".tex"}
    assert all("synthetic" in path.read_text(encoding="utf-8").lower() for path in tables)


def test_figures_are_saved_as_png_and_as_pdf_without_type_3_fonts(awkward):
    stem = awkward / "figures" / f"{TASK}-train_loss-rounds"
    assert stem.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    pdf = stem.with_suffix(".pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("values", [[], [math.nan], [1e308, -math.inf], [0, 0]])
def test_a_notebook_shows_runs_with_nothing_much_to_draw(tmp_path, values):
    for seed in range(2):
        write_run(tmp_path / str(seed), losses(*values), seed=seed, total_rounds=3)
    page = Page(build_report(tmp_path)._repr_html_())
    assert not page.tags & {"html", "body"}
    assert len(page.figures) == bool(values)


def test_a_damaged_run_is_left_out_of_a_folder_but_refused_by_name(tmp_path, caplog):
    write_run(tmp_path / "whole", [])
    (write_run(tmp_path / "broken") / "run.json").write_text("{")
    assert "run.json is damaged" in build_report(tmp_path).html()
    assert "left out" in caplog.text
    with pytest.raises(ValueError, match="is damaged"):
        build_report(tmp_path / "whole", tmp_path / "broken")


def test_a_failure_to_draw_a_runs_own_page_is_only_a_warning(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(drawing, "render", lambda chart, kind: 1 / 0)
    leave_page(write_run(tmp_path / "run"))
    assert "ZeroDivisionError" in caplog.text
    assert {path.name for path in (tmp_path / "run").iterdir()} == {"run.json", "metrics.csv"}
