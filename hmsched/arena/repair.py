"""Lowering a layout of more buffers than the exact solver can handle."""

import random
from collections.abc import Sequence

import numpy as np

from hmsched.arena.buffers import Buffer, Layout, layout_of
from hmsched.arena.solver import FirstFit
from hmsched.clock import Clock

_ROUNDS = ((30, 150), (100, 600), (300, 600))  # buffers to each side of the one that sticks out, and attempts
_MOST_OBSTACLES = 2000
_PLACEMENTS = 1_000_000  # of a buffer, over all rounds of promotion


def promote(buffers: Sequence[Buffer], alignment: int, layout: Layout, bound: int, clock: Clock) -> Layout:
    """Place all the buffers again and again, and each time give those that stick out an earlier turn."""
    indices, rng = [index for index, buffer in enumerate(buffers) if buffer.size], random.Random(0)
    placer = FirstFit([buffers[index] for index in indices], alignment, ())
    sizes = np.array([buffer.size for buffer in placer.buffers])
    priority = np.array([buffer.size * (buffer.last - buffer.first + 1) ** 0.5 for buffer in placer.buffers])
    for _ in range(_PLACEMENTS // len(indices)):
        if layout.size <= bound:
            break
        if clock.expired():
            clock.give_up()
            break
        clock.report("arena", layout.size, bound)
        found = placer.place(np.argsort(-priority, kind="stable").tolist())
        if (tops := sizes + found).max() + alignment <= layout.size:
            offsets = dict(zip(indices, found, strict=True))
            layout = layout_of(buffers, [offsets.get(index, 0) for index in range(len(buffers))], alignment)
        high = np.flatnonzero(tops > bound + 0.3 * (layout.size - bound))
        priority[high] *= [rng.uniform(1, 1.6) for _ in high]
        priority /= priority.max()
    return layout


def repair(buffers: Sequence[Buffer], alignment: int, layout: Layout, bound: int, clock: Clock) -> Layout:
    """Lay out again the buffers born near each one that sticks out, while all others stay where they are."""
    by_birth = sorted((i for i, buffer in enumerate(buffers) if buffer.size), key=lambda index: buffers[index].first)
    offsets, goal, rng = list(layout.offsets), bound, random.Random(0)
    older: list[int] = []  # buffers born before `passed` that may still be live
    passed = 0
    for position, index in enumerate(by_birth):
        for reach, attempts in _ROUNDS:
            if offsets[index] + buffers[index].size <= goal:
                break
            horizon = max(0, position - _ROUNDS[-1][0])
            older = [i for i in older + by_birth[passed:horizon] if buffers[i].last >= buffers[by_birth[horizon]].first]
            passed = horizon
            start, stop = max(0, position - reach), min(len(by_birth), position + reach)
            # One that lives far beyond the window would drag all that it meets into it.
            far = buffers[by_birth[min(len(by_birth) - 1, stop + 2 * reach)]].first
            free = [i for i in by_birth[start:stop] if buffers[i].last <= far or i == index]
            first, last = buffers[by_birth[start]].first, max(buffers[i].last for i in free)
            while stop < len(by_birth) and buffers[by_birth[stop]].first <= last:
                stop += 1
            moving = set(free)
            around = [i for i in older + by_birth[passed:stop] if buffers[i].last >= first and i not in moving]
            if len(around) > _MOST_OBSTACLES:
                return layout_of(buffers, offsets, alignment)
            if clock.expired():
                clock.give_up()
                return layout_of(buffers, offsets, alignment)
            clock.report("arena", layout.size, bound)
            placer = FirstFit([buffers[i] for i in free], alignment, [(buffers[i], offsets[i]) for i in around])
            found = _lowest(placer, [offsets[i] for i in free], goal, attempts, rng, clock)
            for moved, offset in zip(free, found, strict=True):
                offsets[moved] = offset
        goal = max(goal, offsets[index] + buffers[index].size)  # no use in going below what is already lost
        if goal + alignment > layout.size:
            break
    return layout_of(buffers, offsets, alignment)


def _lowest(
    placer: FirstFit, offsets: list[int], goal: int, attempts: int, rng: random.Random, clock: Clock
) -> list[int]:
    """Climb among the orders of placing: a buffer that sticks out, or any other, moves to an earlier turn."""
    sizes = [buffer.size for buffer in placer.buffers]

    def excess(placed: list[int]) -> tuple[int, int]:
        over = [max(0, offset + size - goal) for offset, size in zip(placed, sizes, strict=True)]
        return max(over), sum(over)

    order, least = sorted(range(len(sizes)), key=offsets.__getitem__), excess(offsets)
    for _ in range(attempts):
        if not least[0]:
            break
        if clock.expired():
            clock.give_up()
            break
        trial = list(order)
        for _ in range(rng.randint(1, 3)):
            high = [index for index in order if offsets[index] + sizes[index] > goal]
            turn = trial.index(rng.choice(high if rng.random() < 0.5 else order))
            trial.insert(rng.randint(0, turn), trial.pop(turn))
        if (found := excess(placed := placer.place(trial))) <= least:
            order, offsets, least = trial, placed, found
    return offsets
