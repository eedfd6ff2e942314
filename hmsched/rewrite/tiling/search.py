"""Which ranges of sizes are surveyed.

The ranges do not depend on the exact budget. So budgets that are near one another choose from the same tilings, and
the looser one has all the choices of the tighter.
"""

from collections.abc import Iterator
from functools import cached_property
from math import floor, log
from typing import NamedTuple

from hmsched.rewrite.tiling.candidates import Survey
from hmsched.rewrite.tiling.cost_model import Candidate
from hmsched.rewrite.tiling.paths import Paths, Tiling
from hmsched.rewrite.tiling.profile import Profile

MOST_NODES = 8_000  # added in all; beyond that the time goes into calling kernels, and planning gets slow
_TIER = 4 / 5  # each tier of sizes ends at this share of where it begins
_BANDED_DEPTH = 2 / 3  # bands have many forms, so each survey of them covers less
_FAR_BEHIND = 1.15
_LEAN_DEPTH = 1 / 2  # where nodes take RAM, the best peak is seldom far down


class Effort(NamedTuple):
    """How hard a search tries."""

    work: int  # for each survey
    depth: float  # a survey for the lowest peak looks down to this share of the lowest so far


THOROUGH = Effort(30_000, 1 / 4)
BRIEF = Effort(8_000, 2 / 3)  # for a model that is tiled already: it has many gaps, and little left to gain


class Search:
    """The surveys of one profile."""

    def __init__(self, profile: Profile, most_multiplications: int, effort: Effort) -> None:
        self.profile, self._most_multiplications, self._effort = profile, most_multiplications, effort
        self._most_nodes = MOST_NODES
        if profile.copy_overhead_bytes:  # more nodes would take more than the whole arena does now
            self._most_nodes = min(MOST_NODES, profile.peak_bytes // profile.copy_overhead_bytes)
        self._tiers: dict[int, list[Candidate]] = {}

    def near(self, limit: int) -> Iterator[Tiling]:
        """Tilings in strips: those of the limit's tier, and of the next lower, where a cheaper one may turn up."""
        if limit < max(1, self.profile.floor_bytes):
            return
        first = max(0, floor(log(limit / self.profile.peak_bytes, _TIER)))
        paths = self._paths()
        paths.add(self._tier(first))
        if paths.reaches(self._top(first)):
            paths.add(self._tier(first + 1))
            yield from paths.ladder(self._top(first), self._top(first + 2))

    def whole(self, rival_bytes: int) -> Paths:
        """With all the surveys for the smallest. `rival_bytes` is the least `strips_bytes` of any order."""
        if self.profile.copy_overhead_bytes:
            return self._with_overhead
        # Bands gain about as much in any order, so they are not tried in one that is far behind.
        return self._in_strips if self.strips_bytes > rival_bytes * _FAR_BEHIND else self._with_bands

    @cached_property
    def strips_bytes(self) -> int:
        """The lowest peak without bands, where the peak alone is sought."""
        return 0 if self.profile.copy_overhead_bytes else self._in_strips.lowest_bytes()

    @cached_property
    def _in_strips(self) -> Paths:
        return self._downwards(self._paths(), self.profile.peak_bytes, self._effort.depth, banded=False)

    @cached_property
    def _with_bands(self) -> Paths:
        ceiling_bytes = self.strips_bytes  # before the bands join the same paths
        return self._downwards(self._in_strips, ceiling_bytes, _BANDED_DEPTH, banded=True)

    def _downwards(self, paths: Paths, lowest_bytes: int, depth: float, banded: bool) -> Paths:
        """Survey below the lowest peak so far, for as long as a survey reaches its floor."""
        floor_bytes = lowest_bytes
        while self.profile.floor_bytes < lowest_bytes <= floor_bytes:
            floor_bytes = int(lowest_bytes * depth)
            paths.add(self._survey(floor_bytes, lowest_bytes, banded))
            lowest_bytes = paths.lowest_bytes()
        return paths

    @cached_property
    def _with_overhead(self) -> Paths:
        """Where nodes take RAM, the lowest peaks are of no use. Bands take fewer nodes, and may do at a higher one."""
        paths, ceiling_bytes = self._paths(), self.profile.peak_bytes
        while True:
            floor_bytes = int(ceiling_bytes * _LEAN_DEPTH)
            paths.add(self._survey(floor_bytes, ceiling_bytes, banded=False))
            best = paths.least_total()
            if best.peak_bytes * _BANDED_DEPTH >= floor_bytes or floor_bytes <= self.profile.floor_bytes:
                break
            ceiling_bytes = floor_bytes
        paths.add(self._survey(int(best.peak_bytes * _BANDED_DEPTH), best.total_bytes, banded=True))
        return paths

    def _paths(self) -> Paths:
        return Paths(self.profile, self._most_multiplications, self._most_nodes)

    def _tier(self, number: int) -> list[Candidate]:
        if number not in self._tiers:
            floor_bytes, ceiling_bytes = self._top(number + 1), self._top(number)
            self._tiers[number] = self._survey(floor_bytes, ceiling_bytes, False, most_bytes=self._top(number - 1))
        return self._tiers[number]

    def _top(self, tier: int) -> int:
        return int(self.profile.peak_bytes * _TIER**tier)

    def _survey(self, floor_bytes: int, ceiling_bytes: int, banded: bool, most_bytes: int = 0) -> list[Candidate]:
        profile = self.profile
        limits = (most_bytes or ceiling_bytes, self._most_multiplications, self._most_nodes, self._effort.work)
        if ceiling_bytes < profile.floor_bytes:
            return []
        return list(Survey(profile, max(floor_bytes, profile.floor_bytes), ceiling_bytes, *limits).candidates(banded))
