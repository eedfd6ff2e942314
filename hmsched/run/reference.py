"""What a plan's run is held against: above all, ONNX Runtime's run of the original model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import onnx

from hmsched.errors import Error
from hmsched.graph import Graph, Source
from hmsched.graph.onnx.parsing import all_graphs, parse_model
from hmsched.plans import Body, Plan
from hmsched.run.sessions import Value, call, open_session, refusing
from hmsched.run.weights import absent_weights, with_random_weights
from hmsched.units import round_up

_Steps = TypeVar("_Steps", Plan, Body)


def runnable_model(source: Source, random_weights: bool) -> onnx.ModelProto:
    """The model with all its weights."""
    model, folder = parse_model(source), source.path and source.path.parent
    if absent := absent_weights(model, folder):
        if not random_weights:
            location = next((entry.value for entry in absent[0].external_data if entry.key == "location"), "")
            raise Error(f"its weights in {location!r} are absent; put them beside the model, or pass --random-weights")
        return with_random_weights(model, folder)
    return model


def tensor_values(
    graph: Graph,
    model: onnx.ModelProto,
    feeds: Mapping[str, Value],
    names: Sequence[str],
    is_users_data: bool,
    what: str = "the original model",
) -> dict[str, Value]:
    """These tensors of the graph's model, run as it is. Stored shapes go, since they may be stale or overridden."""
    whole, path = onnx.ModelProto(), graph.source.path if graph.source else None
    whole.CopyFrom(model)
    for inner in all_graphs(whole.graph):
        del inner.value_info[:]
    for value in whole.graph.input:
        if value.name in feeds:
            array = np.asarray(feeds[value.name])
            stated = value.type.optional_type.elem_type if value.type.HasField("optional_type") else value.type
            # Given the sizes, the runtime would refuse a branch that they do not suit, though a value rules it out.
            shape = [None] * array.ndim if graph.input_values else array.shape
            stated.CopyFrom(onnx.helper.make_tensor_type_proto(stated.tensor_type.elem_type, shape))
    _round_after(whole.graph, {name for name, tensor in graph.tensors.items() if tensor.dtype == "float16"})
    del whole.graph.output[:]
    whole.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    if not names:
        return {}
    with refusing(what):
        session = open_session(whole, path and path.parent)
    with refusing(f"{what} on " + ("these inputs" if is_users_data else "seeded inputs (try --input-data)")):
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
