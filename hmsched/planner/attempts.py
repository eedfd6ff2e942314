"""Packing orders under `--reuse overlap`, each with several choices of ties."""

import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from hmsched.arena import greedy
from hmsched.arena.buffers import Layout
from hmsched.arena.groups import Groups
from hmsched.arena.overlapping import pack_below, pack_quickly
from hmsched.clock import Clock, OutOfTime
from hmsched.memory import Timeline
from hmsched.memory.overlaps import Overlaps
from hmsched.planner.search import Search
from hmsched.planner.ties import OverlappingOrder
from hmsched.sched.orders import shuffled_within

_PROMISING = 4  # attempts of a round that get the packer's search
_OTHER_ATTEMPTS = 9  # in the second round, with other orders and ties
_NEAR = 0.002  # of what the order needs; closer than this, the second round is not worth its time


class Attempt(NamedTuple):
    """An order and a choice of ties, with the best layout so far."""

    order: OverlappingOrder
    groups: Groups
    least_bytes: int  # that any layout of this order needs
    layout: Layout


class Packer:
    """Packs orders of the relaxed model: every choice of ties quickly, and then the most promising with a search."""

    def __init__(self, search: Search, overlaps: Overlaps, clock: Clock, promising: int = _PROMISING) -> None:
        self._search, self._overlaps, self._clock, self._promising = search, overlaps, clock, promising
        self._allocator = greedy.ALLOCATORS[search.allocator]

    def best_of(self, timelines: Sequence[Timeline]) -> Attempt:
        """The first timeline has the least peak."""
        winner = self.first_round(timelines)
        if self._allocator or winner.layout.size <= timelines[0].peak * (1 + _NEAR):
            return winner
        return self._round(self._other_attempts(timelines[0]), timelines[0].peak, [], winner)

    def first_round(self, timelines: Sequence[Timeline], winner: Attempt | None = None) -> Attempt:
        """A `winner` of earlier rounds stands unless it is beaten."""
        if winner and self._clock.give_up_if_expired():
            return winner
        attempts = self.attempts(timelines)
        first = next(attempts)
        return self._round(attempts, timelines[0].peak, [first], min(winner or first, first, key=_size))

    def _round(self, attempts: Iterator[Attempt], goal: int, tried: list[Attempt], winner: Attempt) -> Attempt:
        with suppress(OutOfTime):
            while winner.layout.size > goal:
                self._clock.check()
                if (attempt := next(attempts, None)) is None:
                    break
                tried.append(attempt)
                winner = min(winner, attempt, key=_size)
            hopeful = sorted(tried, key=lambda attempt: (attempt.least_bytes, attempt.layout.size))
            for attempt in () if self._allocator else hopeful[: self._promising]:
                if attempt.least_bytes < winner.layout.size:
                    self._clock.check()
                    if layout := pack_below(attempt.groups, attempt.least_bytes, winner.layout.size, self._clock):
                        winner = attempt._replace(layout=layout)
        return winner

    def attempts(self, timelines: Sequence[Timeline]) -> Iterator[Attempt]:
        for timeline in timelines:
            order = OverlappingOrder(self._overlaps, timeline.order)
            for ties in order.choices(timeline.peak):
                yield self._attempt(order, order.groups(ties), timeline.peak)

    def _other_attempts(self, timeline: Timeline) -> Iterator[Attempt]:
        """In turn: random ties; another order of the same peak; and both."""
        for seed in range(_OTHER_ATTEMPTS):
            rng = random.Random(seed)
            if self._search.scheduler == "hierarchical" and seed % 3:
                timeline = shuffled_within(timeline, rng)
            order = OverlappingOrder(self._overlaps, timeline.order)
            if seed % 3 == 1:
                ties = rng.choice(order.choices(timeline.peak))
            else:
                ties = order.random_choice(timeline.peak, rng)
            yield self._attempt(order, order.groups(ties), timeline.peak)

    def _attempt(self, order: OverlappingOrder, groups: Groups, least_bytes: int) -> Attempt:
        if self._allocator is None:
            return Attempt(order, groups, least_bytes, pack_quickly(groups, least_bytes, self._clock))
        boxes = self._allocator(groups.boxes(), groups.alignment, self._clock)  # it knows no leeways, so nothing trails
        return Attempt(order, groups, least_bytes, Layout(groups.offsets(boxes.offsets), boxes.size))


def _size(attempt: Attempt) -> int:
    return attempt.layout.size
