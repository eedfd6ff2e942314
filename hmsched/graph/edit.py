"""The one way to change a `Graph`: an `Editor` builds a new one, node by node, in the forms of the file's format."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hmsched.frozen import FrozenDict
from hmsched.graph.core import Graph, Node, Quantisation, Tensor, size_in_bytes
from hmsched.graph.ops import Sliding, Spec
from hmsched.graph.window import Span

Box = tuple[Span, ...]  # a part of a tensor: its span along each axis
NEW = -1  # the position of a node that is no copy of one in the file


def whole_box(shape: Iterable[int]) -> Box:
    return tuple(Span(0, size) for size in shape)


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(span.length for span in box)


def stop_of(indices: range, size: int) -> int:
    """Where a range ends, as both formats state it: they count a negative bound from the end of the axis."""
    stop = indices[-1] + (1 if indices.step > 0 else -1)
    return stop if stop >= 0 else stop - size


def node_key(node: Node) -> tuple[int, tuple[str, ...]]:
    """What tells a node from every other in its graph. Copies share a position, and names may repeat."""
    return node.position, node.outputs


class Dialect(ABC):
    """How one model file spells the operators that an editor adds."""

    domain: str  # of the format's own operators
    version: int = 0
    names: Set[str] = frozenset()  # all that the file has; an edited graph does not show them all
    channels_last: bool
    states_padding: bool  # a window can have any padding; otherwise only SAME and VALID
    folds_constants: bool  # a node that reads only constants runs when the model is loaded, and is no step
    bit_exact: bool  # a rewrite must keep every bit of a float result

    @abstractmethod
    def can_slice(self, tensor: Tensor, constant: bool = False) -> bool:
        """Whether the format's operators can take this tensor apart and join it again."""

    @abstractmethod
    def can_pad(self, spec: Sliding) -> bool:
        """Whether the operator can pad its input as the windows say, without the help of another."""

    @abstractmethod
    def slice(self, editor: "Editor", source: Tensor, box: Box, output: Tensor) -> None:
        """Add the node that copies a box out of a tensor."""

    @abstractmethod
    def concat(self, editor: "Editor", parts: Sequence[str], axis: int, output: Tensor) -> None:
        """Add the node that joins tensors."""

    @abstractmethod
    def add(self, editor: "Editor", terms: Sequence[str], output: Tensor) -> None:
        """Add the node that sums two float tensors."""

    @abstractmethod
    def restate(self, editor: "Editor", node: Node, spec: Spec, inputs: Sequence[str], output: Tensor) -> None:
        """Add a copy of `node` with the settings of `spec`, such as its windows, but with these operands."""

    def can_drop_bias(self, node: Node) -> bool:
        """Whether a copy of this matrix product may go without its bias."""
        return True

    def simplified(self, graph: Graph) -> Graph:
        """The same graph in a form that is easier to rewrite."""
        return graph

    def stem(self, name: str) -> str:
        """What the names of a tensor's pieces begin with."""
        return name


