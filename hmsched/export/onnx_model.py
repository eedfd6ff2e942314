"""The model again, with its nodes in the planned order."""

import filecmp
import os
import shutil
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

import onnx

from hmsched.errors import Error
from hmsched.files import check_destination, replacing, write_file
from hmsched.graph import Source
from hmsched.graph.onnx.parsing import all_graphs, all_nodes, parse_model, subgraphs
from hmsched.graph.onnx.stored import external_path
from hmsched.graph.onnx.structure import entries, with_constants
from hmsched.graph.onnx.types import dtype_code
from hmsched.planner import Plan, Step
from hmsched.targets.onnxruntime.target import ONNX_RUNTIME


def write_onnx(plan: Plan, path: Path) -> None:
    model = ordered_model(plan)
    if plan.target == ONNX_RUNTIME.name:
        _state_shapes(model.graph, plan)
    write_model(model, path, onnx_source(plan).path)


def onnx_source(plan: Plan) -> Source:
    source = plan.graph and plan.graph.source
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


def write_model(model: onnx.ModelProto, path: Path, origin: Path | None) -> None:
    """Save a model that was read from `origin`, so that its external weights resolve from the new place."""
    external = [tensor for tensor in stored_tensors(model) if tensor.data_location == onnx.TensorProto.EXTERNAL]
    check_destination(path, origin)
    moved: dict[str, str] = {}
    for tensor in external if origin else ():
        for entry in (entry for entry in tensor.external_data if entry.key == "location"):
            if entry.value not in moved and origin:
                moved[entry.value] = _bring(external_path(tensor, origin.parent), entry.value, path)
            entry.value = moved[entry.value]
    write_file(path, model.SerializeToString())


def stored_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Every tensor in the file: initializers and attributes, sparse or not, in bodies too."""
    attributes = [attribute for node in all_nodes(model.graph.node) for attribute in node.attribute]
    sparse = [attribute.sparse_tensor for attribute in attributes if attribute.HasField("sparse_tensor")]
    for graph in all_graphs(model.graph):
        yield from graph.initializer
        sparse += graph.sparse_initializer
    for attribute in attributes:
        yield from [attribute.t] if attribute.HasField("t") else attribute.tensors
    for tensor in sparse:
        yield from (tensor.values, tensor.indices)


def _state_shapes(graph: onnx.GraphProto, plan: Plan) -> None:
    """ONNX Runtime works in place only where the file shows that two shapes are equal."""
    assert plan.graph is not None
    types = {
        name: onnx.helper.make_tensor_type_proto(dtype_code(tensor.dtype), None if tensor.bounded else tensor.shape)
        for name, tensor in plan.graph.tensors.items()
        if not tensor.sequence
    }
    for value in (*graph.input, *graph.output):
        if value.name in types and value.type.HasField("tensor_type") and not plan.graph.tensors[value.name].bounded:
            value.type.CopyFrom(types[value.name])
    optional = (name for node in graph.node if "Optional" in node.op_type for name in (*node.input, *node.output))
    stated = {*plan.inputs, *plan.outputs, *optional}
    del graph.value_info[:]
    graph.value_info.extend(onnx.helper.make_value_info(name, own) for name, own in types.items() if name not in stated)


def _bring(weights: Path, location: str, model: Path) -> str:
    """The location of a weight file as seen from `model`. Runtimes look only inside the model's folder."""
    check_destination(model, weights)
    folder = Path(os.path.realpath(model.absolute().parent))
    beside = Path(os.path.realpath(weights.parent)) / weights.name
    if not weights.is_file():
        return location  # it was absent before, too
    if beside.is_relative_to(folder):
        return beside.relative_to(folder).as_posix()
    names = (weights.name if number == 0 else f"{model.name}.{number}.data" for number in count())
    copies = (folder / name for name in names if name != model.name)
    copy = next(c for c in copies if not os.path.lexists(c) or (c.is_file() and filecmp.cmp(c, weights, shallow=False)))
    if not copy.exists():
        with replacing(copy) as temporary:
            shutil.copyfile(weights, temporary)
    return copy.name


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
