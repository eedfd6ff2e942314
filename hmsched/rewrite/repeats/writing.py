"""An order with repeats as an ONNX model."""

from collections.abc import Mapping, Sequence

import onnx

from hmsched.graph import Graph
from hmsched.graph.from_onnx.parsing import all_graphs, all_nodes, subgraphs
from hmsched.graph.from_onnx.structure import entries
from hmsched.rewrite.names import Names


def with_repeats(model: onnx.ModelProto, graph: Graph, order: Sequence[int]) -> onnx.ModelProto:
    """The model with its steps in this order; a step's later runs are copies of its nodes under new names."""
    stored = entries(model.graph)
    is_step = {part.position for node in graph.nodes for part in node.parts or (node,)}
    constant_maker = {name: entry for entry in stored if entry.position not in is_step for name in entry.outputs}
    constant_maker.pop("", None)
    measuring: dict[str, list[str]] = {}
    for entry in stored:
        if entry.position not in is_step and entry.proto.op_type in ("Shape", "Size", "EyeLike"):
            measuring.setdefault(entry.inputs[0], []).extend(entry.outputs)
    names, nodes = Names(model.graph), []
    latest: dict[str, str] = {}
    written: set[int] = set()

    def write_constants(wanted: Sequence[str]) -> None:
        pending = [constant_maker[name] for name in reversed(wanted) if name in constant_maker]
        while pending:
            entry = pending[-1]
            needed = [constant_maker[name] for name in entry.inputs + entry.captured if name in constant_maker]
            if missing := [other for other in needed if other.position not in written]:
                pending += reversed(missing)
            elif pending.pop().position not in written:
                written.add(entry.position)
                nodes.append(entry.proto)

    write_constants([shape for name in graph.inputs for shape in measuring.get(name, ())])
    for step in order:
        for part in graph.nodes[step].parts or (graph.nodes[step],):
            entry = stored[part.position]
            write_constants(entry.inputs + entry.captured)
            node = _reading(entry.proto, latest)
            if entry.position in written:
                node.name = names.new(f"{entry.name}_again")
                latest.update((name, names.new(f"{name}_again")) for name in part.outputs)
                node.output[:] = [latest.get(name, name) for name in node.output]
            written.add(entry.position)
            nodes.append(node)
            write_constants([shape for name in part.outputs for shape in measuring.get(name, ())])
    write_constants(list(constant_maker))
    result = onnx.ModelProto()
    result.CopyFrom(model)
    del result.graph.node[:]
    result.graph.node.extend(nodes)
    return result


def _reading(original: onnx.NodeProto, latest: Mapping[str, str]) -> onnx.NodeProto:
    """A copy of a node that reads the latest copies of its tensors, in its bodies too."""
    node = onnx.NodeProto()
    node.CopyFrom(original)
    for inner in all_nodes([node]):
        inner.input[:] = [latest.get(name, name) for name in inner.input]
    for body in (graph for _, outer in subgraphs(node) for graph in all_graphs(outer)):
        for output in body.output:
            output.name = latest.get(output.name, output.name)
    return node
