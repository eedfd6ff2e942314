"""Why a plan's peak could not be cut."""

from collections.abc import Iterator

from hmsched.graph import Graph, Node, ops
from hmsched.graph.edit import Dialect
from hmsched.graph.specs import spec_of
from hmsched.plans import Plan
from hmsched.rewrite.tiling.operators import rule_for, why_whole

_LARGE = 1 / 4  # of the peak: the makers and readers of smaller tensors are not to blame
_MOST = 3
_COPIES = (ops.Slice, ops.Concat, ops.Split, ops.Reshape)


def obstacles(plan: Plan, dialect: Dialect) -> tuple[str, ...]:
    """A sentence for each operator that keeps a large tensor whole at the peak: why, and what would help."""
    graph = plan.graph
    if graph is None or plan.peak_step < 0:
        return ()
    step = plan.steps[plan.peak_step]
    large = [tensor.name for tensor in plan.live_at(plan.peak_step) if tensor.bytes >= plan.peak_bytes * _LARGE]
    sentences: dict[tuple[str, str], str] = {}
    for node in (*filter(None, [step.node]), *_neighbours(graph, large)):
        for part in node.unfused:
            if reason := _reason(graph, part, dialect):
                subject = f"This {part.op}" if node is step.node else f"The {part.op} {part.name!r}"
                sentences.setdefault((part.op, reason), f"{subject} cannot run in pieces, since {reason}.")
    return tuple(sentences.values())[:_MOST]


def _reason(graph: Graph, node: Node, dialect: Dialect) -> str:
    spec = spec_of(graph, node)
    rule = rule_for(graph, node, spec, dialect, sums=False)
    return rule.obstacle if rule else why_whole(graph, node, spec, dialect)


def _neighbours(graph: Graph, names: list[str]) -> Iterator[Node]:
    """The makers and readers of these tensors, and those beyond the nodes that only cut or join them."""
    seen: set[int] = set()
    for name in names:  # the list grows
        for index in (*([graph.makers[name]] if name in graph.makers else []), *graph.readers.get(name, ())):
            if index not in seen:
                seen.add(index)
                node = graph.nodes[index]
                if isinstance(spec_of(graph, node), _COPIES):
                    names += (*node.reads, *node.outputs)
                yield node
