"""Tensors that are pooled and then read again, as in squeeze-and-excite.

No cascade can pass such a tensor, since its second reader waits for all of it. Made once for each, it is never whole.
"""

from collections.abc import Iterator
from typing import NamedTuple

from hmsched.graph import Graph, Node, ops
from hmsched.graph.edit import Dialect
from hmsched.graph.specs import is_dequantiser, node_multiplications, spec_of
from hmsched.rewrite.tiling.operators import why_whole

_SHRINKAGE = 16  # such a pool's result is at least so many times smaller than its input
_LONGEST = 24  # nodes that run again for one tensor
_JOINING = 9 / 4  # joining a tensor's pieces takes twice its bytes, and a little else is live
_SMALLER = 3 / 4  # the sources of a tensor are worth keeping in its place if they take at most this share


class _Repeat(NamedTuple):
    """The `nodes` that make a tensor again, just before its reader `before`, from tensors of `source_bytes`."""

    bytes: int
    source_bytes: int
    nodes: list[int]
    before: int


def order_with_two_passes(
    graph: Graph, dialect: Dialect, arena_bytes: int, goal_bytes: int, extra_multiplications: int
) -> list[Node] | None:
    """The nodes, some of them twice, if such tensors are what holds a tiling at `arena_bytes`. The largest go first."""
    repeats = sorted(_repeats(graph, dialect), reverse=True)
    if not repeats or 3 * repeats[0].bytes < arena_bytes:
        return None
    again: dict[int, list[int]] = {}
    for repeat in repeats:
        extra_multiplications -= sum(node_multiplications(graph, graph.nodes[index]) for index in repeat.nodes)
        if extra_multiplications < 0 or repeat.bytes * _JOINING <= goal_bytes:
            break
        again[repeat.before] = sorted({*again.get(repeat.before, ()), *repeat.nodes})
        goal_bytes = max(goal_bytes, 2 * repeat.source_bytes)
    if not again:
        return None
    return [graph.nodes[each] for index in range(len(graph.nodes)) for each in (*again.get(index, ()), index)]


def _repeats(graph: Graph, dialect: Dialect) -> Iterator[_Repeat]:
    for index, node in enumerate(graph.nodes):
        spec = spec_of(graph, node)
        if not isinstance(spec, ops.Pool | ops.Reduce) or node.reads != (spec.x.name,):
            continue
        if spec.y.tensor.bytes * _SHRINKAGE > spec.x.tensor.bytes or why_whole(graph, node, spec, dialect):
            continue
        name = spec.x.name
        if _is_dequantised(graph, name):
            name = graph.nodes[graph.makers[name]].reads[0]
        later = [reader for reader in graph.readers[name] if reader > index]
        if later and name not in graph.output_set and (repeat := _from_less(graph, dialect, name, min(later))):
            yield repeat


def _is_dequantised(graph: Graph, name: str) -> bool:
    return name in graph.makers and is_dequantiser(spec_of(graph, graph.nodes[graph.makers[name]]))


def _from_less(graph: Graph, dialect: Dialect, name: str, before: int) -> _Repeat | None:
    """Go back from a tensor until what it is made from is clearly smaller."""
    size, sources = graph.tensors[name].bytes, {name}
    nodes: list[int] = []
    for _ in range(_LONGEST):
        source_bytes = sum(graph.tensors[source].bytes for source in sources)
        if source_bytes <= _SMALLER * size and not any(_is_dequantised(graph, source) for source in sources):
            return _Repeat(size, source_bytes, nodes, before)
        latest = max((graph.makers[source] for source in sources if source in graph.makers), default=None)
        if latest is None:
            break
        node = graph.nodes[latest]
        if why_whole(graph, node, spec_of(graph, node), dialect):
            break
        nodes.append(latest)
        sources = sources - {node.outputs[0]} | set(node.reads)
    return None
