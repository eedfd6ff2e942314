"""Placing one buffer at a time."""

from math import inf
from numbers import Integral

from hmsched.arena.occupancy import Occupancy, OccupancyTree, Spans
from hmsched.errors import Error
from hmsched.units import round_up, whole


def first_fit(occupancy: Occupancy, spans: Spans, size: int, alignment: int) -> int:
    """The lowest offset at which `size` bytes are free."""
    offsets = ((round_up(below, alignment), above) for below, above in occupancy.gaps(spans, size))
    return next(offset for offset, above in offsets if above is None or offset + size <= above)


def best_fit(occupancy: Occupancy, spans: Spans, size: int, alignment: int) -> int:
    """The offset of the smallest gap that fits, else the top, as TFLite measures gaps."""
    best, best_length = None, inf
    for below, above in occupancy.gaps(spans, size):
        offset = round_up(below, alignment)
        # TFLite compares a gap's length from the aligned offset with the best one's length from the unaligned end.
        if above is not None and size <= above - offset < best_length:
            best, best_length = offset, above - below
    return offset if best is None else best


class SimpleMemoryArena:
    """TFLite's arena: each request takes the smallest aligned gap among the buffers that are live with it."""

    def __init__(self, alignment: int = 64) -> None:
        self.alignment = whole(alignment, "the alignment", 1)
        self._occupancy = OccupancyTree(self.alignment)
        self._top = 0

    @property
    def size(self) -> int:
        """The high-water mark, rounded up to the alignment."""
        return round_up(self._top, self.alignment)

    def allocate(self, size: int, first: int, last: int) -> int:
        """The offset for `size` bytes that are needed from step `first` to step `last`, both included."""
        size = whole(size, "a buffer's size")
        if not (isinstance(first, Integral) and isinstance(last, Integral)) or last < first:
            raise Error(f"a buffer's steps must be whole numbers with first <= last, not {first!r} and {last!r}")
        if not size:
            return 0
        spans = [(int(first), int(last))]
        offset = best_fit(self._occupancy, spans, size, self.alignment)
        self._occupancy.take(spans, offset, offset + size)
        self._top = max(self._top, offset + size)
        return offset
