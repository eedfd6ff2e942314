"""A `Graph` to an ONNX model. Whatever the graph does not describe is taken from the file that it was read from."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from hmsched.graph.core import Graph, Node
from hmsched.graph.edit import NEW
from hmsched.graph.onnx.parsing import all_graphs, all_nodes, parse_model, subgraphs
from hmsched.graph.onnx.steering import specialise
from hmsched.graph.onnx.stored import plain_attributes
from hmsched.graph.onnx.structure import Entry, entries, stored_names, with_constants

_DIMS_RECORD = "hmsched.dims"
_OPTIONAL_INPUTS_IR_VERSION = 4  # before it, every initializer must also be listed as an input


def to_model(graph: Graph) -> onnx.ModelProto:
    """The graph's model, with its steps in the graph's order and its shapes fixed. External weights are not read."""
    assert graph.source is not None
    model = parse_model(graph.source)
    specialise(model, graph)
    main, stored = model.graph, entries(model.graph)
    constant_makers = {id(node): node for node in graph.constant_makers.values()}.values()
    nodes = [_to_proto(node, stored) for node in (*graph.nodes, *constant_makers)]
    # A Graph has no nodes for stored constants.
    nodes += [entry.proto for entry in stored if entry.proto.op_type == "Constant" and _is_own(entry.proto)]
    known = {*stored_names(main), *(value.name for value in main.input), *(n for node in nodes for n in node.output)}
    main.initializer.extend(_setting(graph, name) for name in graph.settings if name not in known)

    listed = entries(onnx.GraphProto(node=nodes))
    used = _used_names(graph, listed)
    kept = [entry for entry in listed if entry.position < len(graph.nodes) or not used.isdisjoint(entry.outputs)]
    ordered = [entry.proto for entry in with_constants(kept, range(len(graph.nodes)))]
    del main.node[:]
    main.node.extend(ordered)
    _lift_ir_version(model, graph)
    used.update(value.name for value in main.input)
    _delete(main.initializer, {tensor.name for tensor in main.initializer} - used)
    _fix_shapes(main, graph)
    return model


def _is_own(node: onnx.NodeProto) -> bool:
    return node.domain in ("", "ai.onnx")


def _to_proto(node: Node, stored: list[Entry]) -> onnx.NodeProto:
    if node.position == NEW:
        return helper.make_node(node.op, node.inputs, node.outputs, node.name, **node.attributes)
    original, proto = stored[node.position], onnx.NodeProto()
    proto.CopyFrom(original.proto)
    if node.name != original.name:
        proto.name = node.name
    outputs = iter(node.outputs)
    proto.input[:] = node.inputs
    proto.output[:] = [next(outputs) if name else "" for name in original.outputs]
    old, new = plain_attributes(proto), node.attributes
    changed = {name for name in (*old, *new) if not _same(old.get(name), new.get(name))}
    _delete(proto.attribute, changed)
    proto.attribute.extend(helper.make_attribute(name, value) for name, value in new.items() if name in changed)
    _rename_captured(proto, dict(node.captures))
    return proto


def _same(old: object, new: object) -> bool:
    return old == new or repr(old) == repr(new)  # a NaN is not equal to itself


def _rename_captured(node: onnx.NodeProto, names: Mapping[str, str]) -> None:
    for _, body in subgraphs(node) if names else ():
        for inner in all_nodes(body.node):
            inner.input[:] = [names.get(name, name) for name in inner.input]
        for output in (output for graph in all_graphs(body) for output in graph.output):
            output.name = names.get(output.name, output.name)


def _setting(graph: Graph, name: str) -> onnx.TensorProto:
    tensor = graph.constants[name]
    return numpy_helper.from_array(np.array(graph.settings[name], tensor.dtype).reshape(tensor.shape), name)


def _used_names(graph: Graph, listed: list[Entry]) -> set[str]:
    """The names that the steps and the outputs need. The steps come first in `listed`."""
    makers = {name: entry for entry in listed[len(graph.nodes) :] for name in entry.outputs if name}
    pending = [*graph.outputs, *(name for entry in listed[: len(graph.nodes)] for name in _operands(entry))]
    used: set[str] = set()
    while pending:
        name = pending.pop()
        if name and name not in used:
            used.add(name)
            if name in makers:
                pending += _operands(makers[name])
    return used


def _operands(entry: Entry) -> Iterator[str]:
    yield from entry.inputs
    yield from entry.captured


def _delete(field: Any, names: set[str]) -> None:
    """Remove the items of these names from a repeated field."""
    for index in reversed(range(len(field))):
        if field[index].name in names:
            del field[index]


def _lift_ir_version(model: onnx.ModelProto, graph: Graph) -> None:
    if model.ir_version < _OPTIONAL_INPUTS_IR_VERSION:
        model.ir_version = _OPTIONAL_INPUTS_IR_VERSION
        _delete(model.graph.input, set(stored_names(model.graph)) - set(graph.inputs))


def _fix_shapes(main: onnx.GraphProto, graph: Graph) -> None:
    """A graph holds for one set of shapes, so the file must promise no other."""
    # Only value_info can give the size of an unknown operator's output.
    foreign = {name for node in main.node if node.domain for name in node.output}
    _delete(main.value_info, {value.name for value in main.value_info} - foreign - {_DIMS_RECORD})
    for value in (*main.input, *main.output, *main.value_info):
        tensor = graph.tensors.get(value.name)
        if tensor and not tensor.bounded and value.type.HasField("tensor_type"):
            value.type.CopyFrom(helper.make_tensor_type_proto(value.type.tensor_type.elem_type, tensor.shape))
    # The names of the dims stay known, so that the original's --dim flags are not taken for mistyped ones.
    if graph.dims and all(value.name != _DIMS_RECORD for value in main.value_info):
        main.value_info.append(helper.make_tensor_value_info(_DIMS_RECORD, onnx.TensorProto.FLOAT, list(graph.dims)))
