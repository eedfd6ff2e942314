"""What a gradient's formula is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import onnx

from hmsched.graph.onnx.structure import Entry
from hmsched.rewrite.gradients.forward import Forward, Shape
from hmsched.rewrite.gradients.tape import Tape, Term


@dataclass(frozen=True)
class Site:
    """A forward node, the gradients of its outputs, and the input whose gradient is wanted."""

    tape: Tape
    node: onnx.NodeProto
    attributes: Mapping[str, Any]
    gradients: Sequence[Term | None]
    index: int

    def input(self, index: int) -> Term:
        return self.tape.term(self.node.input[index])

    def optional(self, index: int) -> Term | None:
        return self.input(index) if any(self.node.input[index : index + 1]) else None

    def setting(self, index: int, attribute: str = "") -> tuple[Any, ...]:
        """A constant input's values, or those of the attribute that older opsets have for it."""
        given = self.optional(index)
        return self.tape.forward.setting(given.name) if given else self.attributes.get(attribute, ())

    def axis(self, default: int) -> int:
        return int(self.attributes.get("axis", default)) % len(self.input(0).shape)

    def fixed(self, sizes: Shape) -> list[int]:
        return self.tape.forward.fixed(sizes)

    @property
    def x(self) -> Term:
        """The input whose gradient is wanted."""
        return self.input(self.index)

    @property
    def y(self) -> Term:
        return self.tape.term(self.node.output[0])

    @property
    def dy(self) -> Term:
        assert self.gradients[0]
        return self.gradients[0]


Formula = Callable[[Site], Term]


class Gradient(NamedTuple):
    """A row of the table of gradients."""

    formula: Formula
    inputs: int | None = 1  # how many inputs it covers, or None for all; the rest are settings, never trained
    bias: int | None = None  # which input is a bias
    outputs: int | None = 1  # how many outputs it covers
    check: Callable[[Forward, Entry], None] | None = None  # of every such node, trained or not