class Editor:
    """Builds a graph with the inputs and outputs of `graph`. Nodes are added in an order in which they can run."""

    def __init__(self, graph: Graph, dialect: Dialect) -> None:
        self.graph, self.dialect = graph, dialect
        self._nodes: list[Node] = []
        self._tensors = dict(graph.tensors)
        self._constants = dict(graph.constants)
        self._constant_makers = dict(graph.constant_makers)
        self._settings = dict(graph.settings)
        self._boxes: dict[str, tuple[str, Box]] = {}  # of each piece of a constant
        self._integers: dict[tuple[tuple[int, ...], str, tuple[int, ...]], str] = {}
        self._taken = {*graph.tensors, *graph.constants, *dialect.names}
        self._taken.update(node.name for node in (*graph.nodes, *graph.constant_makers.values()))
        self._numbers = Counter[str]()
        self._wholes: dict[str, str] = {}  # the tensor that each piece belongs to
        self._renamed: dict[str, str] = {}

    def tensor(self, name: str) -> Tensor:
        return self._tensors.get(name) or self._constants[name]

    def is_constant(self, name: str) -> bool:
        return name in self._constants

    def new_name(self, stem: str) -> str:
        """The next of `stem.1`, `stem.2` and so on that nothing in the model has."""
        while True:
            self._numbers[stem] += 1
            name = f"{stem}.{self._numbers[stem]}"
            if name not in self._taken:
                self._taken.add(name)
                return name

    def piece_of(self, name: str, shape: Sequence[int]) -> Tensor:
        """A new tensor of the same type and quantisation, which no node makes yet."""
        like, whole = self.tensor(name), self._wholes.get(name, name)
        piece = self.new_name(self.dialect.stem(whole))
        self._wholes[piece] = whole
        size = size_in_bytes(shape, like.dtype)
        return Tensor(piece, tuple(shape), like.dtype, size, quantisation=like.quantisation)

    def integers(self, values: Iterable[int], dtype: str = "int64", shape: tuple[int, ...] | None = None) -> str:
        """The name of a constant that holds settings. All who ask for the same values share it."""
        values = tuple(values)
        shape = (len(values),) if shape is None else shape
        key = (values, dtype, shape)
        if key not in self._integers:
            name = self._integers[key] = self.new_name("ints")
            self._constants[name] = Tensor(name, shape, dtype, size_in_bytes(shape, dtype))
            self._settings[name] = values
        return self._integers[key]

    def keep(self, node: Node, sources: Mapping[str, str] = FrozenDict()) -> None:
        """Add a node of the graph as it is. It reads `sources[name]` wherever it read `name`."""
        self._nodes.append(_reading(node, sources))

    def repeat(self, node: Node, sources: Mapping[str, str]) -> dict[str, str]:
        """Add a node once more, as `keep` does. Gives the names of the new copies of its outputs."""
        copies = {name: self.new_name(f"{self.dialect.stem(name)}_again") for name in node.outputs}
        for name, copy in copies.items():
            self._tensors[copy] = replace(self._tensors[name], name=copy)
        outputs = tuple(copies.values())
        self._nodes.append(replace(_reading(node, sources), name=self.new_name(f"{node.name}_again"), outputs=outputs))
        return copies

    def new_node(self, op: str, inputs: Sequence[str], output: Tensor, **attributes: Any) -> None:
        """Add one of the format's own operators."""
        dialect = self.dialect
        form = Node(op, op, (), (), (), NEW, dialect.domain, FrozenDict(attributes), version=dialect.version)
        self.copy_node(form, inputs, output)

    def copy_node(self, node: Node, inputs: Sequence[str], output: Tensor, **attributes: Any) -> None:
        """Add a copy of a node with other operands. An attribute that is set to None is removed."""
        inputs = list(inputs)
        while not inputs[-1]:
            inputs.pop()
        kept = node.attributes
        if attributes:
            kept = FrozenDict(item for item in {**kept, **attributes}.items() if item[1] is not None)
        reads = tuple(name for name in dict.fromkeys(inputs) if name in self._tensors)
        name, outputs = self.new_name(node.name), (output.name,)
        copy = replace(node, name=name, inputs=tuple(inputs), outputs=outputs, reads=reads, attributes=kept)
        if reads or not self.dialect.folds_constants:
            self._tensors[output.name] = output
            self._nodes.append(copy)
        else:
            self._constants[output.name] = output
            self._constant_makers[output.name] = copy

    def store(self, constant: Tensor) -> None:
        """Add a piece of a weight that no node makes, so that the writer stores it."""
        self._constants[constant.name] = constant

    def slice(self, name: str, box: Box) -> str:
        """A box of a tensor. That of a constant is a constant too, and no weight is read to make it."""
        source = self.tensor(name)
        output = self.piece_of(name, box_shape(box))
        whole = source.quantisation
        if whole and len(whole.scales) > 1:
            axis = min(whole.axis, len(box) - 1)  # old converters give a bias the axis of its filters
            kept = slice(*box[axis])
            part = Quantisation(whole.scales[kept], whole.zero_points[kept], axis)
            output = replace(output, quantisation=part)
        if self.is_constant(name):
            self._boxes[output.name] = (name, box)
        self.dialect.slice(self, source, box, output)
        return output.name

    def concat(self, parts: Sequence[str], axis: int, name: str | None = None) -> str:
        """The parts as one tensor: a new one, or the graph's own of this `name`."""
        shape = list(self.tensor(parts[0]).shape)
        shape[axis] = sum(self.tensor(part).shape[axis] for part in parts)
        output = self.tensor(name) if name else self.piece_of(parts[0], shape)
        self.dialect.concat(self, parts, axis, output)
        return output.name

    def add(self, first: str, second: str) -> str:
        output = self.piece_of(first, self.tensor(first).shape)
        self.dialect.add(self, (first, second), output)
        return output.name

    def stand_for(self, piece: str, name: str) -> None:
        """Make the graph's tensor `name` out of one piece that holds all of it."""
        if self._wholes.get(piece) == name:
            self._renamed[piece] = name
        else:
            self.concat([piece], 0, name)

    def finish(self) -> Graph:
        """The new graph, without the pieces and constants that nothing came to need."""
        old = self.graph
        nodes = self._with_order_edges(self._needed_nodes())
        made = (*old.inputs, *(name for node in nodes for name in node.outputs))
        used = _used_constants(old.outputs, nodes, self._constant_makers)
        # The graph does not show every use of the file's constants, so only those that it has stopped using can go.
        used |= old.constants.keys() - _used_constants(old.outputs, old.nodes, old.constant_makers)
        makers = FrozenDict(item for item in self._constant_makers.items() if item[0] in used)
        growth = sum(self._constants[name].bytes for name in makers)
        growth -= sum(old.constants[name].bytes for name in old.constant_makers)
        integers = {
            name: np.array(values, dtype).reshape(shape) for (values, dtype, shape), name in self._integers.items()
        }
        return replace(
            old,
            nodes=tuple(nodes),
            tensors=FrozenDict((name, self._tensors[name]) for name in made),
            constants=FrozenDict(item for item in self._constants.items() if item[0] in used),
            constant_makers=makers,
            settings=FrozenDict(item for item in self._settings.items() if item[0] in used),
            weights=_Weights(old.weights, self._boxes, integers),
            computed_constant_bytes=old.computed_constant_bytes + growth,
        )

    def _needed_nodes(self) -> list[Node]:
        """The nodes that make the graph's own tensors or have effects, and those that they depend on."""
        needed, nodes = set(self.graph.tensors), []
        for node in reversed(self._nodes):
            if self._renamed:
                node = _reading(node, self._renamed)
                if node.outputs and node.outputs[0] in self._renamed:
                    node = replace(node, outputs=(self._renamed[node.outputs[0]],))
            if not node.outputs or node.after or not needed.isdisjoint(node.outputs):
                needed.update(node.reads)
                nodes.append(node)
        return nodes[::-1]

    def _with_order_edges(self, nodes: list[Node]) -> list[Node]:
        """`after` holds indices, which have changed."""
        if not any(node.after for node in nodes):
            return nodes
        index_of = {node_key(node): index for index, node in enumerate(nodes)}
        moved = [index_of.get(node_key(node)) for node in self.graph.nodes]
        return [
            replace(node, after=tuple(new for old in node.after if (new := moved[old]) is not None))
            if node.after
            else node
            for node in nodes
        ]


