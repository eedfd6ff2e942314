"""Whether a step does harm when it writes an output over a tensor that is still held."""

from collections.abc import Callable
from math import prod

from hmsched.graph import Graph, Node
from hmsched.graph.traits import late_inputs
from hmsched.memory import Sharing
from hmsched.plans.copies import Copies
from hmsched.plans.holdings import Span
from hmsched.plans.replay import first_spoiled_read

_NEEDED = "which is needed"


class Referee:
    """Judges one graph's steps, in running order, by its own reasoning and then by the target's rules."""

    def __init__(self, graph: Graph, sharing: Sharing, span: Callable[[str], Span]) -> None:
        self._graph, self._sharing, self._span = graph, sharing, span
        self._copies = Copies(graph, sharing)

    def begin(self, node: Node) -> None:
        self._copies.record(node)

    def is_view(self, node: Node) -> bool:
        """Whether the node's output is its input's very bytes, so that it writes nothing."""
        source = self._sharing.viewed(self._graph, node)
        return source is not None and self._span(source) == self._span(node.outputs[0])

    def harm(self, node: Node, output: str, victim: str, dies: bool) -> str | None:
        """What is wrong with this overlap, if anything. The victim `dies` if the node is its last reader."""
        (start, stop), (victim_start, victim_stop) = self._span(output), self._span(victim)
        if dies and (start, stop) == (victim_start, victim_stop) and self._works_in_place(node, victim):
            return None
        if self._sharing.overlap is None:
            return _NEEDED
        if self._copies.agree(output, (start, stop), victim, (victim_start, victim_stop)):
            return None
        accesses = self._sharing.overlap.accesses(self._graph, node, output, victim) if dies else None
        if accesses is None:
            return _NEEDED
        if start > victim_start:
            return "from above its start, which no kernel is known to allow"
        spoiled = first_spoiled_read(accesses, victim_stop - victim_start, victim_start - start)
        return None if spoiled is None else f"and then reads that from byte {spoiled:,} on"

    def _works_in_place(self, node: Node, victim: str) -> bool:
        graph, sharing = self._graph, self._sharing
        output, source = graph.tensors[node.outputs[0]], graph.tensors[victim]
        if len(node.outputs) > 1 or (prod(output.shape), output.count_class) != (
            prod(source.shape),
            source.count_class,
        ):
            return False
        if node.kind in sharing.updaters and not node.parts:
            return victim not in node.inputs[1:]
        # Whatever is computed from the victim inside a fused node may be written over it, so must work in place too.
        derived = {victim}
        for part in node.unfused:
            if not derived.isdisjoint(part.reads):
                if part.kind not in sharing.overwriters or not derived.isdisjoint(late_inputs(part)):
                    return False
                derived.update(part.outputs)
        return any(self._span(name) == self._span(victim) for name in sharing.overwritable(graph, node))
