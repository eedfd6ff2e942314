"""Writing a model's nodes anew, in the forms of its own opset."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from hmsched.graph.onnx.parsing import opset_versions
from hmsched.graph.onnx.structure import Entry, entries
from hmsched.graph.window import Span
from hmsched.rewrite.names import Names


class Editor:
    """A copy of a model whose nodes are replaced by those that are added."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = onnx.ModelProto()
        self.model.CopyFrom(model)
        self.opset = opset_versions(model).get("", 1)
        self.nodes: list[onnx.NodeProto] = []
        self._integers: dict[tuple[int, ...], str] = {}
        self._names = Names(model.graph)
        self._stems: dict[str, str] = {}
        self._renamed: dict[str, str] = {}

    def fresh(self, stem: str) -> str:
        """A name that nothing in the model has yet."""
        name = self._names.numbered(stem)
        self._stems[name] = stem
        return name

    def integers(self, values: Iterable[int]) -> str:
        """The name of a constant list, which all its readers share."""
        key = tuple(values)
        if key not in self._integers:
            self._integers[key] = self.fresh("places")
            self.model.graph.initializer.append(numpy_helper.from_array(np.array(key, np.int64), self._integers[key]))
        return self._integers[key]

    def add(self, op: str, inputs: Sequence[str], output: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [output], self.fresh(op), **attributes))
        return output

    def add_like(
        self,
        original: onnx.NodeProto,
        inputs: Sequence[str],
        output: str,
        attributes: Mapping[str, Any] | None = None,
        op: str | None = None,
    ) -> str:
        """Add a copy of a node with other operands and attributes."""
        op, inputs = op or original.op_type, list(inputs)
        while not inputs[-1]:
            inputs.pop()
        node = helper.make_node(op, inputs, [output], self.fresh(original.name or op), domain=original.domain or None)
        node.attribute.extend(original.attribute)
        restate(node, attributes or {})
        self.nodes.append(node)
        return output

    def add_slice(self, source: str, spans: Mapping[int, Span], output: str) -> str:
        starts, ends = zip(*spans.values(), strict=True)
        if self.opset < 10:
            return self.add("Slice", [source], output, starts=starts, ends=ends, axes=list(spans))
        return self.add("Slice", [source, *map(self.integers, (starts, ends, spans))], output)

    def rename(self, old: str, new: str) -> str:
        """Call a tensor `new` if its name was made from that, and else add a view of it."""
        if self._stems.get(old) != new:
            return self.add("Identity", [old], new)
        self._renamed[old] = new
        return new

    def finish(self, needed: Iterable[str]) -> onnx.ModelProto:
        """The model with the nodes that its outputs and the `needed` tensors depend on.

        A node that was added too late, as those that make constants are, comes just before its first reader.
        """
        graph = self.model.graph
        for names in (names for node in self.nodes for names in (node.input, node.output)):
            if not self._renamed.keys().isdisjoint(names):
                names[:] = [self._renamed.get(name, name) for name in names]
        del graph.node[:]
        graph.node.extend(self.nodes)
        listed = entries(graph)
        makers = {name: entry for entry in listed for name in entry.outputs if name}
        wanted = _after_their_makers(
            [makers[n] for n in (*needed, *(v.name for v in graph.output)) if n in makers], makers
        )
        kept = _after_their_makers([entry for entry in listed if entry.position in wanted], makers)
        used = {name for entry in kept.values() for name in entry.inputs + entry.captured}
        used.update(value.name for value in (*graph.input, *graph.output))
        del graph.node[:]
        graph.node.extend(self.nodes[position] for position in kept)
        for index in reversed(range(len(graph.initializer))):
            if graph.initializer[index].name not in used:
                del graph.initializer[index]
        return self.model


def restate(node: onnx.NodeProto, attributes: Mapping[str, Any]) -> None:
    """Set a node's attributes; one of None is removed."""
    for index in reversed(range(len(node.attribute))):
        if node.attribute[index].name in attributes:
            del node.attribute[index]
    node.attribute.extend(helper.make_attribute(*item) for item in attributes.items() if item[1] is not None)


def _after_their_makers(goals: Sequence[Entry], makers: Mapping[str, Entry]) -> dict[int, Entry]:
    """The goals in their order, each behind whatever it needs that has not come yet; by position."""
    done: dict[int, Entry] = {}
    pending = list(reversed(goals))
    while pending:
        entry = pending[-1]
        needs = (makers[name] for name in entry.inputs + entry.captured if name in makers)
        if missing := [other for other in needs if other.position not in done]:
            pending += reversed(missing)
        else:
            done[entry.position] = pending.pop()
    return done
