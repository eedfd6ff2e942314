"""Which attempts the exact solver makes, on which buffers, and in which order."""

import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product

from hmsched.arena.buffers import Buffer, Layout, in_order_of_first_step, layout_of, loads, smaller
from hmsched.arena.solver import HEURISTICS, Solver
from hmsched.clock import Clock, OutOfTime
from hmsched.units import round_up

_NODES = 20_000  # of an attempt in round 0; each round has four times as many
_RESTARTS = 40  # after each attempt, times two for each round
_RESTART_NODES = 1_200
_SMALL_PART = 130  # buffers
_NOISE = 0.1  # in a restart's ranks
# How a restart may rank the buffers: whether by their load first, and then by `steps * size**power` for which power.
_RANKINGS = ((True, 0), (True, 0), (True, 1), (False, 0), (False, 2))


@dataclass(eq=False)
class _Part:
    """Buffers that can be laid out apart from all others, from `base` upwards."""

    indices: list[int]
    buffers: list[Buffer]
    base: int
    layout: Layout

    @property
    def top(self) -> int:
        return self.base + self.layout.size


def search(
    buffers: Sequence[Buffer], alignment: int, layout: Layout, goals: Sequence[int], rounds: range, clock: Clock
) -> Layout:
    """Work on the highest part, until it reaches the least of the `goals` or has had all its `rounds`."""
    try:
        offsets, parts = _divide(buffers, alignment, layout, clock)
    except OutOfTime:
        return layout
    attempts = {
        part: _attempts(part, alignment, sorted(goal - part.base for goal in goals), rounds, clock) for part in parts
    }
    with suppress(OutOfTime):
        while parts and (highest := max(parts, key=lambda part: part.top)).top > min(goals):
            clock.report("arena", highest.top, min(goals))
            clock.check()
            if (found := next(attempts[highest], None)) is None:
                break
            if found:
                highest.layout = layout_of(highest.buffers, found, alignment)
    for part in parts:
        for index, offset in zip(part.indices, part.layout.offsets, strict=True):
            offsets[index] = part.base + offset
    return smaller(layout, layout_of(buffers, offsets, alignment))


def _divide(buffers: Sequence[Buffer], alignment: int, layout: Layout, clock: Clock) -> tuple[list[int], list[_Part]]:
    """Split where nothing is live. A buffer that meets all the others can go below them, and the rest may split again.

    Gives the offsets of those buffers, and the parts, which start as they lie in `layout`.
    """
    offsets, parts = list(layout.offsets), []
    pending = [(0, in_order_of_first_step(buffers))]
    while pending:
        clock.check()
        base, indices = pending.pop()
        for group in _connected(buffers, indices):
            births, deaths = zip(*(span for index in group for span in buffers[index].spans), strict=True)
            first_death, last_birth = min(deaths), max(births)
            meeting = [i for i in group if buffers[i].first <= first_death and buffers[i].last >= last_birth]
            # One with idle steps may have others in its bytes, and cannot be taken out from under them.
            if not (below := [index for index in meeting if buffers[index].idle is None]):
                members = [buffers[index] for index in group]
                start = layout_of(members, [offsets[index] - base for index in group], alignment)
                parts.append(_Part(group, members, base, start))
                continue
            top = base
            for index in below:
                size, old = round_up(buffers[index].size, alignment), offsets[index]
                group.remove(index)
                for other in group:
                    if offsets[other] < old:
                        offsets[other] += size
                offsets[index], top = top, top + size
            pending.append((top, group))
    return offsets, parts


def _connected(buffers: Sequence[Buffer], by_birth: Iterable[int]) -> list[list[int]]:
    """The buffers in groups, divided wherever none of them is live."""
    groups: list[list[int]] = []
    end = 0
    for index in by_birth:
        if not groups or buffers[index].first > end:
            groups.append([])
            end = buffers[index].last
        groups[-1].append(index)
        end = max(end, buffers[index].last)
    return groups


def _attempts(part: _Part, alignment: int, goals: list[int], rounds: range, clock: Clock) -> Iterator[list[int]]:
    """Each attempt's offsets; none if it fails. Aiming low prunes most, and often beats a looser aim."""
    solver, rng, load = Solver(part.buffers, alignment), random.Random(rounds.start), loads(part.buffers)

    def next_goal() -> int:
        """The highest that is not yet met."""
        return max((goal for goal in goals if goal < part.layout.size), default=goals[0])

    def above_bound(share: float) -> int:
        """This share of the way from the bound to the least gain on the present layout."""
        return goals[0] + int((part.layout.size - alignment - goals[0]) * share)

    few_nodes = _RESTART_NODES + 2 * len(part.buffers)
    many_nodes = max(few_nodes, min(_NODES, _NODES * _SMALL_PART // len(part.buffers)))  # a large part's cost more
    for number in rounds:
        for heuristic in HEURISTICS:
            yield solver.fit(next_goal(), heuristic, many_nodes * 4**number, clock)
            if number > 0:
                # The time that an attempt needs is heavy-tailed, so many short ones often beat a long one.
                for turn in range(_RESTARTS * 2**number):
                    capacity = above_bound(1 - 2 ** -rng.uniform(1.5, 5)) if turn % 2 else next_goal()
                    yield _restart(part.buffers, load, alignment, capacity, few_nodes, rng, clock)
        if number == 0:
            for share, heuristic in product((1 / 8, 1 / 2, 1), HEURISTICS):
                yield solver.fit(above_bound(share), heuristic, few_nodes, clock)


def _restart(
    buffers: list[Buffer], load: list[int], alignment: int, capacity: int, nodes: int, rng: random.Random, clock: Clock
) -> list[int]:
    """An attempt in an order near one of the heuristics, half of the time with time running backwards."""
    (by_load, power), backwards = rng.choice(_RANKINGS), rng.random() < 1 / 2
    ranks = [
        (-most if by_load else 0, -buffer.steps * buffer.size**power * rng.lognormvariate(0, _NOISE))
        for buffer, most in zip(buffers, load, strict=True)
    ]
    order = sorted(range(len(buffers)), key=ranks.__getitem__)
    ranked = [buffers[index] for index in order]
    if backwards:
        ranked = [Buffer(buffer.size, -buffer.last, -buffer.first) for buffer in ranked]
    offsets = Solver(ranked, alignment).fit(capacity, "", nodes, clock)
    return [offset for _, offset in sorted(zip(order, offsets, strict=True))] if offsets else []
