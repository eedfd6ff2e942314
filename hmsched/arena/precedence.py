"""Do groups fit within a capacity? A search that decides, clash by clash, which of two groups lies below the other.

Each decision narrows the offsets that the groups can have, which often decides further clashes. With every group at
its lowest offset, only the clashes that really occur there need a decision.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hmsched.arena.groups import Clash
from hmsched.clock import Clock

_FAILURES = 20  # before the first restart; each later one allows half as many again

_Order = tuple[int, int, int]  # a lower group, an upper group, and the least difference of their offsets


class PrecedenceSearch:
    """It remembers across calls which groups were hard to place, and decides their clashes first."""

    def __init__(self, sizes: Sequence[int], clashes: Sequence[Clash]) -> None:
        self._sizes, self._clashes = sizes, clashes
        self._group, self._other, self._low, self._high = np.array(clashes, np.int64).reshape(-1, 4).T.copy()
        self._blame = np.ones(len(sizes))
        self._rng = np.random.default_rng(0)
        self._above: list[list[tuple[int, int]]] = []  # of each group: those decided to lie higher, and by how much
        self._below: list[list[tuple[int, int]]] = []
        self._decided: list[_Order] = []
        self._lowest: list[int] = []
        self._highest: list[int] = []
        self._steps_left = 0

    @property
    def ran_out(self) -> bool:
        """Whether the last call used all its steps, so that its failure proves nothing."""
        return self._steps_left <= 0

    def fit(self, capacity: int, steps: int, clock: Clock) -> list[int] | None:
        """Offsets within `capacity`, or None if there are none or `steps` steps do not find any."""
        self._steps_left, failures = steps, _FAILURES
        while self._steps_left > 0 and capacity >= max(self._sizes):
            self._above, self._below = [[] for _ in self._sizes], [[] for _ in self._sizes]
            self._lowest, self._highest = [0] * len(self._sizes), [capacity - size for size in self._sizes]
            self._decided = []
            outcome = self._descend(failures, clock)
            if outcome is not None:
                return self._lowest if outcome else None
            failures += failures // 2
        return None

    def _descend(self, failures: int, clock: Clock) -> bool | None:
        """Depth first. True if all is placed, False if that is impossible, and None if it gave up."""
        noise = self._rng.uniform(1, 1.3, len(self._clashes))
        untried: list[tuple[_Order, int, list[int], list[int]]] = []  # other sides, each with the state before it
        orders: list[_Order] = []
        while failures and self._steps_left > 0:
            clock.check()
            self._steps_left -= 1
            if all(map(self._decide, orders)):
                orders, alternative = self._next_orders(noise)
                if not orders:
                    return True
                if alternative:
                    untried.append((alternative, len(self._decided), self._lowest.copy(), self._highest.copy()))
            elif untried:
                failures -= 1
                alternative, count, self._lowest, self._highest = untried.pop()
                while len(self._decided) > count:
                    lower, upper, _ = self._decided.pop()
                    self._above[lower].pop()
                    self._below[upper].pop()
                orders = [alternative]
            else:
                return False
        return None

    def _next_orders(self, noise: NDArray[np.float64]) -> tuple[list[_Order], _Order | None]:
        """All that are forced; or else one side of the tightest clash, and its other side."""
        lowest = np.fromiter(self._lowest, np.int64, len(self._sizes))
        play = np.fromiter(self._highest, np.int64, len(self._sizes)) - lowest
        group, other = self._group, self._other
        at_lowest, group_play, other_play = lowest[group] - lowest[other], play[group], play[other]
        at_highest = at_lowest + group_play - other_play
        room_above, room_below = at_lowest + group_play - self._high, self._low - at_lowest + other_play
        must_be_above = (room_below < 0) & (np.minimum(at_lowest, at_highest) < self._high)
        must_be_below = (room_above < 0) & (np.maximum(at_lowest, at_highest) > self._low)
        forced = [self._sides(index)[0] for index in np.flatnonzero(must_be_above).tolist()]
        forced += [self._sides(index)[1] for index in np.flatnonzero(must_be_below).tolist()]
        clashing = np.flatnonzero((self._low < at_lowest) & (at_lowest < self._high))
        if forced or not len(clashing):
            return forced, None
        room = np.maximum(room_above[clashing], room_below[clashing]) + 1
        blame = self._blame[group[clashing]] + self._blame[other[clashing]]
        index = int(clashing[np.argmin(room * noise[clashing] / blame)])
        above, below = self._sides(index)
        return ([above], below) if room_above[index] >= room_below[index] else ([below], above)

    def _sides(self, index: int) -> tuple[_Order, _Order]:
        """The two ways out of a clash: with its group above the other, and below it."""
        group, other, low, high = self._clashes[index]
        return (other, group, high), (group, other, -low)

    def _decide(self, order: _Order) -> bool:
        """Add an order, and push the bounds on offsets along all that follow from it. False if they cross."""
        lower, upper, gap = order
        self._decided.append(order)
        self._above[lower].append((upper, gap))
        self._below[upper].append((lower, gap))
        lowest, highest = self._lowest, self._highest
        rising = [(upper, lowest[lower] + gap)]
        for group, offset in rising:
            if offset > lowest[group]:
                if group == lower or offset > highest[group]:  # the first means that the orders form a circle
                    self._blame[[lower, upper]] += 1
                    return False
                lowest[group] = offset
                rising += [(higher, offset + distance) for higher, distance in self._above[group]]
        falling = [(lower, highest[upper] - gap)]
        for group, offset in falling:
            if offset < highest[group]:
                highest[group] = offset
                falling += [(deeper, offset - distance) for deeper, distance in self._below[group]]
        return True
