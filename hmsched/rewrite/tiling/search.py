"""Choosing cuts: a shortest path along the row of stages."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from math import inf
from typing import NamedTuple

from hmsched.rewrite.tiling.estimate import Offer
from hmsched.rewrite.tiling.profile import Profile
from hmsched.rewrite.tiling.survey import Survey

MOST_NODES = 8_000  # added in all; beyond that the time goes into calling kernels, and planning gets slow


class Effort(NamedTuple):
    """How hard a search tries."""

    work: int  # for each survey
    depth: float  # a survey for the lowest peak looks down to this share of the lowest so far


THOROUGH = Effort(30_000, 1 / 4)
BRIEF = Effort(8_000, 2 / 3)  # for a model that is tiled already: it has many places, and little left to gain


class Search:
    """Finds the cuts that keep every step within a number of bytes, by their estimates."""

    def __init__(self, profile: Profile, most_macs: int, effort: Effort, tick: Callable[[int, int], None]) -> None:
        self.profile, self.most_macs, self._effort, self._tick = profile, most_macs, effort, tick
        self._offers: dict[int, list[Offer]] = defaultdict(list)  # by their stop
        self._surveyed: list[tuple[int, int, bool]] = []
        self._depths = {False: inf, True: inf}  # how far down `smallest` has looked, without bands and with
        self.peak_bytes = max((stage.live_bytes for stage in profile.stages), default=0)
        self._floor = max(
            profile.between[0], profile.between[-1], *(s.live_bytes for s in profile.stages if not s.rule)
        )

    def cheapest(self, limit: int) -> list[Offer] | None:
        """The cuts with the fewest extra multiplications, and then nodes, that stay within `limit` bytes."""
        if limit < self._floor:
            return None
        found = None
        for banded in (False, True):
            if found is None or any(offer.extra_macs for offer in found):
                if not any(low <= limit <= high and banded == done for low, high, done in self._surveyed):
                    self._survey(limit * 4 // 5, limit, banded)
                found = self._path(limit, self.most_macs, MOST_NODES)
        return found

    def smallest(self, most_macs: int, most_nodes: int) -> list[Offer]:
        """The cuts with the lowest peak, to within a percent."""
        limit = self._lowest(most_macs, most_nodes)
        for banded in (False, True):
            while self._floor < limit <= self._depths[banded]:
                depth = max(self._effort.depth, 2 / 3 if banded else 0)
                self._depths[banded] = floor = max(self._floor, int(limit * depth))
                self._survey(floor, limit, banded)
                limit = self._lowest(most_macs, most_nodes)
        return self._path(limit + limit // 100, most_macs, most_nodes) or self._path(limit, most_macs, most_nodes) or []

    def peak_of(self, offers: Iterable[Offer]) -> int:
        """The most bytes at any step, with these cuts made."""
        live = [stage.live_bytes for stage in self.profile.stages]
        for offer in offers:
            live[offer.cut.start : offer.cut.stop] = [offer.peak_bytes] * (offer.cut.stop - offer.cut.start)
        return max([self._floor, *live])

    def _survey(self, floor: int, ceiling: int, banded: bool) -> None:
        self._surveyed.append((floor, ceiling, banded))
        survey = Survey(self.profile, floor, ceiling, self.most_macs, MOST_NODES, self._effort.work)
        for stop, offers in survey.offers(banded):
            self._tick(ceiling, self._floor)
            self._offers[stop] = _unbeaten([*self._offers[stop], *offers])

    def _lowest(self, most_macs: int, most_nodes: int) -> int:
        low, high = self._floor, self.peak_bytes
        while high - low > high // 200:
            middle = (low + high) // 2
            found = self._path(middle, most_macs, most_nodes)
            low, high = (middle + 1, high) if found is None else (low, self.peak_of(found))
        return high

    def _path(self, limit: int, most_macs: int, most_nodes: int) -> list[Offer] | None:
        """Where the fewest multiplications take too many nodes, a node is given a price, and then a higher one."""
        for price in (0, most_macs / most_nodes / 8, most_macs / most_nodes):
            found = self._shortest(limit, price)
            if found is None or sum(offer.extra_macs for offer in found) > most_macs:
                break
            if sum(offer.extra_nodes for offer in found) <= most_nodes:
                return found
        return None

    def _shortest(self, limit: int, node_price: float) -> list[Offer] | None:
        costs: list[tuple[float, float]] = [(0, 0)]
        last: list[Offer | None] = [None]
        for stop, stage in enumerate(self.profile.stages, 1):
            best, chosen = costs[-1] if stage.live_bytes <= limit else (inf, inf), None
            for offer in self._offers.get(stop, ()):
                if offer.peak_bytes > limit:
                    break
                macs, nodes = costs[offer.cut.start]
                cost = (macs + offer.extra_macs + node_price * offer.extra_nodes, nodes + offer.extra_nodes)
                if cost < best:
                    best, chosen = cost, offer
            costs.append(best)
            last.append(chosen)
        if costs[-1][0] == inf:
            return None
        found, place = [], len(self.profile.stages)
        while place:
            chosen = last[place]
            found += [chosen] if chosen else []
            place = chosen.cut.start if chosen else place - 1
        return found[::-1]


def _unbeaten(offers: list[Offer]) -> list[Offer]:
    """By rising peak, those that no other for the same stages matches in bytes, multiplications and nodes."""
    rivals: dict[int, list[Offer]] = defaultdict(list)
    result = []
    for offer in sorted(offers, key=lambda offer: offer[:3]):
        own = rivals[offer.cut.start]
        if not any(o.extra_macs <= offer.extra_macs and o.extra_nodes <= offer.extra_nodes for o in reversed(own)):
            own.append(offer)
            result.append(offer)
    return result
