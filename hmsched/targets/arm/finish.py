"""Spending the arena's idle bytes on faster convolutions."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import inf

from hmsched.arena import greedy
from hmsched.clock import Clock, OutOfTime
from hmsched.errors import Error
from hmsched.graph import Graph
from hmsched.memory import Timeline
from hmsched.memory.relaxed import bounding_model
from hmsched.planner.problem import Solution
from hmsched.planner.record import record
from hmsched.planner.search import Found, Search
from hmsched.plans import Options, Plan
from hmsched.sched import hierarchical
from hmsched.sched.bounds import quick_bound
from hmsched.sched.cuts import least_during
from hmsched.sched.hierarchy import Cells
from hmsched.targets.arm.algorithms import Choice, choices_of
from hmsched.targets.arm.convolution import weights_of
from hmsched.targets.arm.search import Chooser, fastest, with_scratch

_CUT_WORK = 200_000  # steps visited for minimum cuts, in all


def with_fast_convolutions(solution: Solution, options: Options, clock: Clock) -> Plan:
    """The plan with a kernel chosen for each convolution, unless the user forced one, and with what that costs."""
    stored = solution.graph.constant_bytes
    allowance = inf if options.max_constants is None else max(0, options.max_constants - stored)
    if options.conv is None:
        budget = _arena_limit(solution.graph, options)
        found, chosen = _spend_idle_bytes(solution.found, solution.problem.search, budget, allowance, clock)
        kernels = [chosen[index].kernel if index in chosen else kernel for index, kernel in enumerate(solution.kernels)]
        solution = replace(solution, found=found, kernels=kernels)
    pairs = list(_chosen_and_direct(solution))
    added = sum(choice.added_constant_bytes for choice, _ in pairs)
    if added > allowance:
        raise Error(
            f"--conv {options.conv} makes the constants {stored + added:,} bytes, beyond --max-constants; "
            "raise that, or leave --conv out and let hmsched choose"
        )
    plan = record(solution, options, clock)
    notes = []
    if options.max_constants is not None and stored > options.max_constants:
        notes.append(
            f"The model's own constants are above --max-constants ({options.max_constants:,}); none are added."
        )
    return replace(
        plan,
        constant_bytes=stored + added,
        estimated_work=sum(choice.work for choice, _ in pairs),
        direct_work=sum(direct.work for _, direct in pairs),
        notes=(*plan.notes, *notes),
    )


def _arena_limit(graph: Graph, options: Options) -> int | None:
    limits = [] if options.budget is None else [options.budget]
    if options.ram is not None:
        limits.append(options.ram - graph.computed_constant_bytes)
    return min(limits, default=None)


def _all_choices(graph: Graph) -> dict[int, list[Choice]]:
    """By node. Weights in an algorithm's own form replace the stored ones, unless something else needs those too."""
    readers = Counter(name for node in graph.nodes for part in node.unfused for name in part.inputs)
    readers.update(name for node in graph.nodes for body in node.bodies for name in body.constants)
    all_choices = {}
    for index, node in enumerate(graph.nodes):
        if weights := weights_of(graph, node):
            all_choices[index] = choices_of(graph, node, replaces_weights=readers[weights] == 1)
    return all_choices


def _chosen_and_direct(solution: Solution) -> Iterator[tuple[Choice, Choice]]:
    for index, choices in _all_choices(solution.graph).items():
        yield next(choice for choice in choices if choice.kernel == solution.kernels[index]), choices[0]
    for bodies in solution.bodies.values():
        for body in bodies:
            yield from _chosen_and_direct(body)


def _spend_idle_bytes(
    found: Found, search: Search, budget: int | None, constant_allowance: float, clock: Clock
) -> tuple[Found, dict[int, Choice]]:
    """Give the convolutions the least work that fits the budget, or else the arena as it is."""
    base, alignment = found.placement, search.alignment
    model = base.timeline.model
    capacity = max(base.layout.size, (budget or 0) // alignment * alignment)
    choices = _all_choices(model.graph)
    chooser = Chooser(base, choices, capacity, search, constant_allowance, clock)
    chosen, placement = chooser.run()
    may_reorder = search.scheduler == "hierarchical" and not model.sharing.overlap
    if may_reorder and (order := _roomier_order(base.timeline, chosen, chooser)):
        other = search.pack(Timeline(model, order), clock)
        if layout := search.pack_within(other.buffers, capacity, clock):
            rival = replace(chooser, base=replace(other, layout=layout)).run()
            chosen, placement = min((chosen, placement), rival, key=lambda result: _work(result[0]))
    peak_bound, arena_bound = found.peak_bound, found.arena_bound
    final = placement.timeline
    if placement.layout.size > arena_bound:  # the scratch itself may be what needs the bytes
        rounded = bounding_model(final.model, alignment, alignment)
        arena_bound = max(arena_bound, quick_bound(Timeline(rounded, final.order), clock))
        placement = search.tighten(placement, clock) if search.allocator == "best" else placement
    placement = replace(placement, tflite=greedy.tflite(placement.buffers, alignment, clock))
    if final.peak > peak_bound:
        unrounded = Timeline(bounding_model(final.model, alignment, 1), final.order)
        peak_bound = min(arena_bound, max(peak_bound, quick_bound(unrounded, clock)))
    return replace(found, placement=placement, peak_bound=peak_bound, arena_bound=arena_bound), chosen


def _work(chosen: Mapping[int, Choice]) -> int:
    return sum(choice.work for choice in chosen.values())


def _roomier_order(timeline: Timeline, chosen: Mapping[int, Choice], chooser: Chooser) -> list[int] | None:
    """An order that leaves room for the fastest kernels that any order could hold, if some are not yet chosen."""
    alignment, clock, wanted = chooser.search.alignment, chooser.clock, dict(chosen)
    rounded = timeline.model.rounded(alignment)
    held_back = [step for step, offered in chooser.choices.items() if fastest(offered).work < chosen[step].work]
    try:
        for step in held_back[: _CUT_WORK // max(1, len(timeline.order))]:
            room = chooser.capacity - least_during(rounded, step, clock)
            wanted[step] = fastest(choice for choice in chooser.choices[step] if choice.scratch_bytes <= room)
        if _work(wanted) >= _work(chosen):
            return None
        clock.check()
    except OutOfTime:
        return None
    model = with_scratch(timeline.model, wanted).rounded(alignment)
    roomier, _ = hierarchical(
        model, Cells(model, clock.share(0.3)), [Timeline(model, timeline.order)], clock.share(0.5), chooser.capacity
    )
    return None if roomier.order == timeline.order else roomier.order
