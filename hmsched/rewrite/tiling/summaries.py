"""Tensors that are summed up and then read again, as in squeeze-and-excite.

No cut can pass such a tensor, since its second reader waits for all of it. Made once for each, it is never whole.
"""

from collections.abc import Iterator
from typing import NamedTuple

from hmsched.graph import Graph, Node
from hmsched.graph.specs import node_multiplications
from hmsched.rewrite.tiling.operators import can_run_in_pieces, can_slice

_SHRINKAGE = 16  # a summary is at least so many times smaller than what it sums up
_LONGEST = 24  # nodes that run again for one tensor


class _Repeat(NamedTuple):
    """The `nodes` that make a tensor again, just before its reader `before`, from tensors of `source_bytes`."""

    bytes: int
    source_bytes: int
    nodes: list[int]
    before: int


def order_with_repeats(graph: Graph, arena_bytes: int, budget: int, extra_macs: int) -> list[int] | None:
    """The nodes, some of them twice, if such tensors are what holds a tiling at `arena_bytes`. The largest go first."""
    repeats = sorted(_repeats(graph), reverse=True)
    if not repeats or 3 * repeats[0].bytes < arena_bytes:
        return None
    again: dict[int, list[int]] = {}
    for repeat in repeats:
        extra_macs -= sum(node_multiplications(graph, graph.nodes[index]) for index in repeat.nodes)
        # Joining a tensor's pieces takes twice its bytes, and a little else is live.
        if extra_macs < 0 or repeat.bytes * 9 // 4 <= budget:
            break
        again[repeat.before] = sorted({*again.get(repeat.before, ()), *repeat.nodes})
        budget = max(budget, 2 * repeat.source_bytes)
    return [each for index in range(len(graph.nodes)) for each in (*again.get(index, ()), index)] if again else None


def _repeats(graph: Graph) -> Iterator[_Repeat]:
    for index, node in enumerate(graph.nodes):
        if _is_summary(graph, node):
            name = node.reads[0]
            if name in graph.makers and (maker := graph.nodes[graph.makers[name]]).op == "DequantizeLinear":
                name = maker.reads[0]
            later = [reader for reader in graph.readers[name] if reader > index]
            if later and name not in graph.outputs and (repeat := _from_less(graph, name, min(later))):
                yield repeat


def _is_summary(graph: Graph, node: Node) -> bool:
    pools = "Pool" in node.op or node.op.startswith("Reduce")
    if not pools or not can_run_in_pieces(node) or len(node.reads) != 1:
        return False
    return graph.tensors[node.outputs[0]].bytes * _SHRINKAGE <= graph.tensors[node.reads[0]].bytes


def _from_less(graph: Graph, name: str, before: int) -> _Repeat | None:
    """Go back from a tensor until what it is made from is clearly smaller, and worth keeping in its place."""
    size, sources = graph.tensors[name].bytes, {name}
    nodes: list[int] = []
    for _ in range(_LONGEST):
        makers = [graph.makers[source] for source in sources if source in graph.makers]
        source_bytes = sum(graph.tensors[source].bytes for source in sources)
        if 4 * source_bytes <= 3 * size and all(graph.nodes[index].op != "DequantizeLinear" for index in makers):
            return _Repeat(size, source_bytes, nodes, before)
        node = graph.nodes[max(makers)] if makers else None
        if not node or not can_run_in_pieces(node) or not can_slice(graph.tensors[node.outputs[0]]):
            break
        nodes.append(max(makers))
        sources = sources - {node.outputs[0]} | set(node.reads)
    return None
