"""An order with repeats as an ONNX model."""

from collections.abc import Mapping, Sequence

import onnx

from hmsched.graph import Graph
from hmsched.graph.onnx.parsing import all_graphs, all_nodes, subgraphs
from hmsched.graph.onnx.structure import entries, with_constants
from hmsched.rewrite.names import Names


def with_repeats(model: onnx.ModelProto, graph: Graph, order: Sequence[int]) -> onnx.ModelProto:
    """The model with its steps in this order; a step's later runs are copies of its nodes under new names."""
    steps = [part.position for step in order for part in graph.nodes[step].unfused]
    names, nodes, is_step = Names(model.graph), [], set(steps)
    latest: dict[str, str] = {}
    written: set[int] = set()
    for entry in with_constants(entries(model.graph), steps):
        node = _reading(entry.proto, latest if entry.position in is_step else {})
        if entry.position in written:
            node.name = names.new(f"{entry.name}_again")
            latest.update((name, names.new(f"{name}_again")) for name in entry.outputs if name)
            node.output[:] = [latest.get(name, name) for name in node.output]
        written.add(entry.position)
        nodes.append(node)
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
