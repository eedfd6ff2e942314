"""Allocators that place each buffer once, in some order."""

from collections.abc import Callable, Sequence

import numpy as np

from hmsched.arena.buffers import Buffer, Layout, compressed, layout_of
from hmsched.arena.occupancy import Occupancy, Spans
from hmsched.arena.simple import best_fit, first_fit
from hmsched.units import round_up

Allocator = Callable[[Sequence[Buffer], int], Layout]  # (buffers, alignment)
_Fit = Callable[[Occupancy, Spans, int, int], int]


def _place(buffers: Sequence[Buffer], alignment: int, rank: Callable[[Buffer], tuple[int, ...]], fit: _Fit) -> Layout:
    occupancy, spans, offsets = Occupancy(alignment), compressed(buffers), [0] * len(buffers)
    for index in sorted(range(len(buffers)), key=lambda index: rank(buffers[index])):
        if size := buffers[index].size:
            offsets[index] = offset = fit(occupancy, spans[index], size, alignment)
            occupancy.take(spans[index], offset, offset + size)
    return layout_of(buffers, offsets, alignment)


def tflite(buffers: Sequence[Buffer], alignment: int) -> Layout:
    """The SimpleMemoryArena's rule, fed as TFLite feeds it: inputs that live for ever, then largest first."""
    end = max((buffer.last for buffer in buffers), default=0)
    return _place(
        buffers, alignment, lambda b: (0,) if b.first < 0 and b.last == end else (1, -b.size, b.first), best_fit
    )


def in_order_of_birth(buffers: Sequence[Buffer], alignment: int) -> Layout:
    """The SimpleMemoryArena's rule, fed as the buffers are made."""
    return _place(buffers, alignment, lambda b: (b.first, b.last), best_fit)


def hmcos(buffers: Sequence[Buffer], alignment: int) -> Layout:
    """As the HMCOS paper counts: in order of birth, plus twice the alignment."""
    layout = in_order_of_birth(buffers, alignment)
    return layout._replace(size=layout.size + 2 * alignment)


def greedy(buffers: Sequence[Buffer], alignment: int) -> Layout:
    """Largest first, each at the lowest offset that fits."""
    return _place(buffers, alignment, lambda b: (-b.size, b.first), first_fit)


def lowest_first(buffers: Sequence[Buffer], alignment: int, weight: int) -> Layout:
    """Stack up from the bottom, always the buffer that can rest lowest, which suits nested lifetimes.

    Among equals the one of most size times steps to the power of `weight` goes first.
    """
    ranked = sorted(
        range(len(buffers)), key=lambda i: -buffers[i].size * (buffers[i].last - buffers[i].first + 1) ** weight
    )
    firsts, lasts = np.array([buffers[i].first for i in ranked]), np.array([buffers[i].last for i in ranked])
    floors, offsets = np.zeros(len(buffers), np.int64), [0] * len(buffers)
    for _ in ranked:
        place = int(floors.argmin())
        offsets[ranked[place]] = offset = int(floors[place])
        top = offset + round_up(buffers[ranked[place]].size, alignment)
        np.maximum(floors, top, out=floors, where=(firsts <= lasts[place]) & (lasts >= firsts[place]))
        floors[place] = np.iinfo(np.int64).max
    return layout_of(buffers, offsets, alignment)


WEIGHTS = (1, 2, 0)
# The `best` allocator is a search, and has no function here.
ALLOCATORS: dict[str, Allocator | None] = {"best": None, "tflite": tflite, "hmcos": hmcos, "greedy": greedy}
