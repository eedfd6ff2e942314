"""What a plan's run is held against: above all, ONNX Runtime's run of the original model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np
import onnx

from hmsched.errors import Error
from hmsched.graph.onnx.parsing import all_graphs, parse_model
from hmsched.plans import Body, Plan
from hmsched.plans.onnx_model import onnx_source
from hmsched.run.sessions import Value, call, open_session, refusing
from hmsched.run.weights import absent_weights, with_random_weights
from hmsched.units import round_up

_Steps = TypeVar("_Steps", Plan, Body)


def runnable_model(plan: Plan, random_weights: bool) -> onnx.ModelProto:
    """The planned model with all its weights."""
    source = onnx_source(plan)
    model, folder = parse_model(source), source.path and source.path.parent
    if absent := absent_weights(model, folder):
        if not random_weights:
            location = next((entry.value for entry in absent[0].external_data if entry.key == "location"), "")
            raise Error(f"its weights in {location!r} are absent; put them beside the model, or pass --random-weights")
        return with_random_weights(model, folder)
    return model


def reference_values(
    plan: Plan, model: onnx.ModelProto, feeds: Mapping[str, Value], is_users_data: bool
) -> dict[str, Value]:
    """Every step's outputs, from the model as it is. Stored shapes go, since they may be stale or overridden."""
    whole, path = onnx.ModelProto(), onnx_source(plan).path
    whole.CopyFrom(model)
    for graph in all_graphs(whole.graph):
        del graph.value_info[:]
    for value in whole.graph.input:
        if value.name in feeds:
            array = np.asarray(feeds[value.name])
            stated = value.type.optional_type.elem_type if value.type.HasField("optional_type") else value.type
            # Given the sizes, the runtime would refuse a branch that they do not suit, though a value rules it out.
            shape = [None] * array.ndim if plan.input_values else array.shape
            stated.CopyFrom(onnx.helper.make_tensor_type_proto(stated.tensor_type.elem_type, shape))
    names = [name for step in plan.steps for name in step.outputs]
    _round_after(whole.graph, {tensor.name for tensor in plan.tensors if tensor.dtype == "float16"})
    del whole.graph.output[:]
    whole.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    if not names:
        return {}
    with refusing("the original model"):
        session = open_session(whole, path and path.parent)
    with refusing("the original model on " + ("these inputs" if is_users_data else "seeded inputs (try --input-data)")):
        return dict(zip(names, call(session, feeds), strict=True))


def unshared(plan: Plan) -> Plan:
    """The plan with nothing in the same bytes as anything else."""
    top = 0

    def fresh(size: int) -> int:
        nonlocal top
        offset, top = top, top + round_up(size, plan.alignment)
        return offset

    def spread(body: _Steps) -> _Steps:
        tensors = (t if t.offset is None else replace(t, offset=fresh(t.bytes)) for t in body.tensors)
        steps = (
            replace(
                step,
                scratch=step.scratch and replace(step.scratch, offset=fresh(step.scratch.bytes)),
                bodies=tuple(map(spread, step.bodies)),
            )
            for step in body.steps
        )
        return replace(body, tensors=tuple(tensors), steps=tuple(steps))

    return replace(spread(plan), arena_bytes=top)


def _round_after(graph: onnx.GraphProto, halves: set[str]) -> None:
    """The runtime computes float16 in float32, and would hand that on unrounded. Two Identities make it round."""
    for node in list(graph.node):
        for slot, name in enumerate(node.output):
            if name in halves:
                node.output[slot] = f"{name}\tunrounded"
                graph.node.append(onnx.helper.make_node("Identity", [node.output[slot]], [f"{name}\trounded"]))
                graph.node.append(onnx.helper.make_node("Identity", [f"{name}\trounded"], [name]))
