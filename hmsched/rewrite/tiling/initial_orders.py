"""The versions that tiling starts from. A cascade takes in steps that follow one another, so order matters."""

from hmsched.graph import Graph
from hmsched.graph.edit import node_key
from hmsched.memory import Timeline
from hmsched.plans import Plan
from hmsched.rewrite.tiling.preparation import prepare
from hmsched.rewrite.versions import Setting, Version
from hmsched.sched.orders import eager_order

_RELIEF = 1 / 4  # of the peak: what an eager order must save at some step to be worth a search of its own


def starting_versions(setting: Setting, graph: Graph, plan: Plan) -> list[Version]:
    """The model in its own order, which keeps what belongs together, and in one other if that promises more."""
    first = Version(setting, prepare(graph, setting.dialect, range(len(graph.nodes))))
    planned = _indices(graph, [node_key(part) for step in plan.steps if step.node for part in step.node.unfused])
    if planned and planned != sorted(planned):
        other = Version(setting, prepare(graph, setting.dialect, planned))
        if other.timeline.peak < first.timeline.peak:
            return [first, other]
    if eager := _eager_order(first):
        return [first, Version(setting, prepare(first.graph, setting.dialect, eager))]
    return [first]


def _indices(graph: Graph, keys: list[tuple[int, tuple[str, ...]]]) -> list[int] | None:
    """The nodes' order, unless the keys are those of other nodes, as when a target plans a graph of its own."""
    index_of = {node_key(node): index for index, node in enumerate(graph.nodes)}
    return [index_of[key] for key in dict.fromkeys(keys)] if set(keys) == index_of.keys() else None


def _eager_order(version: Version) -> list[int] | None:
    """An order that lets a large tensor go much sooner, as by running a strided shortcut first, if there is one."""
    memory = version.memory
    before = Timeline(memory, range(len(memory.uses)))
    after = Timeline(memory, eager_order(memory, before.order))
    reliefs = (before.during[step] - live_bytes for step, live_bytes in zip(after.order, after.during, strict=True))
    if max(reliefs, default=0) <= before.peak * _RELIEF:
        return None
    return _indices(
        version.graph, [node_key(part) for step in after.order for part in memory.graph.nodes[step].unfused]
    )
