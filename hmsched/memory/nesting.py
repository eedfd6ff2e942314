"""Tensors that are a contiguous range of another's bytes, and so can lie inside it."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from hmsched.graph import Graph, Node
from hmsched.graph.core import element_bits
from hmsched.graph.ops import Concat, Operand, Slice, Split
from hmsched.graph.specs import spec_of
from hmsched.memory.agreement import tensors_agree


class Nest(NamedTuple):
    """`part` has the same bytes as `whole` has from `start` on."""

    whole: str
    part: str
    start: int


def nests_of(graph: Graph, node: Node) -> list[Nest]:
    """The parts of a Concat, Split or Slice that are contiguous in the whole. Constants are left out."""
    spec = spec_of(graph, node)
    if node.parts or spec.activation or not tensors_agree(spec):
        return []
    if isinstance(spec, Concat):
        nests = list(_side_by_side(spec.y, spec.inputs, spec.axis))
    elif isinstance(spec, Split):
        nests = list(_side_by_side(spec.x, spec.outputs, spec.axis))
    elif isinstance(spec, Slice):
        nests = list(_sliced(spec))
    else:
        return []
    return [nest for nest in nests if nest.whole in graph.tensors and nest.part in graph.tensors]


def _side_by_side(whole: Operand, parts: Sequence[Operand], axis: int) -> Iterator[Nest]:
    if prod(whole.shape[:axis]) != 1:
        return
    start = 0
    for part in parts:
        yield Nest(whole.name, part.name, start)
        start += part.tensor.bytes


def _sliced(spec: Slice) -> Iterator[Nest]:
    """A slice is contiguous if it takes one place of the outer axes, then a run, and then whole axes."""
    start, is_inner = 0, False
    for size, taken in zip(spec.x.shape, spec.ranges, strict=True):
        if not taken or (len(taken) > 1 and taken.step != 1) or (is_inner and len(taken) != size):
            return
        start = start * size + taken[0]
        is_inner = is_inner or len(taken) > 1
    yield Nest(spec.x.name, spec.y.name, start * element_bits(spec.x.dtype) // 8)
