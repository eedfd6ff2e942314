"""Allocators that place each buffer once, in some order."""

import heapq
from bisect import bisect_left, insort
from collections.abc import Callable, Sequence

import numpy as np

from hmsched.arena.buffers import Buffer, Layout, compressed, is_crowded, layout_of
from hmsched.arena.occupancy import Occupancy, OccupancyTable, OccupancyTree, Spans, occupancy_for
from hmsched.arena.simple import best_fit, first_fit
from hmsched.clock import Clock
from hmsched.units import round_up

Allocator = Callable[[Sequence[Buffer], int, Clock | None], Layout]  # (buffers, alignment, clock)
_Fit = Callable[[Occupancy, Spans, int, int], int]
_Rank = Callable[[Buffer], tuple[int, ...]]

_ALWAYS_PLACED = 6000  # buffers that an allocator places whatever the clock says: a third of a second at most
# The table's time grows with the square of the buffers. Beyond this, only the tree has a chance to finish.
_MOST_IN_TABLE = 20_000


def tflite(buffers: Sequence[Buffer], alignment: int, clock: Clock | None = None) -> Layout:
    """The SimpleMemoryArena's rule, fed as TFLite feeds it: inputs that live for ever, then largest first."""
    end = max((buffer.last for buffer in buffers), default=0)

    def rank(buffer: Buffer) -> tuple[int, ...]:
        lives_for_ever = buffer.first < 0 and buffer.last == end
        return (0,) if lives_for_ever else (1, -buffer.size, buffer.first)

    return _place(buffers, alignment, rank, best_fit, clock)


def in_order_of_birth(buffers: Sequence[Buffer], alignment: int, clock: Clock | None = None) -> Layout:
    """The SimpleMemoryArena's rule, fed as the buffers are made."""
    return _place(buffers, alignment, lambda buffer: (buffer.first, buffer.last), best_fit, clock)


def hmcos(buffers: Sequence[Buffer], alignment: int, clock: Clock | None = None) -> Layout:
    """As the HMCOS paper counts: in order of birth, plus twice the alignment."""
    layout = in_order_of_birth(buffers, alignment, clock)
    return layout._replace(size=layout.size + 2 * alignment)


def greedy(buffers: Sequence[Buffer], alignment: int, clock: Clock | None = None) -> Layout:
    """Largest first, each at the lowest offset that fits."""
    return _place(buffers, alignment, lambda buffer: (-buffer.size, buffer.first), first_fit, clock)


def lowest_first(buffers: Sequence[Buffer], alignment: int, power: int) -> Layout:
    """Stack up from the bottom, always the buffer that can rest lowest, which suits nested lifetimes.

    Among equals, the one with the most `size * steps**power` goes first.
    """
    ranked = sorted(range(len(buffers)), key=lambda index: -buffers[index].size * buffers[index].steps ** power)
    firsts = np.array([buffers[index].first for index in ranked])
    lasts = np.array([buffers[index].last for index in ranked])
    floors, offsets = np.zeros(len(buffers), np.int64), [0] * len(buffers)
    for _ in ranked:
        lowest = int(floors.argmin())
        offsets[ranked[lowest]] = offset = int(floors[lowest])
        top = offset + round_up(buffers[ranked[lowest]].size, alignment)
        np.maximum(floors, top, out=floors, where=(firsts <= lasts[lowest]) & (lasts >= firsts[lowest]))
        floors[lowest] = np.iinfo(np.int64).max  # so that it is not chosen again
    return layout_of(buffers, offsets, alignment)


def _place(buffers: Sequence[Buffer], alignment: int, rank: _Rank, fit: _Fit, clock: Clock | None) -> Layout:
    occupancy, spans, offsets = occupancy_for(buffers, alignment), compressed(buffers), [0] * len(buffers)
    order = sorted((index for index, buffer in enumerate(buffers) if buffer.size), key=lambda i: rank(buffers[i]))
    may_stop = len(order) > _ALWAYS_PLACED and is_crowded(buffers)
    top = 0
    for count, index in enumerate(order):
        if may_stop and count >= _ALWAYS_PLACED and clock and clock.give_up_if_expired():
            for left, offset in _place_in_slots(buffers, order[count:], alignment).items():
                offsets[left] = round_up(top, alignment) + offset
            return layout_of(buffers, offsets, alignment)._replace(cut_short=True)
        if count == _ALWAYS_PLACED and len(order) > _MOST_IN_TABLE and isinstance(occupancy, OccupancyTable):
            occupancy = OccupancyTree(alignment)
            for placed in order[:count]:
                occupancy.take(spans[placed], offsets[placed], offsets[placed] + buffers[placed].size)
        size = buffers[index].size
        offsets[index] = offset = fit(occupancy, spans[index], size, alignment)
        occupancy.take(spans[index], offset, offset + size)
        top = max(top, offset + size)
    return layout_of(buffers, offsets, alignment)


def _place_in_slots(buffers: Sequence[Buffer], indices: Sequence[int], alignment: int) -> dict[int, int]:
    """Offsets in hardly any time: each buffer takes the smallest slot that a dead one has left, or a new one."""
    offsets, top = {}, 0
    free: list[tuple[int, int]] = []  # (bytes, offset), rising
    taken: list[tuple[int, tuple[int, int]]] = []  # a heap of slots, by their buffer's last step
    for index in sorted(indices, key=lambda index: buffers[index].first):
        buffer = buffers[index]
        while taken and taken[0][0] < buffer.first:
            insort(free, heapq.heappop(taken)[1])
        position = bisect_left(free, (buffer.size, 0))
        if position < len(free):
            slot_bytes, offset = free.pop(position)
        else:
            slot_bytes, offset = round_up(buffer.size, alignment), top
            top += slot_bytes
        offsets[index] = offset
        heapq.heappush(taken, (buffer.last, (slot_bytes, offset)))
    return offsets


# The `best` allocator is a search, and has no function here.
ALLOCATORS: dict[str, Allocator | None] = {"best": None, "tflite": tflite, "hmcos": hmcos, "greedy": greedy}
