"""The search for an order and a layout under `--reuse overlap`."""

import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from hmsched.arena import greedy
from hmsched.arena.buffers import Buffer, Layout
from hmsched.arena.groups import Groups
from hmsched.arena.overlapping import pack_below, pack_quickly
from hmsched.clock import Clock, OutOfTime
from hmsched.memory import MemoryModel, Timeline
from hmsched.memory.overlaps import Overlaps
from hmsched.memory.relaxed import relaxed_model
from hmsched.planner.search import Found, Placement, Search
from hmsched.planner.ties import OverlappingOrder
from hmsched.sched import hierarchical
from hmsched.sched.bounds import quick_bound
from hmsched.sched.hierarchy import Cells
from hmsched.sched.orders import shuffled_within

_WIDEST_BEAM = 512  # of the search for an order; the pieces of a tiled model would keep a wider one busy for nothing
_PROMISING = 4  # attempts of a round that get the packer's search
_OTHER_ATTEMPTS = 9  # in the second round, with other orders and ties
_GLANCED_STEPS = 300  # a quick look keeps the order of a larger graph as it is, and packs it by first fit alone
_NEAR = 0.002  # of what the order needs; closer than this, the second round is not worth its time


class _Attempt(NamedTuple):
    order: OverlappingOrder
    groups: Groups
    least_bytes: int  # that any layout of this order needs
    layout: Layout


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
            relaxed, cells, list(starts.values()), clock.share(0.4), widest=_WIDEST_BEAM
        )
        timelines = list({tuple(each.order): each for each in (searched, *starts.values())}.values())
    peak_bound = _peak_bound(overlaps, timelines[0], arena_bound, clock)

    winner = _Packer(search, overlaps, clock.share(0.6)).best_of(timelines)
    # Ties can cost more than they save, and the solver for boxes knows none: never do worse than without overlap.
    apart = [each for name, each in plain.items() if search.scheduler in (name, "hierarchical")]
    if search.allocator != "best":  # their layouts are not this allocator's
        apart = []
    if winner.layout.size > arena_bound and _may_need_less_apart(winner, search, clock):
        apart = [search.run(model, clock).placement]
        if clock.expired():
            clock.give_up()
        else:
            winner = _Packer(search, overlaps, clock).first_round([Timeline(relaxed, apart[0].timeline.order)], winner)
    placement = min(apart, key=lambda each: each.layout.size, default=None)
    if placement is None or winner.layout.size <= placement.layout.size:
        same_order = (each for each in (*apart, *plain.values()) if each.timeline.order == winner.order.timeline.order)
        placement = _with_layout(next(same_order, None) or search.pack(winner.order.timeline, clock), winner)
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
    packer = _Packer(search, overlaps, clock, promising=1)
    attempts = [packer.first_round([timeline])] if is_small else islice(packer.attempts([timeline]), 2)
    return next((attempt.layout.size for attempt in attempts if attempt.layout.size < size), None)


def _peak_bound(overlaps: Overlaps, timeline: Timeline, arena_bound: int, clock: Clock) -> int:
    model = overlaps.model
    if model.rounded(overlaps.alignment) is model:
        return arena_bound
    if clock.expired():
        clock.give_up()
        return max(storage.bytes for storage in model.storages)
    return min(arena_bound, quick_bound(Timeline(relaxed_model(overlaps, 1), timeline.order), clock.share(0.1)))


def _may_need_less_apart(attempt: _Attempt, search: Search, clock: Clock) -> bool:
    if clock.expired():
        clock.give_up()
        return False
    timeline = attempt.order.timeline
    rounded = Timeline(timeline.model.rounded(search.alignment), timeline.order)
    return quick_bound(rounded, clock.share(0.1)) < attempt.layout.size


def _with_layout(placement: Placement, attempt: _Attempt) -> Placement:
    """`placement` is the attempt's order without overlap."""
    order, offsets = attempt.order, attempt.layout.offsets
    shared = order.shared_bytes(offsets)
    scratches = range(len(order.timeline.model.storages), len(order.buffers))
    buffers = [Buffer(order.buffers[each.storages[0]].size, each.first, each.last) for each in shared]
    buffers += [order.buffers[index] for index in scratches]
    indices = [*(each.storages[0] for each in shared), *scratches]
    layout = Layout(tuple(offsets[index] for index in indices), attempt.layout.size)
    return replace(placement, shared=shared, buffers=buffers, layout=layout)


class _Packer:
    """Packs orders of the relaxed model: every choice of ties quickly, and then the most promising with a search."""

    def __init__(self, search: Search, overlaps: Overlaps, clock: Clock, promising: int = _PROMISING) -> None:
        self._search, self._overlaps, self._clock, self._promising = search, overlaps, clock, promising
        self._allocator = greedy.ALLOCATORS[search.allocator]

    def best_of(self, timelines: Sequence[Timeline]) -> _Attempt:
        """The first timeline has the least peak."""
        winner = self.first_round(timelines)
        if self._allocator or winner.layout.size <= timelines[0].peak * (1 + _NEAR):
            return winner
        return self._round(self._other_attempts(timelines[0]), timelines[0].peak, [], winner)

    def first_round(self, timelines: Sequence[Timeline], winner: _Attempt | None = None) -> _Attempt:
        attempts = self.attempts(timelines)
        first = next(attempts)
        return self._round(attempts, timelines[0].peak, [first], min(winner or first, first, key=_size))

    def _round(self, attempts: Iterator[_Attempt], goal: int, tried: list[_Attempt], winner: _Attempt) -> _Attempt:
        with suppress(OutOfTime):
            while winner.layout.size > goal:
                self._clock.check()
                if (attempt := next(attempts, None)) is None:
                    break
                tried.append(attempt)
                winner = min(winner, attempt, key=_size)
            hopeful = sorted(tried, key=lambda attempt: (attempt.least_bytes, attempt.layout.size))
            for attempt in () if self._allocator else hopeful[: self._promising]:
                if attempt.least_bytes < winner.layout.size:
                    self._clock.check()
                    if layout := pack_below(attempt.groups, attempt.least_bytes, winner.layout.size, self._clock):
                        winner = attempt._replace(layout=layout)
        return winner

    def attempts(self, timelines: Sequence[Timeline]) -> Iterator[_Attempt]:
        for timeline in timelines:
            order = OverlappingOrder(self._overlaps, timeline.order)
            for ties in order.choices(timeline.peak):
                yield self._attempt(order, order.groups(ties), timeline.peak)

    def _other_attempts(self, timeline: Timeline) -> Iterator[_Attempt]:
        for seed in range(_OTHER_ATTEMPTS):
            rng = random.Random(seed)
            if self._search.scheduler == "hierarchical" and seed % 3:
                timeline = shuffled_within(timeline, rng)
            order = OverlappingOrder(self._overlaps, timeline.order)
            ties = (
                order.random_choice(timeline.peak, rng) if seed % 3 != 1 else rng.choice(order.choices(timeline.peak))
            )
            yield self._attempt(order, order.groups(ties), timeline.peak)

    def _attempt(self, order: OverlappingOrder, groups: Groups, least_bytes: int) -> _Attempt:
        if self._allocator is None:
            return _Attempt(order, groups, least_bytes, pack_quickly(groups, least_bytes, self._clock))
        boxes = self._allocator(groups.boxes(), groups.alignment, self._clock)  # it knows no leeways, so nothing trails
        return _Attempt(order, groups, least_bytes, Layout(groups.offsets(boxes.offsets), boxes.size))


def _size(attempt: _Attempt) -> int:
    return attempt.layout.size
