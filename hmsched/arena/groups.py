"""Buffers that may overlap one another, and groups of them that move as one."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from hmsched.arena.buffers import Buffer, in_order_of_first_step
from hmsched.units import round_up

_Interval = tuple[int, int]  # of forbidden differences between two offsets: all that lie strictly between these


class Clash(NamedTuple):
    """`group`'s offset less `other`'s may not lie strictly between `low` and `high`."""

    group: int
    other: int
    low: int
    high: int


class Leeway(NamedTuple):
    """Although the two are live together, `other` may start from `least` to `most` bytes above `buffer`'s start."""

    buffer: int
    other: int
    least: int
    most: int


class Tie(NamedTuple):
    """A wish that `other` starts exactly `shift` bytes above `buffer`'s start."""

    buffer: int
    other: int
    shift: int


class Groups:
    """Buffers joined by ties. Two buffers that are live together lie apart, unless a leeway lets them overlap.

    Ties are granted in the order given, each unless it would make two buffers clash. Leeways and ties must be
    multiples of the alignment, and buffers have no idle steps.
    """

    def __init__(
        self, buffers: Sequence[Buffer], leeways: Iterable[Leeway], ties: Iterable[Tie], alignment: int
    ) -> None:
        self.buffers = [buffer._replace(size=round_up(buffer.size, alignment)) for buffer in buffers]
        self.alignment = alignment
        self._allowed: dict[tuple[int, int], list[tuple[int, int]]] = {}
        for buffer, other, least, most in leeways:
            self._allowed.setdefault((buffer, other), []).append((least, most))
            self._allowed.setdefault((other, buffer), []).append((-most, -least))
        self.group_of = list(range(len(buffers)))
        self.shifts = [0] * len(buffers)  # of each buffer, above the start of its group
        self.members = [[index] for index in range(len(buffers))]  # of each group, by last step
        for tie in ties:
            self._grant(tie)
        self._renumber()

    def boxes(self) -> list[Buffer]:
        """For each group, the least buffer that holds it whole."""
        return [
            Buffer(
                max(self.shifts[index] + self.buffers[index].size for index in members),
                min(self.buffers[index].first for index in members),
                self.buffers[members[-1]].last,
            )
            for members in self.members
        ]

    def offsets(self, group_offsets: Sequence[int]) -> tuple[int, ...]:
        """Each buffer's offset, given each group's."""
        return tuple(group_offsets[group] + shift for group, shift in zip(self.group_of, self.shifts, strict=True))

    @cached_property
    def clashes(self) -> list[Clash]:
        """All that keeps the groups apart."""
        found: dict[tuple[int, int], list[_Interval]] = {}
        for buffer, other in live_together(self.buffers):
            if self.group_of[buffer] > self.group_of[other]:
                buffer, other = other, buffer
            if self.group_of[buffer] != self.group_of[other]:
                shift = self.shifts[buffer] - self.shifts[other]
                between = found.setdefault((self.group_of[buffer], self.group_of[other]), [])
                between += [(low + shift, high + shift) for low, high in self._clashes_of(buffer, other)]
        return [Clash(other, group, *each) for (group, other), between in found.items() for each in _merged(between)]

    def _clashes_of(self, buffer: int, other: int) -> list[_Interval]:
        """Where `other` may not start, counted from `buffer`'s start, if the two are live together."""
        low, high = -self.buffers[other].size, self.buffers[buffer].size
        clashes = []
        for least, most in sorted(self._allowed.get((buffer, other), ())):
            clashes.append((low, min(least, high)))
            low = max(low, most)
        return [(start, stop) for start, stop in [*clashes, (low, high)] if start < stop]

    def _grant(self, tie: Tie) -> None:
        kept, moved = self.group_of[tie.buffer], self.group_of[tie.other]
        shift = self.shifts[tie.buffer] + tie.shift - self.shifts[tie.other]
        if len(self.members[kept]) < len(self.members[moved]):
            kept, moved, shift = moved, kept, -shift
        if kept == moved or any(self._would_clash(kept, index, shift) for index in self.members[moved]):
            return
        for index in self.members[moved]:
            self.group_of[index] = kept
            self.shifts[index] += shift
            insort(self.members[kept], index, key=self._last_step)
        self.members[moved] = []

    def _would_clash(self, group: int, newcomer: int, shift: int) -> bool:
        members, buffer = self.members[group], self.buffers[newcomer]
        for member in members[bisect_left(members, buffer.first, key=self._last_step) :]:
            if self.buffers[member].first <= buffer.last and self.buffers[member].size and buffer.size:
                difference = self.shifts[newcomer] + shift - self.shifts[member]
                if any(low < difference < high for low, high in self._clashes_of(member, newcomer)):
                    return True
        return False

    def _last_step(self, index: int) -> int:
        return self.buffers[index].last

    def _renumber(self) -> None:
        """Drop the groups that were emptied, and count each shift from its group's lowest byte."""
        self.members = [members for members in self.members if members]
        for group, members in enumerate(self.members):
            lowest = min(self.shifts[index] for index in members)
            for index in members:
                self.group_of[index] = group
                self.shifts[index] -= lowest


def live_together(buffers: Sequence[Buffer]) -> Iterator[tuple[int, int]]:
    """Each pair of buffers, neither of them empty, that have a step in common."""
    live: list[int] = []
    for index in in_order_of_first_step(buffers):
        first = buffers[index].first
        live = [other for other in live if buffers[other].last >= first]
        for other in live:
            yield other, index
        live.append(index)


def _merged(clashes: list[_Interval]) -> list[_Interval]:
    """Clashes that only touch stay apart, since the difference at which they touch is allowed."""
    merged: list[_Interval] = []
    for low, high in sorted(clashes):
        if merged and low < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], high))
        else:
            merged.append((low, high))
    return merged
