"""A node as the tables of specs see it."""

from collections.abc import Callable, Iterable
from typing import Any, TypedDict

from hmsched.errors import Error
from hmsched.graph.core import Graph, Node
from hmsched.graph.ops import Operand, Spec


class NoSpec(Exception):
    """No spec describes this use of an operator. The message says why, as a clause about the node."""


class Data(TypedDict):
    """The fields that every spec has."""

    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]


class Site:
    """A node with its operands and settings."""

    def __init__(self, graph: Graph, node: Node) -> None:
        self.graph, self.node, self.attributes = graph, node, node.attributes

    def has(self, slot: int) -> bool:
        return slot < len(self.node.inputs) and bool(self.node.inputs[slot])

    def shape(self, slot: int = 0) -> tuple[int, ...]:
        return self.graph.tensor(self.node.inputs[slot]).shape

    @property
    def rank(self) -> int:
        return len(self.shape())

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.graph.tensor(self.node.outputs[0]).shape

    def operand(self, slot: int) -> Operand:
        tensor = self.graph.tensor(self.node.inputs[slot])
        return Operand(tensor, slot, tensor.quantisation)

    def optional(self, slot: int) -> Operand | None:
        return self.operand(slot) if self.has(slot) else None

    def data(self, slots: Iterable[int] = (0,)) -> Data:
        """The inputs at `slots`, and all outputs."""
        made = map(self.graph.tensor, self.node.outputs)
        outputs = tuple(Operand(tensor, slot, tensor.quantisation) for slot, tensor in enumerate(made))
        return {"inputs": tuple(self.operand(slot) for slot in slots if self.has(slot)), "outputs": outputs}

    def all_data(self) -> Data:
        return self.data(range(len(self.node.inputs)))

    def numbers(self, slot: int, what: str) -> tuple[Any, ...]:
        """The elements of a constant input."""
        name = self.node.inputs[slot]
        if name in self.graph.settings:
            return self.graph.settings[name]
        if name not in self.graph.weights:
            raise NoSpec(f"only a run tells its {what}")
        try:
            return tuple(self.graph.weights[name].ravel().tolist())
        except Error as error:
            raise NoSpec(f"its {what} cannot be read: {error}") from None

    def axes(self, named: Iterable[int]) -> tuple[int, ...]:
        """Axes of the first input, counted from 0 and sorted."""
        return tuple(sorted({axis % self.rank for axis in named}))


SpecMaker = Callable[[Site], Spec]
