"""A plan's run beside ONNX Runtime's run of the original model, step by step."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx

from hmsched.errors import Error
from hmsched.graph import Node
from hmsched.graph.traits import Trait, having
from hmsched.plans import Plan, Step
from hmsched.plans.verdict import Verification
from hmsched.run.executor import checked_inputs, main_frame
from hmsched.run.frame import Frame
from hmsched.run.poison import POISON, Poisoner, run_poisoned
from hmsched.run.reference import reference_values, runnable_model, unshared
from hmsched.run.samples import seeded_inputs
from hmsched.run.sessions import Value, to_bytes
from hmsched.units import format_shape

_TOLERANCE = 1e-4  # of a tensor's range
_VECTOR_ALIGNMENT = 16  # below this, kernels split their loops elsewhere, and so round otherwise
_UNDERFLOW = 2**-126  # below this a float has few bits left, or is flushed to zero
_RANDOM = having(Trait.RANDOM)


def verify_onnx(plan: Plan, given: Mapping[str, Any], random_weights: bool) -> Verification:
    assert plan.graph is not None
    model = runnable_model(plan, random_weights)
    feeds = seeded_inputs(plan.graph) | checked_inputs(plan.graph, given, optional=set(plan.inputs))
    expected = {**feeds, **reference_values(plan, model, feeds, bool(given))}
    frame = main_frame(plan, model, 1, run_poisoned)
    frame.machine.arena.fill(POISON)
    for name, array in feeds.items():
        frame.slots[name].write(array)
    kept = () if plan.io == "shared" else tuple(name for name in plan.inputs if name not in plan.state.values())
    poisoner = Poisoner(frame, kept)

    def failure(number: int, where: str, what: str) -> Verification:
        cause = poisoner.culprit(number)
        return Verification(
            plan, f"{where} {what}" + f"; {cause}" * bool(cause), min(number, len(plan.steps) - 1), False
        )

    tensors = (*plan.tensors, *(tensor for _, body in plan.all_bodies() for tensor in body.tensors))
    halves, inexact = {tensor.name for tensor in tensors if tensor.dtype == "float16"}, 0
    for number in poisoner.steps():
        step = plan.steps[number]
        where = f"step {number}, {step.op} {step.name!r},"
        exact = plan.alignment % _VECTOR_ALIGNMENT == 0 and _is_exact(step, halves)
        inexact += not exact
        try:
            frame.run_step(number)
        except Error as error:
            if not poisoner.culprit(number) and not step.kernel:
                raise
            return failure(number, where, f"cannot run ({error})")
        random = step.node is not None and _is_random(step.node)
        fault = "" if random else _first_difference(frame, step, expected, exact)
        if fault and step.bodies and not exact:  # rounding adds up inside a body, where nothing sets it right
            fault = _first_difference(frame, step, _run_apart(plan, model, number, expected), True)
        if fault:
            return failure(number, where, f"is the first that differs: {fault}")
        for name in step.outputs if random or not exact else ():
            frame.slots[name].write(expected[name])  # so that each step is judged on the reference's inputs
    for name in (name for name in (*plan.outputs, *kept) if name in expected):
        if difference := _difference(frame.slots[name].read(), expected[name], True):
            return failure(len(plan.steps), "at the end", f"{name!r} {difference}")
    return Verification(plan, _summary(plan, inexact, expected))


def _first_difference(frame: Frame, step: Step, expected: Mapping[str, Value], exact: bool) -> str:
    differences = ((name, _difference(frame.slots[name].read(), expected[name], exact)) for name in step.outputs)
    return next((f"{name!r} {difference}" for name, difference in differences if difference), "")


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


def _is_random(node: Node) -> bool:
    trains = node.kind == "Dropout" and len(node.inputs) > 2
    return node.kind in _RANDOM or trains or any(_is_random(inner) for body in node.bodies for inner in body.nodes)


def _difference(found: Value, wanted: Value, exact: bool) -> str:
    """How a value differs from the reference; empty if it does not."""
    if not isinstance(found, np.ndarray) or not isinstance(wanted, np.ndarray):
        ours, theirs = (value if isinstance(value, list) else [] for value in (found, wanted))
        if len(ours) != len(theirs):
            return f"has {len(ours)} parts instead of {len(theirs)}"
        return next(filter(None, (_difference(a, b, exact) for a, b in zip(ours, theirs, strict=True))), "")
    if found.shape != wanted.shape:
        return f"is {format_shape(found.shape)} instead of {format_shape(wanted.shape)}"
    if np.array_equal(to_bytes(found), to_bytes(wanted)):
        return ""
    with np.errstate(all="ignore"):
        a, b = found.astype(np.float64), wanted.astype(np.float64)
        finite = b[np.isfinite(b)]
        allowed = 0.0 if exact else _allowance(wanted.dtype, float(np.ptp(np.append(finite, 0))))
        wrong = ~((np.abs(a - b) <= allowed) | (a == b) | (np.isnan(a) & np.isnan(b)))
    if not wrong.any() and (not exact or np.isnan(b).any()):  # NaNs may differ in their bits
        return ""
    return f"is wrong in {int(wrong.sum()):,} of {wrong.size:,} elements" if wrong.any() else "differs in its bits"


def _allowance(dtype: np.dtype[Any], extent: float) -> float:
    if "float" not in dtype.name:
        return float(dtype.name in ("int8", "uint8", "int16", "uint16", "int4", "uint4"))  # one quantum
    share = {"float16": 2**-8, "bfloat16": 2**-5}.get(dtype.name, _TOLERANCE)  # 1e-4 is below their last bit
    return max(extent * share, 2**-22 if dtype.name == "float16" else _UNDERFLOW)
