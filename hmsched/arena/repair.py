"""Lowering a layout of more buffers than the exact solver can handle."""

import random
from collections.abc import Sequence

import numpy as np

from hmsched.arena.buffers import Buffer, Layout, in_order_of_first_step, layout_of
from hmsched.arena.solver import FirstFit
from hmsched.clock import Clock

_ROUNDS = ((30, 150), (100, 600), (300, 600))  # buffers to each side of the one that sticks out, and attempts
_WIDEST_REACH = _ROUNDS[-1][0]
_MOST_OBSTACLES = 2000
_PLACEMENTS = 1_000_000  # of a buffer, over all rounds of promotion
_STICKING_OUT = 0.3  # of the way from the bound to the layout's top; a buffer that ends above this is promoted
_MOST_PROMOTION = 1.6  # times its priority


def promote(buffers: Sequence[Buffer], alignment: int, layout: Layout, bound: int, clock: Clock) -> Layout:
    """Place all the buffers again and again, and each time give those that stick out an earlier turn."""
    indices, rng = [index for index, buffer in enumerate(buffers) if buffer.size], random.Random(0)
    placer = FirstFit([buffers[index] for index in indices], alignment, ())
    sizes = np.array([buffer.size for buffer in placer.buffers])
    priority = np.array([buffer.size * buffer.steps**0.5 for buffer in placer.buffers])
    for _ in range(_PLACEMENTS // len(indices)):
        if layout.size <= bound:
            break
        if clock.give_up_if_expired():
            break
        clock.report("arena", layout.size, bound)
        found = placer.place(np.argsort(-priority, kind="stable").tolist())
        if (tops := sizes + found).max() + alignment <= layout.size:
            offsets = dict(zip(indices, found, strict=True))
            layout = layout_of(buffers, [offsets.get(index, 0) for index in range(len(buffers))], alignment)
        high = np.flatnonzero(tops > bound + _STICKING_OUT * (layout.size - bound))
        priority[high] *= [rng.uniform(1, _MOST_PROMOTION) for _ in high]
        priority /= priority.max()
    return layout


def repair(buffers: Sequence[Buffer], alignment: int, layout: Layout, bound: int, clock: Clock) -> Layout:
    """Lay out again the buffers born near each one that sticks out, while all others stay where they are."""
    windows, offsets, goal, rng = _Windows(buffers), list(layout.offsets), bound, random.Random(0)
    for position, index in enumerate(windows.by_birth):
        for reach, attempts in _ROUNDS:
            if offsets[index] + buffers[index].size <= goal:
                break
            moving, fixed = windows.around(position, reach)
            if len(fixed) > _MOST_OBSTACLES or clock.give_up_if_expired():
                return layout_of(buffers, offsets, alignment)
            clock.report("arena", layout.size, bound)
            placer = FirstFit([buffers[i] for i in moving], alignment, [(buffers[i], offsets[i]) for i in fixed])
            found = _lowest(placer, [offsets[i] for i in moving], goal, attempts, rng, clock)
            for moved, offset in zip(moving, found, strict=True):
                offsets[moved] = offset
        goal = max(goal, offsets[index] + buffers[index].size)  # no use in going below what is already lost
        if goal + alignment > layout.size:
            break
    return layout_of(buffers, offsets, alignment)


class _Windows:
    """Finds the buffers near a position in the order of birth. It must be asked for rising positions."""

    def __init__(self, buffers: Sequence[Buffer]) -> None:
        self._buffers, self.by_birth = buffers, in_order_of_first_step(buffers)
        self._horizon = 0  # no window starts before this position any more
        self._older: list[int] = []  # born before the horizon, and still live there

    def around(self, position: int, reach: int) -> tuple[list[int], list[int]]:
        """The buffers that may move, and those that they must avoid."""
        buffers, by_birth = self._buffers, self.by_birth
        horizon = max(0, position - _WIDEST_REACH)
        passed = self._older + by_birth[self._horizon : horizon]
        self._older, self._horizon = [i for i in passed if buffers[i].last >= self._birth(horizon)], horizon

        start, stop = max(0, position - reach), min(len(by_birth), position + reach)
        # One that lives far beyond the window would drag all that it meets into it.
        far = self._birth(min(len(by_birth) - 1, stop + 2 * reach))
        moving = [i for i in by_birth[start:stop] if buffers[i].last <= far or i == by_birth[position]]
        first, last = self._birth(start), max(buffers[i].last for i in moving)
        while stop < len(by_birth) and self._birth(stop) <= last:
            stop += 1
        is_moving = set(moving)
        nearby = self._older + by_birth[horizon:stop]
        return moving, [i for i in nearby if buffers[i].last >= first and i not in is_moving]

    def _birth(self, position: int) -> int:
        return self._buffers[self.by_birth[position]].first


def _lowest(
    placer: FirstFit, offsets: list[int], goal: int, attempts: int, rng: random.Random, clock: Clock
) -> list[int]:
    """Hill climbing over the order of placing: each attempt gives a few buffers, often high ones, an earlier turn."""
    sizes = [buffer.size for buffer in placer.buffers]

    def excess(placed: list[int]) -> tuple[int, int]:
        over = [max(0, offset + size - goal) for offset, size in zip(placed, sizes, strict=True)]
        return max(over), sum(over)

    order, least = sorted(range(len(sizes)), key=offsets.__getitem__), excess(offsets)
    for _ in range(attempts):
        if not least[0]:
            break
        if clock.give_up_if_expired():
            break
        trial = list(order)
        for _ in range(rng.randint(1, 3)):
            high = [index for index in order if offsets[index] + sizes[index] > goal]
            turn = trial.index(rng.choice(high if rng.random() < 0.5 else order))
            trial.insert(rng.randint(0, turn), trial.pop(turn))
        placed = placer.place(trial)
        if (found := excess(placed)) <= least:
            order, offsets, least = trial, placed, found
    return offsets
