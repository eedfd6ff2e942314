"""Recomputation: drop a long-lived tensor, and compute it again before its late readers."""

from collections.abc import Callable

import onnx

from hmsched.graph.loading import read_source
from hmsched.graph.onnx.parsing import parse_model
from hmsched.memory import build_model
from hmsched.plans import Plan
from hmsched.rewrite.repeats.search import Search
from hmsched.rewrite.repeats.tasks import Tasks
from hmsched.rewrite.repeats.writing import with_repeats
from hmsched.sched.orders import eager_order, file_order
from hmsched.targets import TARGETS

RECOMPUTE_NOTE = (
    "Some tensors are computed twice. A default ONNX Runtime session merges the copies again, which undoes the saving; "
    "open the model with hmsched.run.session_options()."
)
_PACKINGS = 3  # tries at a lower peak, where the tensors do not pack into the budget; then the lowest


def recompute(
    model: onnx.ModelProto,
    plan: Plan,
    budget: int | None,
    extra_macs: int,
    replan: Callable[[onnx.ModelProto], Plan],
) -> onnx.ModelProto | None:
    """The cheapest model found within the budget, else the smallest, or None if repeating steps does not help."""
    graph = plan.graph
    if not graph or not graph.nodes or (budget is not None and plan.arena_bytes <= budget):
        return None
    model = parse_model(read_source(model)) if model.functions else model
    search = _search(plan, extra_macs)
    best, best_bytes = None, plan.arena_bytes
    target = budget
    for attempt in range(_PACKINGS + 1):
        cheapest = search.cheapest(target) if target and attempt < _PACKINGS else None
        trace = cheapest or search.lowest()
        if len(trace.order) == len(graph.nodes) and trace.peak >= best_bytes:
            break
        candidate = with_repeats(model, graph, trace.order)
        arena_bytes = replan(candidate).arena_bytes
        if arena_bytes < best_bytes:
            best, best_bytes = candidate, arena_bytes
        if not cheapest or not budget or arena_bytes <= budget:
            break
        target = trace.peak - max(arena_bytes - budget, budget // 200)
    return best


def _search(plan: Plan, extra_macs: int) -> Search:
    assert plan.graph
    graph = plan.graph
    index_of = {id(node): index for index, node in enumerate(graph.nodes)}
    order = [index_of[id(step.node)] for step in plan.steps]
    scratch = [0] * len(order)
    for index, step in zip(order, plan.steps, strict=True):
        scratch[index] = step.scratch.bytes if step.scratch else 0
    sharing = TARGETS[plan.target].sharing(plan.reuse)
    memory = build_model(graph, sharing, plan.io, plan.state, scratch).rounded(plan.alignment)
    # A planned order is tuned for its peak alone, and the file's may be the better start for everything around it.
    return Search(Tasks.of(memory), [file_order(memory), eager_order(memory, order)], extra_macs)
