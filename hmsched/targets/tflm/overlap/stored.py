"""Judging the overlapped plan that a file carries."""

from collections.abc import Iterator

from hmsched.graph import Graph
from hmsched.memory import Sharing
from hmsched.plans.holdings import Span
from hmsched.plans.overwriting import Referee
from hmsched.targets.tflm.head import Head


def harmful_clashes(graph: Graph, head: Head, sharing: Sharing) -> Iterator[tuple[str, str]]:
    """Those of the head's clashes that the checker does not allow either, when it replays the kernels."""
    slots = {slot.name: slot for slot in head.slots}
    victims: dict[str, list[str]] = {}
    for new, old in head.clashes():
        victims.setdefault(new, []).append(old)
    subgraphs = (graph, *graph.other_subgraphs)
    sizes = {name: tensor.bytes for subgraph in subgraphs for name, tensor in subgraph.tensors.items()}

    def span(name: str) -> Span:
        """A slot is rounded up, and a tensor is not."""
        if name not in slots:
            return 0, 0
        offset = slots[name].offset
        return offset, offset + sizes.get(name, slots[name].end - offset)

    for subgraph in subgraphs:
        referee = Referee(subgraph, sharing, span)
        for node in subgraph.nodes:
            referee.begin(node)
            for new in node.outputs:
                for old in victims.pop(new, ()):
                    dies = old in node.reads and slots[old].last == slots[new].first
                    if not referee.is_view(node) and referee.harm(node, new, old, dies):
                        yield new, old
    for new, olds in victims.items():  # inputs, which no kernel writes
        yield new, olds[0]
