"""Why a plan's peak could not be cut."""

from collections.abc import Iterator
from itertools import islice

from hmsched.graph import Graph, Node, ops
from hmsched.graph.edit import Dialect
from hmsched.graph.specs import spec_of
from hmsched.plans import Plan
from hmsched.rewrite.tiling.operators import rule_for, why_whole

_LARGE = 1 / 4  # of the peak: the makers and readers of smaller tensors are not to blame
_NEAREST = 40  # nodes that are looked at
_MOST = 3  # sentences
_COPIES = (ops.Slice, ops.Concat, ops.Split, ops.Reshape)


def obstacles(plan: Plan, dialect: Dialect) -> tuple[str, ...]:
    """A sentence for each operator that keeps a large tensor whole at the peak: why, and what would help."""
    graph = plan.graph
    if graph is None or plan.peak_step < 0:
        return ()
    step = plan.steps[plan.peak_step]
    large_bytes = plan.peak_bytes * _LARGE
    large = [tensor.name for tensor in plan.live_at(plan.peak_step) if tensor.bytes >= large_bytes]
    sentences: dict[tuple[str, str], str] = {}
    for node in (*filter(None, [step.node]), *islice(_neighbours(graph, large, large_bytes), _NEAREST)):
        for part in node.unfused:
            if reason := _reason(graph, part, dialect):
                subject = f"This {part.op}" if node is step.node else f"The {part.op} {part.name!r}"
                sentences.setdefault((part.op, reason), f"{subject} cannot run in pieces, since {reason}.")
    return tuple(sentences.values())[:_MOST]


def _reason(graph: Graph, node: Node, dialect: Dialect) -> str:
    spec = spec_of(graph, node)
    rule = rule_for(graph, node, spec, dialect, sums=False)
    return rule.obstacle if rule else why_whole(graph, node, spec, dialect)


def _neighbours(graph: Graph, names: list[str], large_bytes: float) -> Iterator[Node]:
    """The makers and readers of these tensors, nearest first, and on through large tensors, pieces and joins."""
    seen: set[int] = set()
    for name in names:  # the list grows
        makers = [graph.makers[name]] if name in graph.makers else []
        for index in (*makers, *graph.readers.get(name, ())):
            if index not in seen:
                seen.add(index)
                node = graph.nodes[index]
                is_copy = isinstance(spec_of(graph, node), _COPIES)
                operands = (*node.reads, *node.outputs)
                names += [other for other in operands if is_copy or graph.tensors[other].bytes >= large_bytes]
                yield node
