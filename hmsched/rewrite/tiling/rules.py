"""How to say along which axes an operator's output can be made in pieces."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hmsched.graph import Graph, Node
from hmsched.graph.window import Footprint, Span

Box = tuple[Span, ...]
SUMMED = -1  # stands among an output's axes for the one that a product sums over


def whole_box(shape: Iterable[int]) -> Box:
    return tuple(Span(0, size) for size in shape)


def box_shape(box: Box) -> list[int]:
    return [span.length for span in box]


class Link(NamedTuple):
    """The axis of an input that an axis of the output draws on."""

    axis: int
    footprint: Footprint


@dataclass(frozen=True)
class Axis:
    """An axis that can be cut. A piece reads the whole of every input that has no link."""

    size: int
    links: Mapping[int, Link]  # by the input's slot
    grain: int = 1  # pieces begin and end at multiples of this
    priced_by_input: bool = False  # the work follows the places read, not those made


@dataclass(frozen=True)
class Changes:
    """How the node that makes a piece differs from the original. None removes an attribute or an input."""

    attributes: Mapping[str, Any] = field(default_factory=dict)
    inputs: Mapping[int, Sequence[int] | None] = field(default_factory=dict)
    op: str | None = None
    made: Box | None = None  # if it cannot help making more than was asked for


@dataclass(frozen=True)
class Rule:
    """A node's axes, and its changes given the box to make and the boxes read."""

    axes: Mapping[int, Axis]
    restate: Callable[[Box, Sequence[Box]], Changes] = lambda made, read: Changes()
    addend: int | None = None  # the slot of a bias, which only the first term of a sum takes


class Site:
    """A node with its shapes, as a rule sees it."""

    def __init__(self, graph: Graph, node: Node, opset: int) -> None:
        self.graph, self.node, self.opset, self.attributes = graph, node, opset, node.attributes
        self.shapes = [graph.tensor(name).shape if name else () for name in node.inputs]
        self.output = graph.tensors[node.outputs[0]].shape
        self.rank = len(self.output)

    def has(self, slot: int) -> bool:
        return any(self.node.inputs[slot : slot + 1])

    def setting(self, attribute: str, slot: int, default: Iterable[int] | None = None) -> Sequence[Any]:
        """Numbers that older opsets hold in an attribute and newer ones in an input; a KeyError if unknown."""
        if attribute in self.attributes:
            return tuple(self.attributes[attribute])
        if self.has(slot):
            return self.graph.settings[self.node.inputs[slot]]
        if default is None:
            raise KeyError(attribute)
        return tuple(default)

    def direct(self, size: int, axes: Mapping[int, int]) -> Axis:
        """An axis whose places are those of the given axis of each slot, unless that input is broadcast along it."""
        links = {}
        for slot, axis in axes.items():
            shape = self.shapes[slot] if slot < len(self.shapes) else ()
            if -len(shape) <= axis < len(shape) and shape[axis] == size:
                links[slot] = Link(axis % len(shape), Footprint(size))
        return Axis(size, links)

    def broadcast(self, axes: Iterable[int], slots: Iterable[int] | None = None) -> dict[int, Axis]:
        """These axes of the output, with the inputs aligned to it at their last axis."""
        chosen = list(range(len(self.shapes)) if slots is None else slots)
        return {axis: self.direct(self.output[axis], dict.fromkeys(chosen, axis - self.rank)) for axis in axes}

    def leading(self, axes: Iterable[int]) -> dict[int, Axis]:
        """These axes of the output, which are the same in the first input and touch no other."""
        return {axis: self.direct(self.output[axis], {0: axis}) for axis in axes}


RuleMaker = Callable[[Site], Rule]
