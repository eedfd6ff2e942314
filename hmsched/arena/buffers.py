"""The packing problem and its answer."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from hmsched.units import round_up


class Buffer(NamedTuple):
    """Bytes that are needed from step `first` to step `last`, both included, except over the `idle` steps."""

    size: int
    first: int
    last: int
    idle: tuple[int, int] | None = None

    @property
    def spans(self) -> tuple[tuple[int, int], ...]:
        if self.idle is None:
            return ((self.first, self.last),)
        return (self.first, self.idle[0] - 1), (self.idle[1] + 1, self.last)


class Layout(NamedTuple):
    """An offset for each buffer, and the arena that holds them."""

    offsets: tuple[int, ...]
    size: int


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


def loads(buffers: Sequence[Buffer]) -> list[int]:
    """For each buffer, the most that is live at one of its steps."""
    spans = compressed([own._replace(idle=None) for own in buffers])
    changes = [0] * (len(buffers) + 1)
    for own, ((first, last),) in zip(buffers, spans, strict=True):
        changes[first] += own.size
        changes[last + 1] -= own.size
    live = list(accumulate(changes))
    return [max(live[first : last + 1]) for ((first, last),) in spans]


def compressed(buffers: Sequence[Buffer]) -> list[tuple[tuple[int, int], ...]]:
    """Each buffer's spans on the shortest time axis with the same overlaps: it moves on at a birth after a death."""
    spans = [buffer.spans for buffer in buffers]
    births, deaths = {first for own in spans for first, _ in own}, {last for own in spans for _, last in own}
    moment_of, moment, has_died = {}, 0, False
    for step in sorted(births | deaths):
        if has_died and step in births:
            moment, has_died = moment + 1, False
        moment_of[step] = moment
        has_died |= step in deaths
    return [tuple((moment_of[first], moment_of[last]) for first, last in own) for own in spans]
