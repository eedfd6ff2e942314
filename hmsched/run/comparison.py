"""A plan's run beside ONNX Runtime's run of the original model, step by step."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnx

from hmsched.errors import Error
from hmsched.graph import Node
from hmsched.graph.traits import Trait, having
from hmsched.plans import Plan, Step
from hmsched.plans.onnx_model import onnx_source
from hmsched.plans.verdict import Verification
from hmsched.run.difference import difference
from hmsched.run.executor import checked_inputs, main_frame
from hmsched.run.frame import Frame
from hmsched.run.poison import POISON, Poisoner, run_poisoned
from hmsched.run.reference import runnable_model, tensor_values, unshared
from hmsched.run.samples import seeded_inputs
from hmsched.run.sessions import Value

_VECTOR_ALIGNMENT = 16  # below this, kernels split their loops elsewhere, and so round otherwise
_RANDOM = having(Trait.RANDOM)


def verify_onnx(plan: Plan, given: Mapping[str, Any], random_weights: bool) -> Verification:
    assert plan.graph is not None
    model = runnable_model(onnx_source(plan), random_weights)
    feeds = seeded_inputs(plan.graph) | checked_inputs(plan.graph, given, optional=set(plan.inputs))
    names = [name for step in plan.steps for name in step.outputs]
    expected = {**feeds, **tensor_values(plan.graph, model, feeds, names, bool(given))}
    frame = main_frame(plan, model, 1, run_poisoned)
    frame.machine.arena.fill(POISON)
    for name, array in feeds.items():
        frame.slots[name].write(array)
    kept = () if plan.io == "shared" else tuple(name for name in plan.inputs if name not in plan.state.values())
    poisoner = Poisoner(frame, kept)

    def failure(number: int, what: str) -> Verification:
        cause = poisoner.culprit(number)
        summary = f"{what}; {cause}" if cause else what
        return Verification(plan, summary, step=min(number, len(plan.steps) - 1), passed=False)

    tensors = (*plan.tensors, *(tensor for _, body in plan.all_bodies() for tensor in body.tensors))
    halves = {tensor.name for tensor in tensors if tensor.dtype == "float16"}
    inexact_steps = 0
    for number in poisoner.steps():
        step = plan.steps[number]
        where = f"step {number}, {step.op} {step.name!r},"
        try:
            frame.run_step(number)
        except Error as error:
            if not poisoner.culprit(number) and not step.kernel:
                raise  # the runtime is at fault, and not the plan
            return failure(number, f"{where} cannot run ({error})")
        exact = plan.alignment % _VECTOR_ALIGNMENT == 0 and _is_exact(step, halves)
        draws = step.node is not None and is_random(step.node)
        fault = "" if draws else _first_difference(frame, step.outputs, expected, exact)
        if fault and step.bodies and not exact:  # rounding adds up inside a body, where nothing sets it right
            fault = _first_difference(frame, step.outputs, _run_apart(plan, model, number, expected), exact=True)
        if fault:
            return failure(number, f"{where} is the first that differs: {fault}")
        if not exact:
            inexact_steps += 1
        if draws or not exact:  # so that each later step is judged on the reference's inputs
            for name in step.outputs:
                frame.slots[name].write(expected[name])
    lasting = [name for name in (*plan.outputs, *kept) if name in expected]
    if fault := _first_difference(frame, lasting, expected, exact=True):
        return failure(len(plan.steps), f"at the end {fault}")
    return Verification(plan, _summary(plan, inexact_steps, expected))


def _first_difference(frame: Frame, names: Iterable[str], expected: Mapping[str, Value], exact: bool) -> str:
    for name in names:
        if text := difference(frame.slots[name].read(), expected[name], exact):
            return f"{name!r} {text}"
    return ""


def _run_apart(plan: Plan, model: onnx.ModelProto, number: int, given: Mapping[str, Value]) -> dict[str, Value]:
    """One step's outputs from the same kernels, but with bytes of its own for every tensor."""
    frame, step = main_frame(unshared(plan), model, 1, Frame.run), plan.steps[number]
    for name in step.inputs:
        frame.slots[name].write(given[name])
    frame.run_step(number)
    return {name: frame.slots[name].read() for name in step.outputs}


def _summary(plan: Plan, inexact: int, expected: Mapping[str, Value]) -> str:
    closeness = "bit for bit"
    if inexact:
        closeness = f"{len(plan.steps) - inexact:,} bit for bit, {inexact:,} to 1e-4 of the range or one quantum"
    summary = (
        f"all {len(plan.steps):,} steps ran in {plan.arena_bytes:,} bytes with the dead ones poisoned, "
        f"and match ONNX Runtime: {closeness}"
    )
    arrays = [value for value in expected.values() if isinstance(value, np.ndarray) and value.dtype.kind == "f"]
    if blind := sum(bool(array.size and np.isnan(array).all()) for array in arrays):
        summary += f". {blind:,} tensors are all NaN in both runs, which proves little; give real --input-data"
    return summary


def _is_exact(step: Step, halves: set[str]) -> bool:
    """Whether both runs use the same kernel. For float16 the runtime chooses by a node's neighbours."""
    if step.fused or step.kernel or not halves.isdisjoint(step.inputs + step.outputs):
        return False
    return all(_is_exact(inner, halves) for body in step.bodies for inner in body.steps)


def is_random(node: Node) -> bool:
    trains = node.kind == "Dropout" and len(node.inputs) > 2
    return node.kind in _RANDOM or trains or any(is_random(inner) for body in node.bodies for inner in body.nodes)
