"""Which bytes are taken during which steps: a table for crowded or few buffers, and a tree for long thin graphs."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

import numpy as np

from hmsched.arena.buffers import Buffer, is_crowded

_FEW_BUFFERS = 6000  # up to here the table is quicker than the tree, however thin the graph
_LARGEST_TABLE_BYTES = 2**62  # the table holds 64-bit integers

Spans = Sequence[tuple[int, int]]
Gap = tuple[int, int | None]  # from the end of what lies below to the start of what lies above, if anything does
_Runs = tuple[list[int], list[int]]  # the starts and the ends of disjoint ranges of bytes, rising


class Occupancy(Protocol):
    def take(self, spans: Spans, start: int, end: int) -> None:
        """Mark these bytes as taken during these steps."""

    def gaps(self, spans: Spans, size: int) -> Iterable[Gap]:
        """The ranges of at least `size` bytes that are free during these steps, by rising offset."""


def occupancy_for(buffers: Sequence[Buffer], alignment: int) -> Occupancy:
    """An empty occupancy of the kind that is quickest for these buffers, each of which may be taken once."""
    fits_table = sum(buffer.size + alignment for buffer in buffers) <= _LARGEST_TABLE_BYTES
    if fits_table and (len(buffers) <= _FEW_BUFFERS or is_crowded(buffers)):
        return OccupancyTable(sum(len(buffer.spans) for buffer in buffers), alignment)
    return OccupancyTree(alignment)


class OccupancyTable:
    """A column for each span taken, by rising offset. A query reads them all, but at NumPy's speed."""

    def __init__(self, span_count: int, alignment: int) -> None:
        self._alignment = alignment
        self._table = np.zeros((4, span_count), np.int64)  # rows: start, end, first step, last step
        self._count = 0

    def take(self, spans: Spans, start: int, end: int) -> None:
        for first, last in spans:
            table, count = self._table, self._count
            column = table[0, :count].searchsorted(start, "right")
            table[:, column + 1 : count + 1] = table[:, column:count]
            table[:, column] = start, end, first, last
            self._count += 1

    def gaps(self, spans: Spans, size: int) -> Iterable[Gap]:
        starts, ends, firsts, lasts = self._table[:, : self._count]
        meets = (firsts <= spans[0][1]) & (lasts >= spans[0][0])
        for first, last in spans[1:]:
            meets |= (firsts <= last) & (lasts >= first)
        columns = meets.nonzero()[0]
        above = starts[columns]
        below = np.zeros(len(columns) + 1, np.int64)
        np.maximum.accumulate(ends[columns], out=below[1:])
        # Padding leaves a gap after most buffers, and only an aligned start can use it.
        usable = above - (below[:-1] + self._alignment - 1) // self._alignment * self._alignment
        wide = (usable >= size).nonzero()[0]
        return [*zip(below[wide].tolist(), above[wide].tolist(), strict=True), (int(below[-1]), None)]


class OccupancyTree:
    """A segment tree over steps whose nodes hold merged ranges of bytes, so that a query reads only what is near.

    Node `index` of level `level` stands for the steps whose number, shifted right by `level`, is `index`.
    """

    def __init__(self, alignment: int) -> None:
        self._alignment = alignment
        self._throughout: list[dict[int, _Runs]] = [{}]  # taken during all of a node's steps
        self._within: list[dict[int, _Runs]] = [{}]  # taken at a node or anywhere below it

    def take(self, spans: Spans, start: int, end: int) -> None:
        for first, last in spans:
            for level, index in self._nodes(first, last):
                self._add(self._throughout[level], index, start, end)
                for nodes in self._within[level:]:
                    if not self._add(nodes, index, start, end):
                        break  # then the nodes above have it too
                    index >>= 1

    def gaps(self, spans: Spans, size: int) -> Iterator[Gap]:
        lists: list[_Runs] = []
        for first, last in spans:
            lists += filter(None, (self._within[level].get(index) for level, index in self._nodes(first, last)))
            for level, nodes in enumerate(self._throughout):
                if nodes:
                    if runs := nodes.get(first >> level):
                        lists.append(runs)
                    if last >> level != first >> level and (runs := nodes.get(last >> level)):
                        lists.append(runs)
        cursor = 0
        while True:
            above, reach = None, cursor
            for starts, ends in lists:
                run = bisect_right(ends, cursor)
                if run < len(ends):
                    if starts[run] <= cursor:
                        reach = max(reach, ends[run])
                    elif above is None or starts[run] < above:
                        above = starts[run]
            if reach > cursor:
                cursor = reach
            elif above is None:
                yield cursor, None
                return
            else:
                if above - cursor >= size:
                    yield cursor, above
                cursor = above

    def _nodes(self, first: int, last: int) -> list[tuple[int, int]]:
        """The fewest nodes that cover these steps exactly."""
        while len(self._within) <= max(abs(first), abs(last)).bit_length():
            self._within.append({i: (runs[0].copy(), runs[1].copy()) for i, runs in self._within[-1].items()})
            self._throughout.append({})
        nodes, level = [], 0
        while first <= last:
            if first & 1:
                nodes.append((level, first))
            if not last & 1:
                nodes.append((level, last))
            first, last, level = (first + 1) >> 1, (last - 1) >> 1, level + 1
        return nodes

    def _add(self, nodes: dict[int, _Runs], index: int, start: int, end: int) -> bool:
        """Merge a range into a node; False if it was there already. A gap without an aligned byte is closed."""
        runs = nodes.get(index)
        if runs is None:
            nodes[index] = ([start], [end])
            return True
        starts, ends = runs
        low = bisect_left(ends, start - self._alignment + 1)
        if low < len(ends) and starts[low] <= start and end <= ends[low]:
            return False
        high = bisect_right(starts, end + self._alignment - 1)
        if low < high:
            start, end = min(start, starts[low]), max(end, ends[high - 1])
        starts[low:high], ends[low:high] = [start], [end]
        return True
