"""Choosing cascades: a shortest path along the row of stages, for each limit on the peak.

Nothing here knows the user's budget. So every budget chooses from the same tilings, and a looser one has all the
choices of a tighter one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from math import inf
from typing import NamedTuple

from hmsched.rewrite.tiling.candidates import Survey
from hmsched.rewrite.tiling.cost_model import Candidate
from hmsched.rewrite.tiling.profile import Profile
from hmsched.rewrite.tiling.schedule import Cascade

MOST_NODES = 8_000  # added in all; beyond that the time goes into calling kernels, and planning gets slow
_STEP = 200  # peaks that differ by less than one part in so many count as the same
_BANDED_DEPTH = 2 / 3  # bands have many forms, so each survey of them covers less

_Price = Callable[[Candidate], tuple[float, float]]


class Effort(NamedTuple):
    """How hard a search tries."""

    work: int  # for each survey
    depth: float  # a survey looks down to this share of the lowest peak so far


THOROUGH = Effort(30_000, 1 / 2)
BRIEF = Effort(8_000, 2 / 3)  # for a model that is tiled already: it has many gaps, and little left to gain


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


class Search:
    """Surveys one profile in tiers, from its peak downwards."""

    def __init__(self, profile: Profile, most_multiplications: int, effort: Effort) -> None:
        self.profile, self._most_multiplications, self._effort = profile, most_multiplications, effort
        self._candidates: dict[int, list[Candidate]] = defaultdict(list)  # by their stop, with rising peaks
        self.peak_bytes = self.lowest_bytes = max((stage.live_bytes for stage in profile.stages), default=0)
        uncut = (stage.live_bytes for stage in profile.stages if not stage.rule)
        self._floor_bytes = max(profile.between[0], profile.between[-1], *uncut)
        self._most_nodes = MOST_NODES
        if profile.copy_overhead_bytes:  # more nodes would take more than the whole arena does now
            self._most_nodes = min(MOST_NODES, self.peak_bytes // profile.copy_overhead_bytes)
        self._goes_on = True

    def descend(self) -> bool:
        """Survey the next tier for strips. True if that reached the tier's floor, so that a further one may help."""
        self._goes_on = self._goes_on and self._survey_next(self._effort.depth, banded=False)
        return self._goes_on

    def finish(self) -> None:
        """Survey all that is left."""
        if self.profile.copy_overhead_bytes:
            self._finish_with_overhead()
            return
        while self.descend():
            pass
        while self._survey_next(_BANDED_DEPTH, banded=True):
            pass

    def ladder(self, top_bytes: int) -> Iterator[Tiling]:
        """The cheapest tiling for each peak from `top_bytes` down, among the cascades that have been surveyed."""
        paths: list[Callable[[int], Tiling | None]] = [lambda limit: self._cheapest(limit, self._most_nodes)]
        if any(candidate.overhead_bytes for found in self._candidates.values() for candidate in found):
            paths += [self._leanest_free, self._leanest]
        for path in paths:
            yield from self._rungs(path, top_bytes)

    def smallest(self, most_multiplications: int, most_nodes: int) -> Tiling:
        """The tiling with the lowest peak, to within a percent."""
        limit = self._lowest(most_multiplications, most_nodes)
        found = (self._cheapest(each, most_nodes, most_multiplications) for each in (limit + limit // 100, limit))
        return next(filter(None, found), self._tiling([]))

    def _rungs(self, path: Callable[[int], Tiling | None], limit: int) -> Iterator[Tiling]:
        while limit >= self._floor_bytes and (tiling := path(limit)):
            yield tiling
            limit = tiling.peak_bytes - 1 - tiling.peak_bytes // _STEP

    def _finish_with_overhead(self) -> None:
        """Where nodes take RAM, the lowest peaks are of no use. Bands take fewer nodes, and may do at a higher one."""
        while True:
            goes_on = self.descend()
            best = min(self._rungs(self._leanest_free, self.peak_bytes), key=lambda tiling: tiling.total_bytes)
            if not goes_on or best.peak_bytes * _BANDED_DEPTH > self.lowest_bytes:
                break
        self._survey(max(self._floor_bytes, int(best.peak_bytes * _BANDED_DEPTH)), best.total_bytes, banded=True)

    def _survey_next(self, depth: float, banded: bool) -> bool:
        ceiling_bytes = self.lowest_bytes
        if ceiling_bytes <= self._floor_bytes:
            return False
        floor_bytes = max(self._floor_bytes, int(ceiling_bytes * depth))
        self._survey(floor_bytes, ceiling_bytes, banded)
        return self.lowest_bytes <= floor_bytes

    def _survey(self, floor_bytes: int, ceiling_bytes: int, banded: bool) -> None:
        limits = (self._most_multiplications, self._most_nodes, self._effort.work)
        for stop, found in Survey(self.profile, floor_bytes, ceiling_bytes, *limits).candidates(banded):
            self.profile.report_progress(ceiling_bytes, self._floor_bytes)
            self._candidates[stop] = _unbeaten([*self._candidates[stop], *found])
        self.lowest_bytes = self._lowest(self._most_multiplications, self._most_nodes)

    def _lowest(self, most_multiplications: int, most_nodes: int) -> int:
        low, high = self._floor_bytes, self.peak_bytes
        while high - low > high // _STEP:
            middle = (low + high) // 2
            if tiling := self._cheapest(middle, most_nodes, most_multiplications):
                high = tiling.peak_bytes
            else:
                low = middle + 1
        return high

    def _cheapest(self, limit: int, most_nodes: int, most_multiplications: int | None = None) -> Tiling | None:
        """Where the fewest multiplications take too many nodes, a node is given a price, and then a higher one."""
        most = self._most_multiplications if most_multiplications is None else most_multiplications
        for price in (0, most / max(1, most_nodes) / 8, most / max(1, most_nodes)):
            tiling = self._shortest(limit, _by_multiplications(price))
            if tiling is None or tiling.extra_multiplications > most:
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
            start, stop = candidate.cascade[:2]
            live_bytes[start:stop] = [candidate.peak_bytes] * (stop - start)
        return Tiling(
            peak_bytes=max([self._floor_bytes, *live_bytes]),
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
