"""The hierarchical order: search the fullest cell, and widen to its neighbours until a bound says to stop."""

import heapq
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

from hmsched.clock import Clock, OutOfTime
from hmsched.memory import MemoryModel, Timeline
from hmsched.sched.bounds import Bounds, Moment
from hmsched.sched.hierarchy import Cells
from hmsched.sched.orders import eager_order
from hmsched.sched.stretch import stretch_of
from hmsched.sched.sweep import sweep

_WIDTHS = (1, 8, 64, 512, 4096, 32768, 262144)
_QUICK_WIDTHS = 3  # how many of them a part of a region gets
_LARGEST_STRETCH = 3000  # steps; bit masks make longer ones quadratic
_SLICE = 400
_NEAR = 0.001  # of the bound


@dataclass
class _Region:
    """The positions from `start` to `stop` of the order, which hold the cells from `first` to `last`."""

    start: int
    stop: int
    first: int = 0
    last: int = 0
    floor: int = 0  # no order of these steps alone does better
    effort: int = 0  # index of the next width to try
    anchor: Moment | None = None

    @property
    def positions(self) -> range:
        return range(self.start, self.stop)


def hierarchical(
    model: MemoryModel,
    cells: Cells,
    starts: Sequence[Timeline],
    clock: Clock,
    bound: int = 0,
    widest: int = _WIDTHS[-1],
) -> tuple[Timeline, int]:
    """The best order found, which is no worse than any of `starts`, and a bound on the peak of every order."""
    search = _Search(cells, min(starts, key=lambda timeline: timeline.peak), Bounds(model, clock, bound), clock, widest)
    with suppress(OutOfTime):
        search.run()
    return min(search.start, search.timeline, key=lambda timeline: timeline.peak), search.bounds.value


