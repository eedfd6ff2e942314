"""What inlining a model's functions would make, counted first: a few functions can stand for billions of nodes."""

from collections.abc import Iterable
from dataclasses import dataclass

import onnx

from hmsched.errors import Error
from hmsched.graph import limits


@dataclass
class _Size:
    nodes: int = 0
    bytes: int = 0
    references: int = 0  # places where an attribute of the enclosing function's caller is pasted in
    depth: int = 0

    def add(self, other: "_Size", times: int = 1) -> None:
        self.nodes += other.nodes * times
        self.bytes += other.bytes * times
        self.references += other.references * times
        self.depth = max(self.depth, other.depth)


class _Counter:
    def __init__(self, functions: Iterable[onnx.FunctionProto]) -> None:
        self._functions = {(function.domain, function.name, function.overload): function for function in functions}
        self._sizes: dict[object, _Size | None] = {}  # None while a function is being counted

    def nodes(self, nodes: Iterable[onnx.NodeProto], depth: int) -> _Size:
        _check_depth(depth)
        total = _Size()
        for node in nodes:
            given = self._attributes(node.attribute, depth)
            total.add(_Size(1, sum(map(len, (*node.input, *node.output, node.name, node.doc_string)))))
            if function := self._functions.get((node.domain, node.op_type, node.overload)):
                body = self._function(function, depth)
                given.add(self._attributes(function.attribute_proto, depth))
                total.add(_Size(body.nodes, body.bytes, 0, body.depth + 1))
                total.add(given, body.references)
            else:
                total.add(given)
        _check_depth(total.depth)
        if total.nodes > limits.NODES:
            raise Error(f"its functions expand to more than the limit of {limits.NODES:,} nodes; plan a part of it")
        if total.bytes > limits.FILE_BYTES:
            raise Error("its functions expand to more than the limit of 2 GiB; pass their weights in as inputs")
        return total

    def _attributes(self, attributes: Iterable[onnx.AttributeProto], depth: int) -> _Size:
        total = _Size()
        for attribute in attributes:
            graphs = [attribute.g] if attribute.HasField("g") else attribute.graphs
            total.add(_Size(0, attribute.ByteSize(), bool(attribute.ref_attr_name)))
            for graph in graphs:
                total.add(self.nodes(graph.node, depth + 1))
        return total

    def _function(self, function: onnx.FunctionProto, depth: int) -> _Size:
        key = (function.domain, function.name, function.overload)
        if key not in self._sizes:
            self._sizes[key] = None
            self._sizes[key] = self.nodes(function.node, depth + 1)
        if (size := self._sizes[key]) is None:
            raise Error(f"the function {function.name!r} calls itself, which ONNX forbids; export the model again")
        return size


def _check_depth(depth: int) -> None:
    if depth > limits.NESTING:
        raise Error(f"its functions and bodies nest deeper than the limit of {limits.NESTING}; flatten them")


def check_expansion(model: onnx.ModelProto) -> None:
    """Refuse a model whose functions recurse, nest too deeply or expand to too much."""
    _Counter(model.functions).nodes(model.graph.node, 0)
