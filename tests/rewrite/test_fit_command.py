"""`hmsched fit`."""

import json

import onnx
import pytest
from rewrite.fit_support import CHAIN, assert_same_results, feeds_for, filled

import hmsched

from support import model, run_onnx

ARENA, MACS = 2 * 16 * 32 * 32 * 4, 32 * 32 * (16 * 4 * 9 + 16 * 9 + 2 * 16)


@pytest.fixture
def chain(saved):
    return saved(filled(CHAIN))


def test_the_report_gives_bytes_multiplications_and_nodes_before_and_after(command, chain, tmp_path):
    result = command("fit", chain, "--budget", "48KiB", "-o", tmp_path / "small.onnx")
    plan = hmsched.plan(tmp_path / "small.onnx")
    rows = {line.split()[0]: line.split()[1:] for line in result.out.splitlines() if line}
    assert (result.status, result.err) == (0, "")
    assert rows["before"] == [f"{ARENA:,}", f"{MACS:,}", "4"]
    saving = f"{plan.arena_bytes / ARENA - 1:.1%}"
    assert rows["after"] == [f"{plan.arena_bytes:,}", saving, f"{MACS:,}", str(len(plan.steps))]
    assert f"Budget: 49,152 bytes; it fits, with {49_152 - plan.arena_bytes:,} to spare." in result.out


def test_the_json_is_the_new_models_plan_with_the_multiplications_and_the_original(command, chain, tmp_path):
    small = tmp_path / "small.onnx"
    found = json.loads(command("fit", chain, "--budget", "64k", "-o", small, "--json").out)
    planned = json.loads(command("plan", small, "--budget", "64k", "--json").out)
    assert found == {**planned, "macs": MACS, "original": {"arena_bytes": ARENA, "macs": MACS}}
    assert command("verify", small).status == 0


def test_a_budget_out_of_reach_writes_nothing_and_says_what_holds_the_arena(command, saved, tmp_path):
    path = saved(model("(float[4096] x) => (float[4096] y) <int64 a = {0}> { y = CumSum(x, a) }"))
    result = command("fit", path, "--budget", "1k", "-o", tmp_path / "small.onnx")
    assert result.status == 1
    assert list(tmp_path.iterdir()) == [path]
    for words in (
        "What holds it at 32,768 bytes",
        "This CumSum cannot run in pieces",
        "--io external",
        "over by 31,744",
    ):
        assert words in result.out


def test_the_report_says_that_a_size_which_depends_on_data_is_not_cut(command, saved):
    path = saved(model("(bool[64] x) => (y) { a = NonZero(x)  b = Concat<axis=0>(a, a)  y = ReduceMax(b) }"))
    result = command("fit", path, "--max-shape", "a=1x64", "--budget", "64")
    assert "This Concat cannot run in pieces, since its size depends on data." in result.out


def test_without_a_budget_the_trade_off_is_shown_and_the_smallest_is_written(command, saved, tmp_path):
    path = saved(filled("(float[8,1] x, float[1,64] w, float[64,1] wd) => (y) { a = MatMul(x, w)  y = MatMul(a, wd) }"))
    result = command("fit", path, "--time-limit", "0.3", "-o", tmp_path / "small.onnx")
    rows = result.out.split("\n\n")[0].splitlines()[1:]
    assert result.status == 0
    assert len(rows) > 3
    assert rows[0].startswith("as it is")
    assert rows[-1].split()[0] == f"{hmsched.plan(tmp_path / 'small.onnx', time_limit=0.3).arena_bytes:,}"


def test_a_model_that_fits_is_written_as_it_is(command, chain, tmp_path):
    result = command("fit", chain, "--budget", "1M", "-o", tmp_path / "same.onnx")
    assert result.status == 0
    assert "fits as it is" in result.out
    assert (tmp_path / "same.onnx").read_bytes() == chain.read_bytes()


def test_plan_points_to_fit_when_over_budget(command, chain):
    assert "hmsched fit --budget 49152" in command("plan", chain, "--budget", "48k").out


@pytest.mark.parametrize("absent", [False, True])
def test_external_weights_follow_the_model_into_another_folder(command, tmp_path, absent):
    path, small = tmp_path / "model.onnx", tmp_path / "elsewhere" / "small.onnx"
    small.parent.mkdir()
    onnx.save(filled(CHAIN), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    weights = (tmp_path / "weights.bin").rename(tmp_path / ("later.bin" if absent else "weights.bin"))
    assert command("fit", path, "--budget", "48k", "-o", small).status == 0
    if absent:
        weights.rename(small.parent / "weights.bin")
    feeds = feeds_for(hmsched.load(path))
    assert_same_results(run_onnx(small, feeds), run_onnx(filled(CHAIN), feeds))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-o", "small.json"], "end the name with .onnx"),
        (["-o", "model.onnx"], "model.onnx"),
        (["-o", "absent/small.onnx"], "absent"),
        (["--max-extra", "-5"], "--max-extra"),
        (["--max-extra", "nan"], "--max-extra"),
        (["--budget", "much"], "--budget"),
    ],
)
def test_bad_arguments_are_refused_and_change_no_file(command, chain, monkeypatch, arguments, words):
    monkeypatch.chdir(chain.parent)
    before = chain.read_bytes()
    result = command("fit", chain, *arguments)
    assert (result.status, result.out) == (2, "")
    assert words in result.err
    assert [path.read_bytes() for path in chain.parent.iterdir()] == [before]
