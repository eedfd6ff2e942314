"""The search for cascades and offsets. Counts bound it, not time, so the same model gives the same plan."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from hmsched.targets.c.cuts import Candidate, candidates, cascade_cost, cheapest, least_bytes
from hmsched.targets.c.layout import Demand, Layout, lay_out
from hmsched.targets.c.rows import Flow

# Comparisons that a layout may take: each of the cuttings that are tried, and then the best of them.
QUICK_EFFORT, FULL_EFFORT = 400_000, 6_000_000
_SLACKS = (1, 1.01, 1.03, 1.06, 1.1, 1.2)  # how far above the least estimate a cutting's stages may be
_DESCENT = 0.985  # by which the stages' limit falls, while a cutting's layout is over the user's
_MOST_TRIES = 12


@dataclass(frozen=True)
class Solution:
    """A cutting, with the layout of each memory."""

    demand: Demand
    fast: Layout
    slow: Layout = Layout({}, 0)  # noqa: RUF009


class Search:
    """Over some orders of one network's steps."""

    def __init__(self, flows: Sequence[Flow], alignment: int) -> None:
        self.alignment = alignment
        self.candidates = {flow: candidates(flow) for flow in flows}
        self.least = {flow: least_bytes(found) for flow, found in self.candidates.items()}

    def laid_out(self, demand: Demand, effort: int, goal: int = 0) -> Solution:
        return Solution(demand, lay_out(demand, list(demand.sizes), self.alignment, goal, effort))

    def smallest(self) -> Solution:
        """The estimates leave out gaps and the drift of results that trail, so several cuttings are laid out."""
        least = min(self.least.values())
        tried: dict[tuple[Flow, tuple[range, ...]], Solution] = {}
        for limit in (int(least * slack) for slack in _SLACKS):
            for flow, cutting in self._cuttings(limit):
                if any(solution.fast.size <= limit + 4 * self.alignment for solution in tried.values()):
                    break
                if (flow, cutting) not in tried and len(tried) < _MOST_TRIES:
                    tried[flow, cutting] = self.laid_out(Demand(flow, cutting), QUICK_EFFORT)
        best = sorted(tried.values(), key=lambda solution: solution.fast.size)[:2]
        for solution in best[:2]:
            if solution.demand.peak_bytes(solution.demand.sizes) < 0.998 * best[0].fast.size:
                best.append(self.laid_out(solution.demand, FULL_EFFORT))
                best.sort(key=lambda own: own.fast.size)
        return best[0]

    def _cuttings(self, limit: int) -> Iterator[tuple[Flow, tuple[range, ...]]]:
        for cost in (cascade_cost, partial(_crowding, limit=limit)):
            for flow, found in self.candidates.items():
                if self.least[flow] <= limit:
                    yield flow, cheapest(found, limit, cost)

    def within(self, room: int) -> Solution:
        """The fewest cascades that fit; or else the smallest that is found."""
        tried: set[tuple[Flow, tuple[range, ...]]] = set()
        limit = room
        while limit >= min(self.least.values()) and len(tried) < _MOST_TRIES:
            feasible = [flow for flow in self.candidates if self.least[flow] <= limit]
            cuttings = [(flow, cheapest(self.candidates[flow], limit, cascade_cost)) for flow in feasible]
            for flow, cutting in sorted(cuttings, key=lambda own: sum(len(steps) > 1 for steps in own[1])):
                if (flow, cutting) not in tried:
                    tried.add((flow, cutting))
                    solution = self.laid_out(Demand(flow, cutting), 3 * QUICK_EFFORT, room)
                    if solution.fast.size <= room:
                        tighter = self.laid_out(solution.demand, QUICK_EFFORT)
                        return min(solution, tighter, key=lambda own: own.fast.size)
            limit = min(limit - 1, int(limit * _DESCENT))
        return self.smallest()


def _crowding(own: Candidate, limit: int) -> float:
    """Stages that leave room are easier to lay out."""
    return float((own.live_bytes / max(limit, 1)) ** 6 + cascade_cost(own) / 100)
