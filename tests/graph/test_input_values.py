"""--input-value, from the reader to the executor."""

import json

import numpy as np
import pytest

import hmsched

from support import model, run_onnx

RATE = """(float[1,L] x, int64 rate) => (float[1,2] y)
    <int64 wide = {16000}, float[4,2] w4 = {1,2,3,4,5,6,7,8}, float[2,2] w2 = {1,2,3,4}, float[2] gain = {2,3}> {
    is_wide = Equal(rate, wide)
    [pick] z = If(is_wide) <then_branch = t () => (a) { a = MatMul(x, w4) },
                            else_branch = e () => (b) { b = MatMul(x, w2) }>
    y = Mul(z, gain) }"""
X = np.ones((1, 4), "f")


def planned(**options):
    return hmsched.plan(model(RATE), dims={"L": 4}, input_values={"rate": 16000}, **options)


def test_the_refusal_names_the_if_and_offers_the_value_that_plans():
    with pytest.raises(hmsched.Error, match=r"(?s)MatMul.*else_branch of If 'pick'.* --input-value rate=16000$"):
        hmsched.load(model(RATE), dims={"L": 4})


def test_a_value_that_leads_into_the_failing_branch_is_not_offered():
    with pytest.raises(hmsched.Error, match=r"(?s)then_branch of If 'pick'.* --input-value rate=VALUE$"):
        hmsched.load(model(RATE), dims={"L": 2})


def test_a_flag_is_offered_as_true_or_false():
    text = RATE.replace("int64 rate", "bool rate").replace("Equal(rate, wide)", "Not(rate)")
    with pytest.raises(hmsched.Error, match=r"--input-value rate=false$"):
        hmsched.load(model(text), dims={"L": 4})
    assert hmsched.load(model(text), dims={"L": 4}, input_values={"rate": "False"}).input_values == {"rate": False}


@pytest.mark.parametrize("value", [16000, "16000", 16000.0, "1.6e4", np.int32(16000), np.array([16000])])
def test_only_the_branch_that_runs_is_planned_and_the_input_stays(value):
    plan = hmsched.plan(model(RATE), dims={"L": 4}, input_values={"rate": value})
    assert [path for path, _ in plan.all_bodies()] == ["pick/then_branch"]
    assert plan.inputs == ("x", "rate")
    assert plan.to_dict()["input_values"] == {"rate": 16000}


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"rat": 1}, "did you mean 'rate'"),
        ({"x": 1}, "one element, and 'x' is 1x4"),
        ({"rate": "fast"}, "give a whole number"),
        ({"rate": 0.5}, "give a whole number"),
        ({"rate": "nan"}, "give a whole number"),
        ({"rate": 2**63}, "give a whole number from"),
        ([("rate", 1)], "must be a dict"),
    ],
)
def test_a_wrong_value_is_refused_with_the_cure(values, reason):
    with pytest.raises(hmsched.Error, match=reason):
        hmsched.load(model(RATE), dims={"L": 4}, input_values=values)


def test_a_value_sets_shapes_and_trip_counts_through_any_arithmetic():
    text = """(float[2] x, float[1] level) => (y, rows) <float two = {2}> {
        power = Pow(two, level)  n = Cast<to=7>(power)  y = Tile(x, n)
        rows = Loop(n, "") <body = g (int64 i, bool go) => (bool on, float[2] r) { on = Identity(go)  r = Neg(x) }> }"""
    plan = hmsched.plan(model(text), input_values={"level": 3})
    assert [(t.shape, t.bounded) for t in map(plan.graph.tensor, plan.outputs)] == [((16,), False), ((8, 2), False)]
    assert hmsched.verify(plan).passed


def test_the_executor_fills_the_value_in_and_refuses_another():
    executor = hmsched.run.Executor(planned())
    assert executor.run({"x": X})["y"].tolist() == [[32, 60]]
    assert executor.run({"x": X, "rate": np.array(16000)})["y"].tolist() == [[32, 60]]
    with pytest.raises(hmsched.Error, match="'rate' is 8000, and the plan holds only for 16000"):
        executor.run({"x": X, "rate": np.array(8000)})
    with pytest.raises(hmsched.Error, match="holds only for 16000"):
        hmsched.verify(planned(), input_data={"rate": np.array(8000)})


def test_a_stored_plan_keeps_its_value_and_a_written_model_runs(command, saved, tmp_path):
    path, stored, written = saved(model(RATE)), tmp_path / "plan.json", tmp_path / "ordered.onnx"
    result = command("plan", path, "--dim", "L=4", "--input-value", "rate=16000", "-o", stored, "-o", written)
    assert "rate=16000" in result.out
    assert json.loads(stored.read_text())["input_values"] == {"rate": 16000}
    assert run_onnx(written, {"x": X, "rate": np.array(16000)})["y"].tolist() == [[32, 60]]
    assert command("verify", path, "--plan", stored).status == 0
    assert command("verify", path, "--plan", stored, "--input-value", "rate=16000").status == 0
    assert "not made for rate=8000" in command("verify", path, "--plan", stored, "--input-value", "rate=8000").err


def test_a_training_step_records_the_value_and_holds_for_no_other():
    step = hmsched.backward(model(RATE, 13), train="gain", dims={"L": 4}, input_values={"rate": 16000})
    assert hmsched.verify(step).plan.input_values == {"rate": 16000}
    with pytest.raises(hmsched.Error, match="rewritten for rate=16000"):
        hmsched.load(step, input_values={"rate": 8000})


def test_the_c_header_states_the_value(tmp_path):
    hmsched.save(planned(), tmp_path / "plan.h")
    assert '#define HMSCHED_INPUT_VALUES "rate=16000" /*' in (tmp_path / "plan.h").read_text()
