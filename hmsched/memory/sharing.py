"""Which output may lie on which input."""

from dataclasses import dataclass
from math import prod

from hmsched.graph import Graph, Node, Tensor
from hmsched.graph.traits import VIEWS, Trait, having, late_inputs


@dataclass(frozen=True)
class Sharing:
    """A runtime's rules, as sets of `Node.kind`."""

    views: frozenset[str] = frozenset()  # the output is the first input's bytes, however many readers it has
    overwriters: frozenset[str] = frozenset()  # may write the output over an input that dies at that step
    first_only: bool = False  # only the first input that fits, and only if the node reads it once

    def viewed(self, graph: Graph, node: Node) -> str | None:
        """The input whose bytes the node's output is, if any."""
        if node.kind in self.views and not node.parts and len(node.outputs) == 1 and node.inputs[0] in graph.tensors:
            source, output = graph.tensors[node.inputs[0]], graph.tensors[node.outputs[0]]
            if source.bytes == output.bytes:
                return source.name
        return None

    def overwritable(self, graph: Graph, node: Node) -> list[str]:
        """The inputs that the node's kernel can write its output over, in order of preference."""
        if len(node.outputs) != 1 or not (node.parts or node.kind in self.overwriters):
            return []
        output = graph.tensors[node.outputs[0]]
        fitting = [name for name in node.reads if _congruent(graph.tensors[name], output)]
        if self.first_only:
            return [name for name in fitting[:1] if node.inputs.count(name) == 1]
        return fitting

    def read_late(self, node: Node) -> set[str]:
        """The inputs that the kernel may need after it has begun to write; no alias of them may be overwritten."""
        parts = node.unfused
        late: set[str] = set()
        for part in reversed(parts):
            if part.kind not in self.overwriters or late.intersection(part.outputs):
                late.update(part.reads)
            else:
                late.update(late_inputs(part))
        return late


def _congruent(a: Tensor, b: Tensor) -> bool:
    """Equal bounds are not enough: in a run where `a` is broadcast, writing `b` would destroy it."""
    return a.bytes == b.bytes and a.count_class == b.count_class and prod(a.shape) == prod(b.shape)


REUSE = {
    "inplace": Sharing(VIEWS, having(Trait.OVERWRITES)),
    "hmcos": Sharing(overwriters=having(Trait.PAPER), first_only=True),
    "none": Sharing(),
}
