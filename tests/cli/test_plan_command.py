"""`hmsched plan`: the report, the exit status, and errors."""

import json
import subprocess
import sys

import pytest

import hmsched
from hmsched.cli.progress import progress_bar
from hmsched.units import parse_size

from support import ROOT, model

DARTS, MOBILENET = ROOT / "models" / "darts.onnx", ROOT / "models" / "mobilenet_v2.onnx"
SYMBOLIC = "(float[batch,frames,bins] x) => (float[batch,frames,bins] y) { y = Relu(x) }"


def test_the_report_compares_the_orders_and_gives_the_proof(command):
    result, plan = command(DARTS), hmsched.plan(DARTS)
    lines = result.out.splitlines()
    assert (result.status, result.err) == (0, "")
    assert [line.split("  ")[0] for line in lines[2:6]] == ["order", "file", "reverse post-order", "hierarchical"]
    assert f"Peak at step {plan.peak_step}," in result.out
    assert lines[-2].startswith(f"Arena: {plan.arena_bytes:,} bytes")
    assert lines[-2].endswith("less than the file's order. No order or layout needs less.")


def test_an_unproved_plan_gives_its_gap_and_claims_nothing(command):
    out = command("plan", DARTS, "--scheduler", "rpo").out
    assert "a gap of" in out
    assert "needs less." not in out


def test_where_order_cannot_help_the_report_names_what_can(command):
    assert "Order cannot help here. To need less:\n- Rewrite the model" in command(MOBILENET).out


def test_the_budget_sets_the_exit_status(command):
    arena = hmsched.plan(DARTS).arena_bytes
    assert command(DARTS, "--budget", hex(arena)).status == 0
    over = command(DARTS, "--budget", arena - 1)
    assert over.status == 1
    assert f"hmsched fit --budget {arena - 1}" in over.out


def test_json_is_alone_on_standard_output_and_every_file_is_written(command, tmp_path):
    paths = [tmp_path / f"plan{suffix}" for suffix in (".json", ".csv", ".dot", ".ONNX", ".h", ".html")]
    result = command("plan", DARTS, "--json", *(word for path in paths for word in ("-o", path)))
    assert json.loads(result.out) == json.loads(paths[0].read_text()) == hmsched.plan(DARTS).to_dict()
    assert sorted(tmp_path.iterdir()) == sorted(paths)


def test_the_batch_is_taken_as_1_and_other_dims_are_asked_for_together(command, saved):
    path = saved(model(SYMBOLIC))
    refused = command(path)
    assert refused.status == 2
    assert "--dim frames=" in refused.err
    assert "--dim bins=" in refused.err
    assert "batch" in command(path, "--dim", "frames=3", "--dim", "bins=4").out
    assert json.loads(command(path, "--input-shape", "x=2,3,4", "--json").out)["peak_bytes"] == 96


@pytest.mark.parametrize(
    ("content", "arguments", "cure"),
    [
        (None, [], "no such file"),
        (b"", [], "empty"),
        (b"hello, world\n" * 9, [], "ONNX"),
        (model("(bool[9] x) => (int64[1,n] y) { y = NonZero(x) }").SerializeToString(), [], "--max-shape y=1x9"),
        (DARTS.read_bytes(), ["--dim", "n"], "NAME=VALUE"),
        (DARTS.read_bytes(), ["--budget", "much"], "256KiB"),
        (DARTS.read_bytes(), ["-o", "plan.svg"], "hmsched draw"),
        (DARTS.read_bytes(), ["-o", "no/such/plan.json"], "no folder"),
    ],
    ids=range(8),
)
def test_bad_input_gets_a_short_error_with_the_cure(command, tmp_path, content, arguments, cure):
    if content is not None:
        (tmp_path / "model.onnx").write_bytes(content)
    result = command("plan", tmp_path / "model.onnx", *arguments)
    assert (result.status, result.out) == (2, "")
    assert cure in result.err
    assert len(result.err.splitlines()) <= 6


def test_a_name_cannot_steer_the_terminal(command, saved):
    proto = model("(float[4] x) => (float[4] y) { y = Transpose(x) }")
    proto.graph.node[0].name = "red\x1b[31m\nline"
    assert r"red\x1b[31m\nline" in command(saved(proto)).out


def test_ctrl_c_ends_cleanly_and_writes_nothing(command, monkeypatch, tmp_path):
    def interrupt(clock):
        raise KeyboardInterrupt

    monkeypatch.setattr("hmsched.clock.Clock.expired", interrupt)
    result = command(DARTS, "-o", tmp_path / "plan.json")
    assert (result.status, result.err.strip(), list(tmp_path.iterdir())) == (130, "hmsched: interrupted", [])


@pytest.mark.parametrize("is_terminal", [True, False])
def test_the_progress_bar_shows_on_a_terminal_after_a_second(is_terminal, monkeypatch, capsys):
    now = [100.0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    shown = []
    with progress_bar(10) as progress:
        for now[0] in (100.0, 100.5, 101.5):
            progress and progress("order", 2048, 1024)
            shown.append("2.0 KiB" in capsys.readouterr().err)
    assert shown == [False, False, is_terminal]


@pytest.mark.parametrize("text", ["262144", "0x40000", "256KiB", "256 KB", "256k", "0.25M", "262,144", "262_144 bytes"])
def test_every_suffix_of_a_size_is_binary(text):
    assert parse_size(text) == 262144


@pytest.mark.parametrize("text", ["", "-1", "1.5", "1,5M", "1e6", "KiB"])
def test_a_doubtful_size_is_refused(text):
    with pytest.raises(hmsched.Error, match="not a size"):
        parse_size(text)


def test_planning_imports_nothing_slow_or_optional():
    script = (
        "import atexit, sys, runpy; atexit.register(lambda: print(*sys.modules, file=sys.stderr));"
        f"sys.argv = ['cli.py', {str(MOBILENET)!r}]; runpy.run_path('cli.py', run_name='__main__')"
    )
    result = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True)
    assert "Arena:" in result.stdout
    assert not {"matplotlib", "networkx", "onnxruntime", "tflite", "tqdm"} & set(result.stderr.split())
