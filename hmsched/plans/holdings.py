"""Who holds which bytes of an arena at one moment."""

from bisect import bisect_left, bisect_right

Span = tuple[int, int]  # of bytes: the first, and the one after the last


class Holdings:
    """The arena is cut wherever its holders change. Several may hold the same bytes."""

    def __init__(self) -> None:
        self._cuts: list[int] = []
        self._holders: list[set[str]] = []  # of the bytes from each cut to the next
        self._spans: dict[str, Span] = {}
        self.held_bytes = 0

    def holders_of(self, span: Span) -> list[str]:
        """All that hold a byte of the span."""
        if span[0] >= span[1]:
            return []
        first, last = max(0, bisect_right(self._cuts, span[0]) - 1), bisect_left(self._cuts, span[1])
        return sorted(set().union(*self._holders[first:last]))

    def hold(self, name: str, span: Span) -> None:
        if span[0] < span[1]:
            self._spans[name] = span
            for index in range(self._cut(span[0]), self._cut(span[1])):
                if not self._holders[index]:
                    self.held_bytes += self._cuts[index + 1] - self._cuts[index]
                self._holders[index].add(name)

    def release(self, name: str) -> None:
        if name not in self._spans:
            return
        start, stop = self._spans.pop(name)
        first, last = bisect_left(self._cuts, start), bisect_left(self._cuts, stop)
        for index in range(first, last):
            self._holders[index].discard(name)
            if not self._holders[index]:
                self.held_bytes -= self._cuts[index + 1] - self._cuts[index]
        for index in (last, first):
            if self._holders[index] == (self._holders[index - 1] if index else set()):
                del self._cuts[index], self._holders[index]

    def _cut(self, offset: int) -> int:
        index = bisect_left(self._cuts, offset)
        if index == len(self._cuts) or self._cuts[index] != offset:
            self._cuts.insert(index, offset)
            self._holders.insert(index, set(self._holders[index - 1]) if index else set())
        return index
