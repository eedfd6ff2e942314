"""The hierarchical order: search the fullest cell, and widen to its neighbours until a bound says to stop."""

import heapq
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

from hmsched.clock import Clock
from hmsched.memory import MemoryModel, Timeline
from hmsched.sched.cuts import least_during, own_need
from hmsched.sched.flow import OutOfTime
from hmsched.sched.hierarchy import Cells
from hmsched.sched.orders import eager_order
from hmsched.sched.stretch import stretch_of
from hmsched.sched.sweep import sweep

_WIDTHS = (1, 8, 64, 512, 4096, 32768, 262144)
_LARGEST_STRETCH = 3000  # steps; bit masks make longer ones quadratic
_SLICE = 400
_CUT_WORK = 400_000  # steps visited for minimum cuts, in all


@dataclass
class _Region:
    """Neighbouring cells that are searched together."""

    first: int
    last: int
    start: int
    stop: int
    floor: int = 0  # no order of these steps alone does better
    effort: int = 0  # index of the next width to try


def hierarchical(
    model: MemoryModel, cells: Cells, starts: Sequence[Timeline], clock: Clock, bound: int = 0
) -> tuple[Timeline, int]:
    """The best order found, which is no worse than any of `starts`, and a bound on the peak of every order."""
    search = _Search(model, cells, min(starts, key=lambda timeline: timeline.peak), clock, bound)
    with suppress(OutOfTime):
        search.run()
    return search.result(), search.bound


def quick_bound(timeline: Timeline) -> int:
    """A bound on the peak of every order that takes no search: minimum cuts at the highest steps of this one."""
    bound, cuts = own_need(timeline.model), min(8, _CUT_WORK // max(1, len(timeline.order)))
    for place in heapq.nlargest(cuts, range(len(timeline.order)), key=timeline.during.__getitem__):
        if timeline.during[place] > bound:
            bound = max(bound, least_during(timeline.model, timeline.order[place], Clock()))
    return bound


class _Search:
    def __init__(self, model: MemoryModel, cells: Cells, start: Timeline, clock: Clock, bound: int) -> None:
        self.model, self.cells, self.clock = model, cells, clock
        self.best = self.timeline = start
        self.best_peak = start.peak
        self.bound = max(bound, own_need(model))
        self._cut: set[int] = set()

    def result(self) -> Timeline:
        return self.timeline if self.timeline.peak < self.best_peak else self.best

    def run(self) -> None:
        self._cut_at(self.best, 0, len(self.best.order), 2)
        if self.best_peak <= self.bound:
            return
        guides = (self.best.order, eager_order(self.model, self.best.order))
        if (eager := Timeline(self.model, guides[1])).peak < self.best_peak:
            self.best, self.best_peak = eager, eager.peak
        self.timeline = Timeline(self.model, sorted(self.best.order, key=self.cells.cell_of.__getitem__))
        regions: dict[int, _Region] = {}  # by their first cell and by their last
        start = 0
        for cell, steps in groupby(self.timeline.order, key=self.cells.cell_of.__getitem__):
            regions[cell] = region = _Region(cell, cell, start, start + len(list(steps)))
            start = region.stop
        queue = sorted((-self._peak(region), region.first) for region in regions.values())
        while queue and min(-queue[0][0], self.best_peak) > self.bound:
            peak, cell = heapq.heappop(queue)
            region = regions[cell]
            if region.first != cell or self._peak(region) != -peak:
                continue  # it was merged since
            self.clock.report("order", min(-peak, self.best_peak), self.bound)
            self._check_clock()
            if region.stop - region.start > _LARGEST_STRETCH:
                if not self._lower_slices(region):
                    return
            elif region.floor >= -peak:
                if not self._prove(region):
                    region = self._merge(region, regions)
            elif region.effort < len(_WIDTHS):
                self._lower(region)
            else:
                return
            heapq.heappush(queue, (-self._peak(region), region.first))

    def _check_clock(self) -> None:
        if self.clock.expired():
            raise OutOfTime

    def _peak(self, region: _Region) -> int:
        return max(self.timeline.during[region.start : region.stop])

    def _cut_at(self, timeline: Timeline, start: int, stop: int, count: int) -> None:
        """Raise the bound by minimum cuts. Only a step that is above the bound in some order can raise it."""
        places = (place for place in range(start, stop) if timeline.order[place] not in self._cut)
        for place in heapq.nlargest(count, places, key=timeline.during.__getitem__):
            if timeline.during[place] > self.bound and len(self._cut) * len(timeline.order) <= _CUT_WORK:
                if self._cut:
                    self._check_clock()
                self._cut.add(timeline.order[place])
                self.bound = max(self.bound, least_during(self.model, timeline.order[place], self.clock))

    def _lower(self, region: _Region) -> None:
        """Bisect on the peak allowed, at the region's next width."""
        width = _WIDTHS[region.effort]
        region.effort += 1
        stretch = stretch_of(self.timeline, region.start, region.stop)
        low, peak = max(self.bound, region.floor), self._peak(region)
        limit = low if width < 64 else peak - 1  # a wide beam is mostly there to prove that nothing is lower
        while low < peak:
            outcome = sweep(stretch, limit, width, self.clock)
            if outcome.steps:
                self.timeline.reorder(region.start, outcome.steps)
                peak = self._peak(region)
            else:
                self._check_clock()
                low = outcome.next_limit
                region.floor = low if outcome.exhaustive else region.floor
            limit = (low + peak - 1) // 2
        if peak > self.bound:
            self._cut_at(self.timeline, region.start, region.stop, 4 * region.effort)

    def _prove(self, region: _Region) -> bool:
        """Whether the region's peak, the least for its own steps, is also the least for the whole graph."""
        steps, peak = self.timeline.order[region.start : region.stop], self._peak(region)
        floating = {step for step in steps if not self.cells.is_bound(step, region.first, region.last)}
        if floating:
            stretch = stretch_of(self.timeline, region.start, region.stop, floating)
            for width in _WIDTHS[: region.effort + 2]:
                outcome = sweep(stretch, peak - 1, width, self.clock)
                if outcome.steps or outcome.exhaustive:
                    break
            if not outcome.exhaustive:
                return False
        self.bound = peak
        return True

    def _merge(self, region: _Region, regions: dict[int, _Region]) -> _Region:
        before, after = regions.get(region.first - 1, region), regions.get(region.last + 1, region)
        merged = _Region(before.first, after.last, before.start, after.stop)
        for part in (before, region, after):
            regions[part.first] = regions[part.last] = merged
        return merged

    def _lower_slices(self, region: _Region) -> bool:
        """In a region too long to search whole, search a slice around each high place; False if one stays as it is."""
        during, peak = self.timeline.during, self._peak(region)
        place = region.start
        while place < region.stop:
            if during[place] < peak:
                place += 1
                continue
            piece = _Region(0, 0, max(region.start, place - _SLICE // 2), min(region.stop, place + _SLICE // 2))
            while piece.floor < self._peak(piece) == peak > self.bound and piece.effort < 3:
                self._lower(piece)
            if self._peak(piece) == peak:
                return False
            place = piece.stop
        return True
