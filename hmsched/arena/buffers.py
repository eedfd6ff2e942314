"""The packing problem and its answer."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from hmsched.units import round_up

_CROWDED = 100  # meetings for each buffer


class Buffer(NamedTuple):
    """Bytes that are needed from step `first` to step `last`, both included, except over the `idle` steps."""

    size: int
    first: int
    last: int
    idle: tuple[int, int] | None = None

    @property
    def steps(self) -> int:
        return self.last - self.first + 1

    @property
    def spans(self) -> tuple[tuple[int, int], ...]:
        if self.idle is None:
            return ((self.first, self.last),)
        return (self.first, self.idle[0] - 1), (self.idle[1] + 1, self.last)


class Layout(NamedTuple):
    """An offset for each buffer, and the arena that holds them."""

    offsets: tuple[int, ...]
    size: int
    cut_short: bool = False  # the time ran out, so the allocator's own rule placed only some of the buffers


def layout_of(buffers: Sequence[Buffer], offsets: Sequence[int], alignment: int) -> Layout:
    top = max((offset + buffer.size for buffer, offset in zip(buffers, offsets, strict=True)), default=0)
    return Layout(tuple(offsets), round_up(top, alignment))


def most_live(buffers: Sequence[Buffer], alignment: int = 1) -> int:
    """The most that is live at one step, with every size rounded up: no layout needs less."""
    changes: Counter[int] = Counter()
    for buffer in buffers:
        for first, last in buffer.spans:
            changes[first] += round_up(buffer.size, alignment)
            changes[last + 1] -= round_up(buffer.size, alignment)
    return max(accumulate(changes[step] for step in sorted(changes)), default=0)


def in_order_of_first_step(buffers: Sequence[Buffer]) -> list[int]:
    """The indices of the buffers that are not empty."""
    return sorted(
        (index for index, buffer in enumerate(buffers) if buffer.size), key=lambda index: buffers[index].first
    )


def smaller(layout: Layout, other: Layout) -> Layout:
    """The first, unless the other needs fewer bytes."""
    return other if other.size < layout.size else layout


def meetings(buffers: Sequence[Buffer]) -> int:
    """How many pairs of buffers have lifetimes that overlap. The work of most allocators grows with it."""
    births = sorted(buffer.first for buffer in buffers)
    apart = sum(len(births) - bisect_right(births, buffer.last) for buffer in buffers)
    return len(buffers) * (len(buffers) - 1) // 2 - apart


def is_crowded(buffers: Sequence[Buffer]) -> bool:
    """Whether so many buffers live together that placing them takes time that grows with their square."""
    return meetings(buffers) > _CROWDED * len(buffers)


def loads(buffers: Sequence[Buffer]) -> list[int]:
    """For each buffer, the most that is live at one of its steps."""
    spans = compressed([buffer._replace(idle=None) for buffer in buffers])
    changes = [0] * (len(buffers) + 1)
    for buffer, ((first, last),) in zip(buffers, spans, strict=True):
        changes[first] += buffer.size
        changes[last + 1] -= buffer.size
    live = list(accumulate(changes))
    return [max(live[first : last + 1]) for ((first, last),) in spans]


def compressed(buffers: Sequence[Buffer]) -> list[tuple[tuple[int, int], ...]]:
    """Each buffer's spans on the shortest time axis with the same overlaps: it moves on at a birth after a death."""
    births = {first for buffer in buffers for first, _ in buffer.spans}
    deaths = {last for buffer in buffers for _, last in buffer.spans}
    moment_of, moment, has_died = {}, 0, False
    for step in sorted(births | deaths):
        if has_died and step in births:
            moment, has_died = moment + 1, False
        moment_of[step] = moment
        has_died |= step in deaths
    return [tuple((moment_of[first], moment_of[last]) for first, last in buffer.spans) for buffer in buffers]
