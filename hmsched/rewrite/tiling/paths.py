"""Choosing among cascades: a shortest path along the row of stages, for each limit on the peak."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import inf
from typing import NamedTuple

from hmsched.rewrite.tiling.cost_model import Candidate
from hmsched.rewrite.tiling.profile import Profile
from hmsched.rewrite.tiling.schedule import Cascade

_STEP = 200  # peaks that differ by less than one part in so many count as the same

_Price = Callable[[Candidate], tuple[float, float]]


class Tiling(NamedTuple):
    """Cascades that do not meet, with their estimated price."""

    peak_bytes: int
    extra_multiplications: int
    extra_nodes: int
    overhead_bytes: int
    cascades: tuple[Cascade, ...]

    @property
    def total_bytes(self) -> int:
        return self.peak_bytes + self.overhead_bytes


class Paths:
    """The tilings that a set of candidates allows, within limits on the added multiplications and nodes."""

    def __init__(self, profile: Profile, most_multiplications: int, most_nodes: int) -> None:
        self.profile, self._most_multiplications, self._most_nodes = profile, most_multiplications, most_nodes
        self._candidates: dict[int, list[Candidate]] = {}  # by their stop, with rising peaks

    def add(self, candidates: Iterable[Candidate]) -> None:
        by_stop: dict[int, list[Candidate]] = defaultdict(list)
        for candidate in candidates:
            by_stop[candidate.cascade.stop].append(candidate)
        for stop, found in by_stop.items():
            self._candidates[stop] = _unbeaten([*self._candidates.get(stop, ()), *found])

    def ladder(self, top_bytes: int, bottom_bytes: int = 0) -> Iterator[Tiling]:
        """The cheapest tiling for each peak in this range; and where nodes take RAM, those that take the least."""
        paths = [lambda limit: self._cheapest(limit, self._most_multiplications, self._most_nodes)]
        if any(candidate.overhead_bytes for found in self._candidates.values() for candidate in found):
            paths += [self._leanest_free, self._leanest]
        for path in paths:
            yield from self._rungs(path, top_bytes, bottom_bytes)

    def least_total(self) -> Tiling:
        """The tiling whose peak and overhead have the least sum, among the cheapest for each peak."""
        return min(self._rungs(self._leanest_free, self.profile.peak_bytes, 0), key=lambda tiling: tiling.total_bytes)

    def reaches(self, limit: int) -> bool:
        return self._cheapest(limit, self._most_multiplications, self._most_nodes) is not None

    def lowest_bytes(self) -> int:
        return self._lowest(self._most_multiplications, self._most_nodes)

    def smallest(self, most_multiplications: int, most_nodes: int) -> Tiling:
        """The tiling with the lowest peak, to within a percent."""
        limit = self._lowest(most_multiplications, most_nodes)
        found = (self._cheapest(each, most_multiplications, most_nodes) for each in (limit + limit // 100, limit))
        return next(filter(None, found), self._tiling([]))

    def _rungs(self, path: Callable[[int], Tiling | None], limit: int, bottom_bytes: int) -> Iterator[Tiling]:
        while limit >= max(bottom_bytes, self.profile.floor_bytes) and (tiling := path(limit)):
            yield tiling
            limit = tiling.peak_bytes - 1 - tiling.peak_bytes // _STEP

    def _lowest(self, most_multiplications: int, most_nodes: int) -> int:
        low, high = self.profile.floor_bytes, self.profile.peak_bytes
        while high - low > high // _STEP:
            middle = (low + high) // 2
            if tiling := self._cheapest(middle, most_multiplications, most_nodes):
                high = tiling.peak_bytes
            else:
                low = middle + 1
        return high

    def _cheapest(self, limit: int, most_multiplications: int, most_nodes: int) -> Tiling | None:
        """Where the fewest multiplications take too many nodes, a node is given a price, and then a higher one."""
        full_price = most_multiplications / max(1, most_nodes)
        for price in (0, full_price / 8, full_price):
            tiling = self._shortest(limit, _by_multiplications(price))
            if tiling is None or tiling.extra_multiplications > most_multiplications:
                break
            if tiling.extra_nodes <= most_nodes:
                return tiling
        return None

    def _leanest_free(self, limit: int) -> Tiling | None:
        """The least overhead among those with the fewest multiplications."""
        tiling = self._shortest(limit, lambda each: (each.extra_multiplications, each.overhead_bytes))
        return tiling if tiling and tiling.extra_multiplications <= self._most_multiplications else None

    def _leanest(self, limit: int) -> Tiling | None:
        """The least overhead. Where that takes too many multiplications, they are given an ever higher price."""
        for share in (0, 1 / 50, 1 / 10, 1 / 2):
            tiling = self._shortest(limit, _by_overhead(share * limit / max(1, self._most_multiplications)))
            if tiling is None or tiling.extra_multiplications <= self._most_multiplications:
                return tiling
        return None

    def _shortest(self, limit: int, price: _Price) -> Tiling | None:
        """The tiling within `limit` bytes whose prices have the least sum."""
        costs: list[tuple[float, float]] = [(0, 0)]  # by gap: of the best way there
        last: list[Candidate | None] = [None]  # the cascade that ends that way, if one does
        for stop, stage in enumerate(self.profile.stages, 1):
            best, chosen = costs[-1] if stage.live_bytes <= limit else (inf, inf), None
            for candidate in self._candidates.get(stop, ()):
                if candidate.peak_bytes > limit:
                    break
                before, added = costs[candidate.cascade.start], price(candidate)
                cost = (before[0] + added[0], before[1] + added[1])
                if cost < best:
                    best, chosen = cost, candidate
            costs.append(best)
            last.append(chosen)
        if costs[-1][0] == inf:
            return None
        path, gap = [], len(self.profile.stages)
        while gap:
            if chosen := last[gap]:
                path.append(chosen)
            gap = chosen.cascade.start if chosen else gap - 1
        return self._tiling(path[::-1])

    def _tiling(self, path: Sequence[Candidate]) -> Tiling:
        live_bytes = [stage.live_bytes for stage in self.profile.stages]
        for candidate in path:
            start, stop = candidate.cascade.start, candidate.cascade.stop
            live_bytes[start:stop] = [candidate.peak_bytes] * (stop - start)
        return Tiling(
            peak_bytes=max([self.profile.floor_bytes, *live_bytes]),
            extra_multiplications=sum(candidate.extra_multiplications for candidate in path),
            extra_nodes=sum(candidate.extra_nodes for candidate in path),
            overhead_bytes=sum(candidate.overhead_bytes for candidate in path),
            cascades=tuple(candidate.cascade for candidate in path),
        )


def _by_multiplications(node_price: float) -> _Price:
    return lambda each: (each.extra_multiplications + node_price * each.extra_nodes, each.extra_nodes)


def _by_overhead(multiplication_price: float) -> _Price:
    return lambda each: (each.overhead_bytes + multiplication_price * each.extra_multiplications, each.extra_nodes)


def _unbeaten(candidates: list[Candidate]) -> list[Candidate]:
    """By rising peak, those that no other for the same stages matches in every part of its price."""
    rivals: dict[int, list[Candidate]] = defaultdict(list)
    kept = []
    for candidate in sorted(candidates, key=lambda candidate: candidate[:4]):
        _, multiplications, nodes, overhead_bytes, cascade = candidate
        if not any(
            rival.extra_multiplications <= multiplications
            and rival.extra_nodes <= nodes
            and rival.overhead_bytes <= overhead_bytes
            for rival in reversed(rivals[cascade.start])
        ):
            rivals[cascade.start].append(candidate)
            kept.append(candidate)
    return kept
