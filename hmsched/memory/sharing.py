"""A runtime's rules for which output may lie on which input."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

from hmsched.graph import Graph, Node, Tensor
from hmsched.graph.traits import VIEWS, Trait, having, late_inputs
from hmsched.memory.accesses import Accesses


class Trail(NamedTuple):
    """If `input` dies at the step, `output` may start `distance` or more bytes below it."""

    output: str
    input: str
    distance: int
    period: int = 1  # while the two overlap, they start a multiple of this apart


@dataclass(frozen=True)
class Overlap:
    """What a runtime's kernels allow beyond writing in place. `--reuse overlap` uses it.

    The planner asks `trails` and the checker asks `accesses`, so that a mistake in either one shows.
    """

    nesters: frozenset[str] = frozenset()  # copies that do no harm when a part already lies at its place
    trails: Callable[[Graph, Node], Iterable[Trail]] = lambda graph, node: ()
    accesses: Callable[[Graph, Node, str, str], Accesses | None] = lambda graph, node, output, source: None
    note: str = ""  # what the user must know of a plan that relies on all this
    wrong_build: str = ""  # a condition of the C preprocessor under which a firmware has other kernels


@dataclass(frozen=True)
class Sharing:
    """A runtime's rules, as sets of `Node.kind`."""

    views: frozenset[str] = frozenset()  # the output is the first input's bytes, however many readers it has
    overwriters: frozenset[str] = frozenset()  # may write the output over an input that dies at that step
    first_only: bool = False  # only the first input that fits, and only if the node reads it once
    updaters: frozenset[str] = frozenset()  # may change some elements of the first input where it lies
    overlap: Overlap | None = None

    def viewed(self, graph: Graph, node: Node) -> str | None:
        """The input whose bytes the node's output is, if any."""
        if node.kind not in self.views or node.parts or len(node.outputs) != 1 or node.inputs[0] not in graph.tensors:
            return None
        source, output = graph.tensors[node.inputs[0]], graph.tensors[node.outputs[0]]
        return source.name if source.bytes == output.bytes else None

    def overwritable(self, graph: Graph, node: Node) -> list[str]:
        """The inputs that the node's kernel can write its output over, in order of preference."""
        if len(node.outputs) != 1 or not (node.parts or node.kind in self.overwriters):
            return []
        output = graph.tensors[node.outputs[0]]
        fitting = [name for name in node.reads if _always_same_size(graph.tensors[name], output)]
        if self.first_only:
            return [name for name in fitting[:1] if node.inputs.count(name) == 1]
        return fitting

    def updated(self, graph: Graph, node: Node) -> str | None:
        """The input that the node can update in place, if any."""
        if node.kind not in self.updaters or node.parts or node.inputs[0] not in graph.tensors:
            return None
        data, output = graph.tensors[node.inputs[0]], graph.tensors[node.outputs[0]]
        return data.name if _always_same_size(data, output) else None

    def read_late(self, node: Node) -> set[str]:
        """The inputs that the kernel may need after it has begun to write; no alias of them may be overwritten."""
        if node.kind in self.updaters and not node.parts:
            return set(node.inputs[1:])
        late: set[str] = set()
        for part in reversed(node.unfused):
            if part.kind not in self.overwriters or late.intersection(part.outputs):
                late.update(part.reads)
            else:
                late.update(late_inputs(part))
        return late


def _always_same_size(a: Tensor, b: Tensor) -> bool:
    """Equal bounds are not enough: in a run where `a` is broadcast, writing `b` would destroy it."""
    return a.bytes == b.bytes and a.count_class == b.count_class and prod(a.shape) == prod(b.shape)


_IN_PLACE = Sharing(VIEWS, having(Trait.OVERWRITES), updaters=frozenset({"ScatterND", "TensorScatter"}))
_NESTING = Overlap(
    nesters=frozenset({"Concat", "Slice", "Split"}),
    note="Concat, Slice and Split must allow a part that already lies at its place in the whole, "
    "and ScatterND and TensorScatter an output that lies on their data.",
)
REUSE = {
    "inplace": _IN_PLACE,
    "overlap": replace(_IN_PLACE, overlap=_NESTING),
    "hmcos": Sharing(overwriters=having(Trait.PAPER), first_only=True),
    "none": Sharing(),
}
