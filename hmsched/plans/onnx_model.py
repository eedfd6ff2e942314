"""The planned ONNX model, with its nodes in the planned order."""

from collections.abc import Sequence
from pathlib import Path

import onnx

from hmsched.errors import Error
from hmsched.graph import Source
from hmsched.graph.onnx.files import write_model
from hmsched.graph.onnx.parsing import parse_model, subgraphs
from hmsched.graph.onnx.structure import entries, with_constants
from hmsched.plans.parts import Step
from hmsched.plans.plan import Plan


def onnx_source(plan: Plan) -> Source:
    source = plan.source
    if not source:
        raise Error("a stored plan holds no model; plan the model again to write or run it")
    if source.format != "onnx":
        raise Error(f"{source.name} is not an ONNX model; write it as .{source.format}")
    return source


def ordered_model(plan: Plan) -> onnx.ModelProto:
    """The planned model with local functions inlined, its nodes reordered, and nothing else changed."""
    model = parse_model(onnx_source(plan))
    _reorder(model.graph, plan.steps)
    return model


def write_ordered(plan: Plan, path: Path) -> None:
    write_model(ordered_model(plan), path, onnx_source(plan).path)


def _reorder(graph: onnx.GraphProto, steps: Sequence[Step]) -> None:
    stored = entries(graph)
    for step in steps:
        if step.node and step.bodies:
            bodies = dict(subgraphs(stored[step.node.position].proto))
            for body in step.bodies:
                _reorder(bodies[body.name], body.steps)
    # Several fused steps may share a DequantizeLinear, which the file holds once.
    planned = list(dict.fromkeys(part.position for step in steps if step.node for part in step.node.unfused))
    nodes = [onnx.NodeProto.FromString(entry.proto.SerializeToString()) for entry in with_constants(stored, planned)]
    del graph.node[:]
    graph.node.extend(nodes)