class _Search:
    def __init__(self, cells: Cells, start: Timeline, bounds: Bounds, clock: Clock, widest: int) -> None:
        self.cells, self.bounds, self.clock, self.widest = cells, bounds, clock, widest
        self.start = self.timeline = start

    def run(self) -> None:
        model = self.start.model
        self.bounds.try_highest(self.start, range(len(self.start.order)), 2)
        if self.start.peak <= self.bounds.value:
            return
        self.clock.check()
        eager = Timeline(model, eager_order(model, self.start.order))
        self.start = min(self.start, eager, key=lambda timeline: timeline.peak)
        ceiling, cell_of = self.start.peak, self.cells.cell_of.__getitem__
        self.timeline = Timeline(model, sorted(self.start.order, key=cell_of))
        regions: dict[int, _Region] = {}  # by their first cell and by their last
        start = 0
        for cell, steps in groupby(self.timeline.order, key=cell_of):
            stop = start + len(list(steps))
            regions[cell] = _Region(start, stop, cell, cell)
            start = stop
        queue = sorted((-self._peak(region), region.first) for region in regions.values())
        while queue and min(-queue[0][0], ceiling) > self.bounds.value:
            peak, cell = heapq.heappop(queue)
            region = regions[cell]
            if region.first != cell or self._peak(region) != -peak:
                continue  # it was merged since
            self.clock.report("order", min(-peak, ceiling), self.bounds.value)
            self.clock.check()
            if region.floor >= -peak:
                if not self._prove(region):
                    region = self._merge(region, regions)
            elif not self._work_on(region):
                return
            heapq.heappush(queue, (-self._peak(region), region.first))

    def _work_on(self, region: _Region) -> bool:
        """The next cheapest thing that may lower a region or raise the bound; False if nothing is left."""
        if len(region.positions) > _LARGEST_STRETCH:
            return self._lower_slices(region)
        if region.effort and self._lower_through_anchor(region):
            return True
        if region.effort == len(_WIDTHS) or _WIDTHS[region.effort] > self.widest or self._is_near_enough(region):
            return False
        self._lower(region)
        self._raise_bound(region)
        return True

    def _is_near_enough(self, region: _Region) -> bool:
        """A wide beam would take a long region all the time there is, and packing can gain more with it."""
        is_dear = region.effort >= _QUICK_WIDTHS and len(region.positions) > 2 * _SLICE
        return is_dear and self._peak(region) <= self.bounds.value * (1 + _NEAR)

    def _peak(self, region: _Region) -> int:
        return max(self.timeline.during[region.start : region.stop])

    def _is_open(self, region: _Region) -> bool:
        return self._peak(region) > max(self.bounds.value, region.floor)

    def _lower(self, region: _Region) -> None:
        """Bisect on the peak allowed, at the region's next width."""
        width = _WIDTHS[region.effort]
        region.effort += 1
        stretch = stretch_of(self.timeline, region.start, region.stop)
        low, peak = max(self.bounds.value, region.floor), self._peak(region)
        limit = low if width < 64 else peak - 1  # a wide beam is mostly there to prove that nothing is lower
        while low < peak:
            self.clock.check()
            outcome = sweep(stretch, limit, width, self.clock)
            if outcome.steps:
                self.timeline.reorder(region.start, outcome.steps)
                peak = self._peak(region)
            else:
                low = outcome.next_limit
                region.floor = low if outcome.exhaustive else region.floor
            limit = (low + peak - 1) // 2

    def _raise_bound(self, region: _Region) -> None:
        timeline, spine = self.timeline, self.cells.spine
        if self._is_open(region):
            self.bounds.try_highest(timeline, region.positions, 4)
            on_spine = (position for position in region.positions if timeline.order[position] in spine)
            self.bounds.try_highest(timeline, on_spine, 8)
            self.bounds.try_pairs(timeline, max(region.positions, key=timeline.during.__getitem__), spine)

    def _lower_through_anchor(self, region: _Region) -> bool:
        """Pass through the region's tightest moment as its cut does, and search the two sides apart; once each.

        A beam prefers the move that adds least, even one that could wait until the peak is over; the cut does not.
        """
        steps, peak = self.timeline.order[region.start : region.stop], self._peak(region)
        anchor = self.bounds.tightest(set(steps))
        if anchor is None or anchor == region.anchor:
            return False
        region.anchor, ahead = anchor, self.bounds.steps_before(anchor)
        middle = region.start + len(ahead.intersection(steps))
        self.timeline.reorder(region.start, sorted(steps, key=lambda step: step not in ahead))
        sides = [side for side in (_Region(region.start, middle), _Region(middle, region.stop)) if side.positions]
        try:
            while (side := max(sides, key=self._peak)).effort < _QUICK_WIDTHS - 1 and self._is_open(side):
                self._lower(side)
        finally:
            if self._peak(region) > peak:
                self.timeline.reorder(region.start, steps)
        self._raise_bound(region)
        return True

    def _prove(self, region: _Region) -> bool:
        """Whether the region's peak, the least for its own steps, is also the least for the whole graph."""
        steps, peak = self.timeline.order[region.start : region.stop], self._peak(region)
        if floating := {step for step in steps if not self.cells.is_bound(step, region.first, region.last)}:
            stretch = stretch_of(self.timeline, region.start, region.stop, floating)
            outcomes = (sweep(stretch, peak - 1, width, self.clock) for width in _WIDTHS[: region.effort + 2])
            if not next((outcome.exhaustive for outcome in outcomes if outcome.steps or outcome.exhaustive), False):
                return False
        self.bounds.value = peak
        return True

    def _merge(self, region: _Region, regions: dict[int, _Region]) -> _Region:
        before, after = regions.get(region.first - 1, region), regions.get(region.last + 1, region)
        merged = _Region(before.start, after.stop, before.first, after.last)
        for part in (before, region, after):
            regions[part.first] = regions[part.last] = merged
        return merged

    def _lower_slices(self, region: _Region) -> bool:
        """In a region too long to search whole, search a slice around each highest step; False if one stays high."""
        peak = self._peak(region)
        for position in (position for position in region.positions if self.timeline.during[position] == peak):
            piece = _Region(max(region.start, position - _SLICE // 2), min(region.stop, position + _SLICE // 2))
            while self._peak(piece) == peak and self._is_open(piece) and piece.effort < _QUICK_WIDTHS:
                self._lower(piece)
            if self._peak(piece) == peak:
                self._raise_bound(region)
                return False
        return True
