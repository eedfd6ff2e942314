"""The checker rejects each kind of unsound plan."""

from dataclasses import replace

import pytest

import hmsched
from hmsched.memory import REUSE
from hmsched.plans.checker import UnsoundPlan, faults, refuse_faults

from support import model, moved, swapped

GRAPH = """(float[4,4] x) => (float[4,4] y) {
    a = Transpose(x)  b = Relu(a)  c = MatMul(b, a)  d = Sum(c, c, b)  y = Add(d, x) }"""
BREAKAGES = {
    "over 'x', which is needed": lambda plan: moved(plan, "b", plan.offsets["x"]),
    "writes 'b' over 'a'": lambda plan: moved(plan, "b", plan.offsets["a"]),
    "writes 'c' over 'a'": lambda plan: moved(plan, "c", plan.offsets["a"]),
    "writes 'd' over 'b'": lambda plan: moved(plan, "d", plan.offsets["b"]),
    "misaligned": lambda plan: moved(plan, "a", plan.offsets["a"] + 4),
    "outside the arena": lambda plan: replace(plan, arena_bytes=plan.arena_bytes - 64),
    "has no offset": lambda plan: moved(plan, "a", None),
    "runs before a step that it needs": lambda plan: swapped(plan, 0, 1),
    "each once": lambda plan: replace(plan, steps=plan.steps[:-1]),
    "another size": lambda plan: replace(plan, tensors=tuple(replace(t, bytes=4) for t in plan.tensors)),
    "other bytes than the plan says": lambda plan: replace(plan, peak_bytes=plan.peak_bytes - 1),
    "bound is above": lambda plan: replace(plan, arena_lower_bound=plan.arena_bytes + 64),
    "verdict does not follow": lambda plan: replace(plan, optimal=False),
    "does not lie on": lambda plan: replace(plan, state={"a": "x"}),
}


@pytest.mark.parametrize("fault", BREAKAGES)
def test_a_broken_plan_is_reported_as_a_bug(fault):
    plan = hmsched.plan(model(GRAPH))
    with pytest.raises(UnsoundPlan, match=fault):
        refuse_faults(faults(BREAKAGES[fault](plan), REUSE["inplace"]))


def test_a_faulty_allocator_never_yields_a_plan(monkeypatch):
    monkeypatch.setattr("hmsched.arena.greedy.first_fit", lambda *arguments: 0)
    with pytest.raises(hmsched.Error, match="bug in hmsched"):
        hmsched.plan(model(GRAPH), allocator="greedy")
