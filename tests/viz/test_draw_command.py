"""`hmsched draw`, the library's names and the notebook."""

import json
import shutil
import subprocess
import sys
from html import escape

import pytest

import hmsched
from hmsched.cli import main

from support import ROOT

MODEL = ROOT / "models" / "mobilenet_v2.onnx"
SIGNATURES = {"svg": b"<?xml", "png": b"\x89PNG", "pdf": b"%PDF", "dot": b"digraph"}


def run(*arguments):
    with pytest.raises(SystemExit) as ending:
        main(["draw", *map(str, arguments)])
    return ending.value.code


@pytest.mark.parametrize("view", ["graph", "hierarchy", "timeline", "arena"])
def test_each_view_draws_in_each_of_its_forms(view, tmp_path, capsys):
    is_diagram = view in ("graph", "hierarchy")
    if is_diagram and not shutil.which("dot"):
        pytest.skip("Graphviz's dot is not installed")
    paths = {form: tmp_path / f"view.{form}" for form in SIGNATURES if is_diagram or form != "dot"}
    assert run(MODEL, "--view", view, "--around", 40, *(f"-o{path}" for path in paths.values())) == 0
    assert all(path.read_bytes().startswith(SIGNATURES[form]) for form, path in paths.items())
    assert "Arena:" in capsys.readouterr().out


def test_without_graphviz_dot_files_and_plots_still_work(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert run(MODEL, "-o", tmp_path / "graph.dot") == 0
    assert run(MODEL, "--view", "timeline", "-o", tmp_path / "timeline.svg") == 0
    assert run(MODEL, "-o", tmp_path / "graph.svg") == 2
    assert "apt install graphviz" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["graph.dot", "timeline.svg"]


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a shell script")
def test_a_failure_of_graphviz_is_reported_and_leaves_no_file(mobilenet, tmp_path, monkeypatch):
    (tmp_path / "dot").write_text("#!/bin/sh\necho no such format >&2\nexit 1\n")
    (tmp_path / "dot").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(hmsched.Error, match="no such format"):
        hmsched.viz.draw(mobilenet, tmp_path / "graph.pdf")
    assert not (tmp_path / "graph.pdf").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a shell script")
def test_graphviz_is_not_waited_for_for_ever(mobilenet, tmp_path, monkeypatch):
    (tmp_path / "dot").write_text(f"#!/bin/sh\nexec {shutil.which('sleep')} 60\n")
    (tmp_path / "dot").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("hmsched.viz.drawing._DOT_SECONDS", 0.1)
    with pytest.raises(hmsched.Error, match="fewer --steps"):
        hmsched.viz.draw(mobilenet, tmp_path / "graph.svg")


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        (["--view", "arena", "-o", "a.dot"], ".svg, .png, .pdf"),
        (["-o", "a.jpg"], ".svg, .png, .pdf, .dot"),
        (["-o", "absent/a.dot"], "create it first"),
        (["-o", "a.dot", "--around", "5000"], "from 0 to"),
        ([], "Missing option"),
    ],
)
def test_bad_usage_names_the_cure(arguments, cure, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run(MODEL, *arguments) == 2
    assert cure in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_one_run_gives_a_picture_the_report_and_the_json(tmp_path, capsys):
    assert run(MODEL, "-o", tmp_path / "graph.dot", "-o", tmp_path / "report.html", "--json") == 0
    arena_bytes = json.loads(capsys.readouterr().out)["arena_bytes"]
    assert f"Arena: {arena_bytes:,} bytes" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "fold" in (tmp_path / "graph.dot").read_text(encoding="utf-8")


def test_over_budget_it_draws_and_exits_with_1(tmp_path):
    assert run(MODEL, "--budget", "1KiB", "-o", tmp_path / "graph.dot") == 1
    assert (tmp_path / "graph.dot").exists()


def test_the_same_plan_gives_the_same_file(mobilenet, tmp_path):
    for name in ("a.svg", "b.svg"):
        hmsched.viz.draw(mobilenet, tmp_path / name, "timeline")
    assert (tmp_path / "a.svg").read_bytes() == (tmp_path / "b.svg").read_bytes()


def test_only_the_plots_load_matplotlib():
    code = "import sys; from hmsched.viz import draw, html_report, report; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=False).returncode == 0


def test_every_public_name_is_a_function():
    assert all(callable(getattr(hmsched.viz, name)) for name in hmsched.viz.__all__)


def test_a_plan_shows_itself_in_a_notebook(odd):
    name, plan = odd
    shown = plan._repr_html_()
    assert escape(name) in shown and f"Arena: {plan.arena_bytes:,} bytes" in shown
    assert "data:image/png" in shown and "script>" not in shown


def test_a_figure_shows_itself_in_a_notebook_without_pyplot(mobilenet):
    assert hmsched.viz.timeline_figure(mobilenet)._repr_png_().startswith(SIGNATURES["png"])


def test_a_pdf_has_no_type_3_fonts(mobilenet, tmp_path):
    hmsched.viz.draw(mobilenet, tmp_path / "plot.pdf", "timeline")
    assert b"/Type3" not in (tmp_path / "plot.pdf").read_bytes()
