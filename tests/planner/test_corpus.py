"""Real models against their measured sizes, their best known peaks and an independent checker."""

import json

import pytest

import hmsched

from support import SHARED, corpus_model, independent_faults, needs_shared, shared_json

pytestmark = needs_shared
BASELINES = shared_json("corpus/baselines.json")
CASES = shared_json("cases/expected.json")
TRAINING, BOUNDED = "resnet18_train_b8", "piper_ljspeech_medium"


@pytest.mark.parametrize("name", [name for name in BASELINES if name not in (TRAINING, BOUNDED)])
def test_a_corpus_model_gets_its_best_peak_with_proof(name):
    path, dims = corpus_model(name)
    graph = hmsched.load(path, dims=dims)
    for reuse, known in BASELINES[name].items():
        plan = hmsched.plan(graph, reuse=reuse, time_limit=60, **({"align": 1} if reuse == "hmcos" else {}))
        assert not independent_faults(path, plan)
        assert plan.optimal or reuse != "inplace"
        if not any(step.bodies for step in plan.steps):  # the recorded figures leave the bodies out
            assert [plan.baselines[order].peak_bytes for order in ("file", "rpo")] == [known["file"], known["rpo"]]
            assert plan.peak_lower_bound == known["best"] <= plan.peak_bytes <= known["best"] * 1.001
            assert plan.peak_bytes == known["best"] or reuse != "hmcos"


def test_the_training_step_is_below_the_best_that_was_known():
    path, dims = corpus_model(TRAINING)
    plan, known = hmsched.plan(path, dims=dims, time_limit=300, allocator="greedy"), BASELINES[TRAINING]["inplace"]
    assert not independent_faults(path, plan)
    assert known["lower_bound"] < plan.peak_lower_bound <= plan.peak_bytes < known["best"]
    assert plan.peak_bytes < 1.001 * plan.peak_lower_bound


@pytest.mark.parametrize("name", CASES)
def test_a_case_gives_its_expected_result(name, command):
    case = CASES[name]
    result = command("plan", SHARED / "cases" / name, *case["args"], "--json", "--reuse", "none", "--align", 1)
    assert result.status == (0 if case["outcome"] == "plan" else 2)
    assert all(word in result.err + result.out for word in case["mentions"])
    if case["outcome"] == "plan":
        plan = json.loads(result.out)
        tensors = {tensor["name"]: tensor for tensor in plan["tensors"]}
        assert {name: tensors[name]["bytes"] for name in case["sizes"]} == case["sizes"]
        assert plan["peak_bytes"] == case.get("peak_no_reuse", plan["peak_bytes"])
        for group in case.get("live_together", ()):
            assert max(tensors[name]["first"] for name in group) <= min(tensors[name]["last"] for name in group)
