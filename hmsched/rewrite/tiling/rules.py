"""How to say along which axes an operator's output can be made in pieces."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hmsched.graph import Graph, Node
from hmsched.graph.edit import Box, Dialect
from hmsched.graph.ops import Operand, Scaling, Spec
from hmsched.graph.window import Footprint

SUMMED = -1  # stands among an output's axes for the one that a product sums over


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
    priced_by_input: bool = False  # the work follows the elements read, not those made
    needs_copy: bool = False  # each piece takes a second operator, which pads or crops it
    by_filter: bool = False  # each piece takes its own share of the weights


class Piece(NamedTuple):
    """How to make a box of the output: the operator's settings, and the box that it makes, which may be larger."""

    spec: Spec
    box: Box


Restate = Callable[[Box, Sequence[Box]], Piece]  # from the box to make, and the box that is read of each input


@dataclass(frozen=True)
class Rule:
    """A node's axes. Without `restate`, a piece is made by the same operator on smaller operands."""

    axes: Mapping[int, Axis]
    restate: Restate | None = None
    bias_slot: int | None = None  # only the first term of a sum takes the bias, and whatever follows it
    obstacle: str = ""  # why an axis that one would expect is missing, and what would help


class Site:
    """A node with its shapes, as a rule sees it."""

    def __init__(self, graph: Graph, node: Node, dialect: Dialect) -> None:
        self.graph, self.node, self.dialect = graph, node, dialect
        self.shapes = [graph.tensor(name).shape if name else () for name in node.inputs]
        self.output = graph.tensor(node.outputs[0]).shape
        self.rank = len(self.output)

    def direct(self, size: int, axes: Mapping[int, int]) -> Axis:
        """An axis whose indices are those of the given axis of each slot, unless that input is broadcast along it."""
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

    def same(self, axes: Iterable[int], x: Operand) -> dict[int, Axis]:
        """These axes of the output, which are the same in `x` and touch no other input."""
        return {axis: self.direct(self.output[axis], {x.slot: axis}) for axis in axes}


def scaling_slots(operand: Operand) -> list[int]:
    """The inputs that hold the operand's scales and zero points."""
    scaling = operand.scaling
    if not isinstance(scaling, Scaling):
        return []
    return [slot for slot in (scaling.scale_slot, scaling.zero_point_slot) if slot is not None]
