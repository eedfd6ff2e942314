"""The `best` allocator: the quick ones first, and exact search where they miss the bound."""

from collections.abc import Sequence

from hmsched.arena import greedy
from hmsched.arena.buffers import Buffer, Layout, layout_of, most_live
from hmsched.arena.repair import promoted, repaired
from hmsched.arena.search import searched
from hmsched.arena.solver import HEURISTICS, Solver
from hmsched.clock import Clock

QUICK_EFFORT, MORE_EFFORT, FULL_EFFORT = range(1), range(1, 3), range(7)  # rounds of the search
_MANY_BUFFERS = 1000  # the solver seldom gets far with more
_MOST_BUFFERS = 2000  # the solver's set-up is quadratic, and cannot be interrupted
_MOST_STACKED = 10_000  # so is stacking, though far quicker
_LARGEST_ARENA = 2**44  # its areas must stay within 64 bits


def quick(buffers: Sequence[Buffer], alignment: int, bound: int, known: Layout | None = None) -> Layout:
    """The least of the allocators that need no search. `known` is the `tflite` layout, if the caller has it."""
    best = known or greedy.tflite(buffers, alignment)
    for allocator in (greedy.greedy, greedy.in_order_of_birth):
        if best.size > bound:
            best = min(best, allocator(buffers, alignment), key=lambda layout: layout.size)
    return best


def tightened(
    buffers: Sequence[Buffer], alignment: int, layout: Layout, goals: Sequence[int], effort: range, clock: Clock
) -> Layout:
    """`layout` or a smaller one. The `goals` are aimed at, and the least of them is a bound that ends the search."""
    bound = min(goals)
    if layout.size <= bound or layout.size > _LARGEST_ARENA or clock.expired():
        return layout
    stacks = not effort.start and len(buffers) <= _MOST_STACKED  # a later round would only repeat the first's
    for weight in greedy.WEIGHTS if stacks else ():
        layout = min(layout, greedy.lowest_first(buffers, alignment, weight), key=lambda own: own.size)
        if layout.size <= bound or clock.expired():
            return layout
    if len(buffers) > _MOST_BUFFERS:
        layout = repaired(buffers, alignment, layout, bound, clock)
    if stacks and len(buffers) > _MANY_BUFFERS and layout.size > bound:
        layout = promoted(buffers, alignment, layout, bound, clock)
    if len(buffers) > _MOST_BUFFERS:
        return layout
    return searched(buffers, alignment, layout, goals, effort, clock)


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
