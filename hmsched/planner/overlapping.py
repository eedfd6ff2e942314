"""The search for an order and a layout under `--reuse overlap`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from hmsched.arena.buffers import Buffer, Layout
from hmsched.clock import Clock
from hmsched.memory import MemoryModel, Timeline
from hmsched.memory.overlaps import Overlaps
from hmsched.memory.relaxed import relaxed_model
from hmsched.planner.attempts import Attempt, Packer
from hmsched.planner.search import Found, Placement, Search
from hmsched.sched import hierarchical
from hmsched.sched.bounds import quick_bound
from hmsched.sched.hierarchy import Cells

_WIDEST_BEAM = 512  # of the search for an order; the pieces of a tiled model would keep a wider one busy for nothing
_GLANCED_STEPS = 300  # a quick look keeps the order of a larger graph as it is, and packs it by first fit alone


def search_overlapping(search: Search, model: MemoryModel, clock: Clock) -> Found:
    """Orders are searched in the relaxed model, which also gives the bounds. Then the best of them are packed."""
    overlaps = Overlaps(model, search.alignment)
    if not overlaps:
        return search.run(model, clock)
    relaxed, plain = relaxed_model(overlaps, search.alignment), search.plain_placements(model, clock)
    cells = Cells(relaxed, clock.share(0.3))
    starts = {name: Timeline(relaxed, placement.timeline.order) for name, placement in plain.items()}
    if search.scheduler in starts:
        timelines = [starts[search.scheduler]]
        arena_bound = quick_bound(timelines[0], clock.share(0.2))
    else:
        searched, arena_bound = hierarchical(
            relaxed, cells, list(starts.values()), clock.share(0.6), widest=_WIDEST_BEAM
        )
        timelines = list({tuple(each.order): each for each in (searched, *starts.values())}.values())
    peak_bound = _peak_bound(overlaps, timelines[0], arena_bound, clock)

    winner = Packer(search, overlaps, clock.share(0.6)).best_of(timelines)
    # Ties can cost more than they save, and the solver for boxes knows none: never do worse than without overlap.
    if winner.layout.size > arena_bound and _may_need_less_apart(winner, search, clock):
        apart = [search.run(model, clock).placement]
        winner = Packer(search, overlaps, clock).first_round([Timeline(relaxed, apart[0].timeline.order)], winner)
    else:  # the plain orders were packed by one of the allocators that `best` includes
        is_best = search.allocator == "best"
        apart = [
            placement for name, placement in plain.items() if is_best and search.scheduler in (name, "hierarchical")
        ]
    order = winner.order.timeline.order
    packed = next((each for each in (*apart, *plain.values()) if each.timeline.order == order), None)
    overlapped = _with_layout(packed or search.pack(winner.order.timeline, clock), winner)
    placement = min([overlapped, *apart], key=lambda each: each.layout.size)
    return replace(Found.beside(plain, placement, cells.cell_of, peak_bound, arena_bound), may_overlap=True)


def quick_arena_below(search: Search, model: MemoryModel, order: Sequence[int], size: int, clock: Clock) -> int | None:
    """An arena of less than `size` bytes, if a glance finds one. `order` is a good one without overlap."""
    overlaps = Overlaps(model, search.alignment)
    if not overlaps:
        return None
    timeline = Timeline(relaxed_model(overlaps, search.alignment), order)
    is_small = len(order) <= _GLANCED_STEPS
    if search.scheduler == "hierarchical" and is_small:
        timeline, _ = hierarchical(timeline.model, Cells(timeline.model, clock), [timeline], clock, widest=8)
    if timeline.peak >= size:
        return None
    packer = Packer(search, overlaps, clock, promising=1)
    attempts = [packer.first_round([timeline])] if is_small else islice(packer.attempts([timeline]), 2)
    return next((attempt.layout.size for attempt in attempts if attempt.layout.size < size), None)


def _peak_bound(overlaps: Overlaps, timeline: Timeline, arena_bound: int, clock: Clock) -> int:
    model = overlaps.model
    if model.rounded(overlaps.alignment) is model:
        return arena_bound
    if clock.give_up_if_expired():
        return max(storage.bytes for storage in model.storages)
    return min(arena_bound, quick_bound(Timeline(relaxed_model(overlaps, 1), timeline.order), clock.share(0.1)))


def _may_need_less_apart(attempt: Attempt, search: Search, clock: Clock) -> bool:
    if clock.give_up_if_expired():
        return False
    timeline = attempt.order.timeline
    rounded = Timeline(timeline.model.rounded(search.alignment), timeline.order)
    return quick_bound(rounded, clock.share(0.1)) < attempt.layout.size


def _with_layout(placement: Placement, attempt: Attempt) -> Placement:
    """`placement` is the attempt's order without overlap."""
    order, offsets = attempt.order, attempt.layout.offsets
    shared = order.shared_bytes(offsets)
    scratches = range(len(order.timeline.model.storages), len(order.buffers))
    buffers = [Buffer(order.buffers[each.storages[0]].size, each.first, each.last) for each in shared]
    buffers += [order.buffers[index] for index in scratches]
    indices = [*(each.storages[0] for each in shared), *scratches]
    layout = Layout(tuple(offsets[index] for index in indices), attempt.layout.size)
    return replace(placement, shared=shared, buffers=buffers, layout=layout)
