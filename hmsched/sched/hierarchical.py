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

_WIDTHS = (1, 8, 64, 512, 4096, 32768, 262144)  # of the beam, tried in turn
_QUICK_WIDTHS = 3  # how many of them a part of a region gets
_PROVING_WIDTH = 64  # a beam this wide is mostly there to prove that nothing is lower
_LARGEST_STRETCH = 3000  # steps; bit masks make longer ones quadratic
_SLICE = 400  # steps around a peak, of a region that is longer than that
_NEAR = 0.001  # a peak within this share of the bound is not worth a wide beam


@dataclass
class _Region:
    """The positions of the order from `start` up to `stop`, and the cells that they hold."""

    start: int
    stop: int
    first_cell: int = 0
    last_cell: int = 0
    least_peak: int = 0  # no order of these steps alone does better
    widths_tried: int = 0
    anchor: Moment | None = None  # the last moment at which it was split

    @property
    def positions(self) -> range:
        return range(self.start, self.stop)


def hierarchical(
    model: MemoryModel,
    cells: Cells,
    initial_orders: Sequence[Timeline],
    clock: Clock,
    bound: int = 0,
    widest: int = _WIDTHS[-1],
) -> tuple[Timeline, int]:
    """The best order found, which is no worse than any initial one, and a bound on the peak of every order."""
    search = _Search(cells, _lowest(*initial_orders), Bounds(model, clock, bound), clock, widest)
    with suppress(OutOfTime):
        search.run()
    return _lowest(search.initial, search.timeline), search.bounds.value


def _lowest(*timelines: Timeline) -> Timeline:
    return min(timelines, key=lambda timeline: timeline.peak)


