"""Which bytes are taken during which steps."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

Spans = Iterable[tuple[int, int]]
_Runs = tuple[list[int], list[int]]  # the starts and the ends of disjoint ranges of bytes, rising


class Occupancy:
    """A segment tree over steps whose nodes hold merged ranges of bytes, so that work does not grow with the square.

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

    def gaps(self, spans: Spans) -> Iterator[tuple[int, int | None]]:
        """Each free range by rising offset, from the end of what lies below to the start of what lies above, if any."""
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
                place = bisect_right(ends, cursor)
                if place < len(ends):
                    if starts[place] <= cursor:
                        reach = max(reach, ends[place])
                    elif above is None or starts[place] < above:
                        above = starts[place]
            if reach == cursor:
                yield cursor, above
                if above is None:
                    return
            cursor = above if reach == cursor and above else reach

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
