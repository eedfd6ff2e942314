"""Offsets for buffers that may overlap: first fit, and then a search for ever smaller capacities.

An output that trails its input lies below it, so a chain of such steps drifts through the arena, and must jump back
where there is room.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from hmsched.arena import best
from hmsched.arena.buffers import Buffer, Layout, layout_of, loads, meetings, most_live
from hmsched.arena.groups import Clash, Groups
from hmsched.arena.precedence import PrecedenceSearch
from hmsched.clock import Clock, OutOfTime

_MOST_PAIRS = 200_000  # of buffers that are live together; with more, groups are packed only as boxes
_MOST_SEARCH_WORK = 20_000_000  # groups times clashes: every step of the search looks at every clash
_FAILURES = 4  # capacities at which the search may run out of steps, before it ends


def pack_quickly(groups: Groups, goal: int, clock: Clock) -> Layout:
    """The best of a few first fits. It stops at `goal`."""
    boxes = groups.boxes()
    if meetings(groups.buffers) > _MOST_PAIRS:
        return _spread(groups, best.quick(boxes, groups.alignment, goal, clock=clock))
    neighbours: list[list[tuple[int, int, int]]] = [[] for _ in boxes]
    for group, other, low, high in groups.clashes:
        neighbours[group].append((other, low, high))
        neighbours[other].append((group, -high, -low))
    layouts = []
    for order in _placing_orders(boxes):
        layouts.append(layout_of(boxes, _first_fit(order, neighbours), groups.alignment))
        if layouts[-1].size <= goal:
            break
        if clock.give_up_if_expired():
            break
    return _spread(groups, min(layouts, key=lambda layout: layout.size))


def pack_below(groups: Groups, goal: int, size: int, clock: Clock) -> Layout | None:
    """The smallest layout of less than `size` bytes that a search finds. It stops at `goal`."""
    boxes, alignment = groups.boxes(), groups.alignment
    found = None
    if meetings(groups.buffers) <= _MOST_PAIRS and len(boxes) * len(groups.clashes) <= _MOST_SEARCH_WORK:
        found = _bisect(boxes, groups.clashes, alignment, goal, size, clock)
        size = found.size if found else size
    # Where little is lost by taking each group as a plain box, the solver for boxes may get further.
    goal = max(goal, most_live(boxes))
    if goal < size:
        quick = best.quick(boxes, alignment, goal, clock=clock)
        tightened = best.tighten(boxes, alignment, quick, [goal], best.QUICK_EFFORT, clock)
        found = tightened if tightened.size < size else found
    return found and _spread(groups, found)


def pack_groups(groups: Groups, goal: int, clock: Clock) -> Layout:
    """The smallest layout that is found; it stops at `goal`."""
    quick = pack_quickly(groups, goal, clock)
    return pack_below(groups, goal, quick.size, clock) or quick


def _bisect(
    boxes: Sequence[Buffer], clashes: Sequence[Clash], alignment: int, goal: int, size: int, clock: Clock
) -> Layout | None:
    """Try the goal, then whether anything below `size` fits at all, and then halve the distance."""
    search = PrecedenceSearch([box.size for box in boxes], clashes)
    found, lowest, capacity, failures = None, goal, goal, 0
    with suppress(OutOfTime):
        while lowest < size and failures < _FAILURES:
            if offsets := search.fit(capacity, 400 + 4 * len(boxes), clock):
                found = layout_of(boxes, offsets, alignment)
                size = found.size
                clock.report("arena", size, goal)
            else:
                lowest = capacity + alignment
                failures += search.ran_out
            capacity = (lowest + size - 1) // 2 // alignment * alignment if found else size - alignment
    return found


def _spread(groups: Groups, layout: Layout) -> Layout:
    """From a layout of the groups to one of their buffers."""
    return Layout(groups.offsets(layout.offsets), layout.size)


def _placing_orders(boxes: Sequence[Buffer]) -> Iterator[list[int]]:
    """Later buffers go first among equals, so that an input comes to rest on the output that trails it."""
    yield sorted(range(len(boxes)), key=lambda index: (-boxes[index].size, -boxes[index].first))
    yield sorted(range(len(boxes)), key=lambda index: (-boxes[index].first, -boxes[index].size))
    load = loads(boxes)
    yield sorted(range(len(boxes)), key=lambda index: (-load[index], -boxes[index].first))
    areas = [box.size * box.steps for box in boxes]
    yield sorted(range(len(boxes)), key=lambda index: (-areas[index], -boxes[index].first))
    yield sorted(range(len(boxes)), key=lambda index: (-boxes[index].last, boxes[index].first))


def _first_fit(order: Sequence[int], neighbours: Sequence[Sequence[tuple[int, int, int]]]) -> list[int]:
    """Each group in turn takes the lowest offset that clashes with none before it."""
    offsets = [-1] * len(order)
    for group in order:
        rows = neighbours[group]
        offset = 0
        for low, high in sorted(
            (offsets[other] + low, offsets[other] + high) for other, low, high in rows if offsets[other] >= 0
        ):
            if low >= offset:
                break
            offset = max(offset, high)
        offsets[group] = offset
    return offsets