@dataclass(frozen=True, eq=False)
class _Weights(Mapping[str, NDArray[Any]]):
    """Those of an edited graph. A piece of a weight is cut only when it is asked for."""

    old: Mapping[str, NDArray[Any]]
    boxes: Mapping[str, tuple[str, Box]]  # by piece: the whole, and its box of that
    integers: Mapping[str, NDArray[Any]]

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name in self.boxes:
            whole, box = self.boxes[name]
            return self[whole][tuple(slice(*span) for span in box)]
        return self.integers[name] if name in self.integers else self.old[name]

    def __contains__(self, name: object) -> bool:
        return name in self.boxes or name in self.integers or name in self.old

    def __iter__(self) -> Iterator[str]:
        return chain(self.old, self.boxes, self.integers)

    def __len__(self) -> int:
        return len(self.old) + len(self.boxes) + len(self.integers)


def _reading(node: Node, sources: Mapping[str, str]) -> Node:
    if sources.keys().isdisjoint(node.inputs) and sources.keys().isdisjoint(node.reads):
        return node
    inputs = tuple(sources.get(name, name) for name in node.inputs)
    reads = tuple(dict.fromkeys(sources.get(name, name) for name in node.reads))
    captures = {name: name for body in node.bodies for name in body.captured} | dict(node.captures)
    renamed = tuple((inner, sources.get(outer, outer)) for inner, outer in captures.items())
    return replace(node, inputs=inputs, reads=reads, captures=renamed)


def _used_constants(outputs: Iterable[str], nodes: Iterable[Node], makers: Mapping[str, Node]) -> set[str]:
    """The names that the nodes refer to, and those that computed constants among them are made from."""
    pending = list(outputs)
    for node in nodes:
        pending += node.inputs
        pending += [name for body in node.bodies for name in body.constants]
    used: set[str] = set()
    while pending:
        name = pending.pop()
        if name not in used:
            used.add(name)
            if name in makers:
                pending += (*makers[name].inputs, *makers[name].outputs)
    return used