class _Search:
    def __init__(self, cells: Cells, initial: Timeline, bounds: Bounds, clock: Clock, widest: int) -> None:
        self.cells, self.bounds, self.clock, self.widest = cells, bounds, clock, widest
        self.initial = initial  # the best order that took no search
        self.timeline = initial  # the order that is being lowered

    def run(self) -> None:
        model = self.initial.model
        self.bounds.try_highest(self.initial, range(len(self.initial.order)), 2)
        if self.initial.peak <= self.bounds.value:
            return
        self.clock.check()
        self.initial = _lowest(self.initial, Timeline(model, eager_order(model, self.initial.order)))
        self.timeline = Timeline(model, sorted(self.initial.order, key=self.cells.cell_of.__getitem__))
        self._lower_fullest_regions()

    def _lower_fullest_regions(self) -> None:
        regions, initial_peak = self._region_for_each_cell(), self.initial.peak
        queue = sorted((-self._peak(region), cell) for cell, region in regions.items())  # a heap, fullest first
        while queue:
            priority, cell = heapq.heappop(queue)
            peak, region = -priority, regions[cell]
            if min(peak, initial_peak) <= self.bounds.value:
                return
            if region.first_cell != cell or self._peak(region) != peak:
                continue  # it was merged since
            self.clock.report("order", min(peak, initial_peak), self.bounds.value)
            self.clock.check()
            if peak > region.least_peak:
                if not self._work_on(region):
                    return
            elif self._bounds_every_order(region):
                self.bounds.value = peak
            else:
                region = _merge_with_neighbours(region, regions)
            heapq.heappush(queue, (-self._peak(region), region.first_cell))

    def _region_for_each_cell(self) -> dict[int, _Region]:
        regions, start = {}, 0
        for cell, steps in groupby(self.timeline.order, key=self.cells.cell_of.__getitem__):
            stop = start + len(list(steps))
            regions[cell] = _Region(start, stop, cell, cell)
            start = stop
        return regions

    def _work_on(self, region: _Region) -> bool:
        """The next cheapest thing that may lower a region or raise the bound; False if nothing is left."""
        if len(region.positions) > _LARGEST_STRETCH:
            return self._lower_slices(region)
        if region.widths_tried and self._lower_through_anchor(region):
            return True
        has_width_left = region.widths_tried < len(_WIDTHS) and _WIDTHS[region.widths_tried] <= self.widest
        if not has_width_left or self._is_near_enough(region):
            return False
        self._lower(region)
        self._raise_bound(region)
        return True

    def _is_near_enough(self, region: _Region) -> bool:
        """A wide beam would take a long region all the time there is, and packing can gain more with it."""
        is_costly = region.widths_tried >= _QUICK_WIDTHS and len(region.positions) > 2 * _SLICE
        return is_costly and self._peak(region) <= self.bounds.value * (1 + _NEAR)

    def _peak(self, region: _Region) -> int:
        return max(self.timeline.during[region.start : region.stop])

    def _may_fall(self, region: _Region) -> bool:
        return self._peak(region) > max(self.bounds.value, region.least_peak)

    def _lower(self, region: _Region) -> None:
        """Bisect on the peak allowed, at the region's next width."""
        width = _WIDTHS[region.widths_tried]
        region.widths_tried += 1
        stretch = stretch_of(self.timeline, region.start, region.stop)
        low, peak = max(self.bounds.value, region.least_peak), self._peak(region)
        limit = low if width < _PROVING_WIDTH else peak - 1
        while low < peak:
            self.clock.check()
            outcome = sweep(stretch, limit, width, self.clock)
            if outcome.steps:
                self.timeline.reorder(region.start, outcome.steps)
                peak = self._peak(region)
            else:
                low = outcome.next_limit
                if outcome.exhaustive:
                    region.least_peak = low
            limit = (low + peak - 1) // 2

    def _raise_bound(self, region: _Region) -> None:
        timeline, spine = self.timeline, self.cells.spine
        if self._may_fall(region):
            self.bounds.try_highest(timeline, region.positions, 4)
            on_spine = (position for position in region.positions if timeline.order[position] in spine)
            self.bounds.try_highest(timeline, on_spine, 8)
            self.bounds.try_pairs(timeline, max(region.positions, key=timeline.during.__getitem__), spine)

    def _lower_through_anchor(self, region: _Region) -> bool:
        """Split the region at its tightest moment, as the minimum cut there does, and search the two sides apart.

        False if it has no such moment, or was already split there. This helps because a beam prefers the move that
        adds least, even one that could wait until the peak is over, and the cut does not.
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
            while (side := max(sides, key=self._peak)).widths_tried < _QUICK_WIDTHS - 1 and self._may_fall(side):
                self._lower(side)
        finally:
            if self._peak(region) > peak:
                self.timeline.reorder(region.start, steps)
        self._raise_bound(region)
        return True

    def _bounds_every_order(self, region: _Region) -> bool:
        """Whether the region's peak, the least for its own steps, is also the least for the whole graph."""
        steps = self.timeline.order[region.start : region.stop]
        floating = {step for step in steps if not self.cells.is_confined(step, region.first_cell, region.last_cell)}
        if not floating:
            return True
        stretch = stretch_of(self.timeline, region.start, region.stop, unchecked=floating)
        for width in _WIDTHS[: region.widths_tried + 2]:
            outcome = sweep(stretch, self._peak(region) - 1, width, self.clock)
            if outcome.steps or outcome.exhaustive:
                return outcome.exhaustive
        return False

    def _lower_slices(self, region: _Region) -> bool:
        """In a region too long to search whole, search a slice around each highest step; False if one stays high."""
        peak = self._peak(region)
        for position in region.positions:
            if self.timeline.during[position] != peak:
                continue
            piece = _Region(max(region.start, position - _SLICE // 2), min(region.stop, position + _SLICE // 2))
            while self._peak(piece) == peak and self._may_fall(piece) and piece.widths_tried < _QUICK_WIDTHS:
                self._lower(piece)
            if self._peak(piece) == peak:
                self._raise_bound(region)
                return False
        return True


def _merge_with_neighbours(region: _Region, regions: dict[int, _Region]) -> _Region:
    """`regions` has each region under its first cell and under its last."""
    before, after = regions.get(region.first_cell - 1, region), regions.get(region.last_cell + 1, region)
    merged = _Region(before.start, after.stop, before.first_cell, after.last_cell)
    for part in (before, region, after):
        regions[part.first_cell] = regions[part.last_cell] = merged
    return merged
