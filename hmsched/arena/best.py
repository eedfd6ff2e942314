"""The `best` allocator: the quick ones first, and exact search where they miss the bound."""

from collections.abc import Iterable, Sequence

from hmsched.arena import greedy
from hmsched.arena.buffers import Buffer, Layout, layout_of, most_live
from hmsched.arena.solver import HEURISTICS, Solver
from hmsched.clock import Clock

QUICK_EFFORT = (20_000,)  # nodes of the search for each attempt, round by round
FULL_EFFORT = tuple(20_000 * 4**round for round in range(7))
_MOST_BUFFERS = 2000  # the solver's set-up is quadratic, and cannot be interrupted
_LARGEST_ARENA = 2**44  # its areas must stay within 64 bits


def quick(buffers: Sequence[Buffer], alignment: int, bound: int, known: Layout | None = None) -> Layout:
    """The least of the allocators that need no search. `known` is the `tflite` layout, if the caller has it."""
    best = known or greedy.tflite(buffers, alignment)
    for allocator in (greedy.greedy, greedy.in_order_of_birth):
        if best.size > bound:
            best = min(best, allocator(buffers, alignment), key=lambda layout: layout.size)
    return best


def tightened(
    buffers: Sequence[Buffer], alignment: int, layout: Layout, goals: Sequence[int], effort: Iterable[int], clock: Clock
) -> Layout:
    """`layout` or a smaller one. The `goals` are tried first, and the least of them is a bound that ends the search."""
    bound = min(goals)
    if layout.size <= bound or layout.size > _LARGEST_ARENA or clock.expired():
        return layout
    if len(buffers) > _MOST_BUFFERS:
        return _repaired(buffers, alignment, layout, bound, clock)
    solver = Solver(buffers, alignment)
    for nodes in effort:
        # Aiming low prunes most, so it often succeeds where a looser aim is stuck.
        for share in (None, 8, 2, 1):
            aims = sorted(goals) if share is None else [bound + (layout.size - alignment - bound) // share]
            for aim, heuristic in ((aim, heuristic) for aim in aims for heuristic in HEURISTICS):
                clock.report("arena", layout.size, bound)
                if aim < layout.size and (offsets := solver.fit(aim, heuristic, nodes, clock)):
                    layout = layout_of(buffers, offsets, alignment)
                if layout.size <= bound or clock.expired():
                    return layout
    return layout


def fitted(buffers: Sequence[Buffer], alignment: int, capacity: int, clock: Clock) -> Layout | None:
    """Any layout within `capacity`, if one is found quickly."""
    layout = quick(buffers, alignment, capacity)
    if layout.size <= capacity:
        return layout
    if len(buffers) > _MOST_BUFFERS or capacity > _LARGEST_ARENA or most_live(buffers, alignment) > capacity:
        return None
    solver = Solver(buffers, alignment)
    attempts = (solver.fit(capacity, heuristic, 2000 + 4 * len(buffers), clock) for heuristic in HEURISTICS)
    return next((layout_of(buffers, offsets, alignment) for offsets in attempts if offsets), None)


def best(buffers: Sequence[Buffer], alignment: int, clock: Clock, budget: int | None = None) -> Layout:
    """The smallest layout that is found in the time."""
    bound = most_live(buffers, alignment)
    goals = [bound] if budget is None or budget <= bound else [bound, budget]
    return tightened(buffers, alignment, quick(buffers, alignment, bound), goals, FULL_EFFORT, clock)


def _repaired(buffers: Sequence[Buffer], alignment: int, layout: Layout, bound: int, clock: Clock) -> Layout:
    """Too many buffers to search at once: lay out again those born near each one that sticks out, the rest pinned."""
    by_birth = sorted(range(len(buffers)), key=lambda index: buffers[index].first)
    offsets = list(layout.offsets)
    older: list[int] = []  # buffers born before `passed` that may still be live
    passed = 0
    for place, index in enumerate(by_birth):
        if offsets[index] + buffers[index].size <= bound:
            continue
        horizon = max(0, place - _MOST_BUFFERS // 2)
        older = [i for i in older + by_birth[passed:horizon] if buffers[i].last >= buffers[by_birth[horizon]].first]
        passed = horizon
        for reach in (60, 240, _MOST_BUFFERS // 3):
            start, stop = max(0, place - reach), min(len(buffers), place + reach)
            free = by_birth[start:stop]
            first, last = buffers[free[0]].first, max(buffers[i].last for i in free)
            around = [i for i in older + by_birth[passed:start] if buffers[i].last >= first]
            while stop < len(buffers) and buffers[by_birth[stop]].first <= last and len(around) <= _MOST_BUFFERS:
                # One that sticks out gets its own turn, but must be avoided in case that turn fails.
                around.append(by_birth[stop])
                stop += 1
            if len(around) > _MOST_BUFFERS or clock.expired():
                return layout_of(buffers, offsets, alignment)
            clock.report("arena", layout.size, bound)
            if _refit(buffers, alignment, offsets, free, around, bound, clock):
                break
    return layout_of(buffers, offsets, alignment)


def _refit(
    buffers: Sequence[Buffer],
    alignment: int,
    offsets: list[int],
    free: list[int],
    around: list[int],
    bound: int,
    clock: Clock,
) -> bool:
    """Move the `free` buffers below `bound`, avoiding what lies there of those `around` them."""
    obstacles = [index for index in around if offsets[index] < bound]
    clipped = [buffers[i]._replace(size=min(buffers[i].size, bound - offsets[i])) for i in obstacles]
    pinned = {len(free) + place: offsets[index] for place, index in enumerate(obstacles)}
    solver = Solver([*(buffers[index] for index in free), *clipped], alignment, pinned)
    for heuristic in HEURISTICS:
        if found := solver.fit(bound, heuristic, 10 * (len(free) + len(clipped)), clock):
            for index, offset in zip(free, found, strict=False):
                offsets[index] = offset
            return True
    return False
