"""ONNX Runtime's arena, played through to find how much of it a run touches."""

from bisect import bisect_left, insort
from typing import NamedTuple

from hmsched.units import round_up

_GRANULE_BYTES = 256
_HANDLE_BYTES = 8  # a region has a table with one handle for each granule
_FIRST_REGION_BYTES = 2**20
_MOST_DEAD_BYTES = 2**27


class Chunk(NamedTuple):
    size: int
    region: int  # later ones count down, as their addresses do, which decide between chunks of one size
    offset: int


class Arena:
    """Best fit with coalescing, in regions that double in size and are never given back."""

    def __init__(self) -> None:
        self._free: list[Chunk] = []  # sorted, so the smallest comes first
        self._starting_at: dict[tuple[int, int], Chunk] = {}
        self._ending_at: dict[tuple[int, int], Chunk] = {}
        self._next_region_bytes = _FIRST_REGION_BYTES
        self._touched_bytes: dict[int, int] = {}  # by region
        self.reserved_bytes = 0

    @property
    def resident_bytes(self) -> int:
        """Pages that nothing has written to take no RAM."""
        return sum(self._touched_bytes.values()) + self.reserved_bytes // _GRANULE_BYTES * _HANDLE_BYTES

    def allocate(self, size: int) -> Chunk:
        size = round_up(max(size, 1), _GRANULE_BYTES)
        best = bisect_left(self._free, (size,))
        chunk = self._take(self._free[best]) if best < len(self._free) else self._new_region(size)
        spare = chunk.size - size
        if spare >= min(size, _MOST_DEAD_BYTES):
            self._put(Chunk(spare, chunk.region, chunk.offset + size))
            chunk = chunk._replace(size=size)
        self._touched_bytes[chunk.region] = max(self._touched_bytes[chunk.region], chunk.offset + size)
        return chunk

    def free(self, chunk: Chunk) -> None:
        size, region, offset = chunk
        if above := self._starting_at.get((region, offset + size)):
            size += self._take(above).size
        if below := self._ending_at.get((region, offset)):
            size, offset = size + self._take(below).size, below.offset
        self._put(Chunk(size, region, offset))

    def _new_region(self, least: int) -> Chunk:
        size = self._next_region_bytes
        while size < least:
            size *= 2
        self._next_region_bytes = 2 * size if size == self._next_region_bytes else size
        region = -len(self._touched_bytes)
        self._touched_bytes[region] = 0
        self.reserved_bytes += size
        return Chunk(size, region, 0)

    def _put(self, chunk: Chunk) -> None:
        insort(self._free, chunk)
        self._starting_at[chunk.region, chunk.offset] = chunk
        self._ending_at[chunk.region, chunk.offset + chunk.size] = chunk

    def _take(self, chunk: Chunk) -> Chunk:
        del self._free[bisect_left(self._free, chunk)]
        del self._starting_at[chunk.region, chunk.offset]
        del self._ending_at[chunk.region, chunk.offset + chunk.size]
        return chunk
