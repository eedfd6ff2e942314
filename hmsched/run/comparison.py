"""A plan's run beside ONNX Runtime's run of the original model, step by step."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
import onnx

from hmsched.errors import Error
from hmsched.export.onnx_model import onnx_source, stored_tensors
from hmsched.graph import Node
from hmsched.graph.from_onnx.parsing import all_graphs, parse_model
from hmsched.graph.from_onnx.stored import read_array
from hmsched.graph.traits import Trait, having
from hmsched.planner import Plan, Step
from hmsched.run.executor import checked_inputs, main_frame
from hmsched.run.poison import POISON, Poisoner, run_poisoned
from hmsched.run.samples import seeded_inputs
from hmsched.run.sessions import Value, call, open_session, refusing, to_bytes
from hmsched.run.verdict import Verification
from hmsched.run.weights import absent_weights, with_random_weights
from hmsched.units import format_shape

_TOLERANCE = 1e-4  # of a tensor's range
_VECTOR_ALIGNMENT = 16  # below this, kernels split their loops elsewhere, and so round otherwise
_SMALL_CONSTANT = 64  # elements
_RANDOM = having(Trait.RANDOM)


def verify_onnx(plan: Plan, given: Mapping[str, Any], random_weights: bool) -> Verification:
    assert plan.graph is not None
    model = _runnable_model(plan, random_weights)
    feeds = seeded_inputs(plan.graph) | checked_inputs(plan.graph, given, optional=set(plan.inputs))
    expected = {**feeds, **_reference(plan, model, feeds, bool(given))}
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

    inexact = 0
    for number in poisoner.steps():
        step = plan.steps[number]
        where, exact = f"step {number}, {step.op} {step.name!r},", _is_exact(step, plan.alignment)
        inexact += not exact
        try:
            frame.run_step(number)
        except Error as error:
            if not poisoner.culprit(number) and not step.kernel:
                raise
            return failure(number, where, f"cannot run ({error})")
        for name in step.outputs:
            random = step.node is not None and _is_random(step.node)
            if not random and (difference := _difference(frame.slots[name].read(), expected[name], exact)):
                return failure(number, where, f"is the first that differs: {name!r} {difference}")
            if random or not exact:  # so that each step is judged on the reference's inputs
                frame.slots[name].write(expected[name])
    for name in (name for name in (*plan.outputs, *kept) if name in expected):
        if difference := _difference(frame.slots[name].read(), expected[name], True):
            return failure(len(plan.steps), "at the end", f"{name!r} {difference}")
    return Verification(plan, _summary(plan, inexact, expected))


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


def _runnable_model(plan: Plan, random_weights: bool) -> onnx.ModelProto:
    source = onnx_source(plan)
    model, folder = parse_model(source), source.path and source.path.parent
    if absent := absent_weights(model, folder):
        if not random_weights:
            location = next((entry.value for entry in absent[0].external_data if entry.key == "location"), "")
            raise Error(f"its weights in {location!r} are absent; put them beside the model, or pass --random-weights")
        return with_random_weights(model, folder)
    return model


def _reference(plan: Plan, model: onnx.ModelProto, feeds: Mapping[str, Value], own_data: bool) -> dict[str, Value]:
    """Every step's outputs, from the model as it is. Stored shapes go, since they may be stale or overridden."""
    whole, path = onnx.ModelProto(), onnx_source(plan).path
    whole.CopyFrom(model)
    for graph in all_graphs(whole.graph):
        del graph.value_info[:]
    for tensor in stored_tensors(whole):  # the runtime infers no shape from an external constant
        if tensor.data_location == onnx.TensorProto.EXTERNAL and prod(tensor.dims) <= _SMALL_CONSTANT:
            tensor.CopyFrom(onnx.numpy_helper.from_array(read_array(tensor, path and path.parent), tensor.name))
    for value in whole.graph.input:
        if value.name in feeds:
            array = np.asarray(feeds[value.name])
            stated = value.type.optional_type.elem_type if value.type.HasField("optional_type") else value.type
            stated.CopyFrom(onnx.helper.make_tensor_type_proto(stated.tensor_type.elem_type, array.shape))
    names = [name for step in plan.steps for name in step.outputs]
    del whole.graph.output[:]
    whole.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    if not names:
        return {}
    with refusing("the original model"):
        session = open_session(whole, path and path.parent)
    with refusing("the original model on " + ("these inputs" if own_data else "seeded inputs (try --input-data)")):
        return dict(zip(names, call(session, feeds), strict=True))


def _is_exact(step: Step, alignment: int) -> bool:
    inner = (inner for body in step.bodies for inner in body.steps)
    return not (step.fused or step.kernel or alignment % _VECTOR_ALIGNMENT) and all(
        _is_exact(s, alignment) for s in inner
    )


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
    return extent * {"float16": 2**-8, "bfloat16": 2**-5}.get(dtype.name, _TOLERANCE)  # 1e-4 is below their last bit
