"""The kernels of least work that fit an arena, for one order."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf

from hmsched.arena.buffers import Buffer, Layout, layout_of
from hmsched.clock import Clock
from hmsched.memory import MemoryModel, Timeline
from hmsched.memory.relaxed import bounding_model
from hmsched.planner.search import Placement, Search
from hmsched.targets.arm.algorithms import Choice
from hmsched.units import round_up

_PACKINGS = 200  # attempts to lay the buffers out anew
_FRONTIER = 4000  # trade-offs between constants and work that are kept for each suffix of the convolutions


def with_scratch(model: MemoryModel, chosen: Mapping[int, Choice]) -> MemoryModel:
    uses = list(model.uses)
    for step, choice in chosen.items():
        uses[step] = uses[step]._replace(scratch_bytes=choice.scratch_bytes)
    return replace(model, uses=tuple(uses))


def fastest(choices: Iterable[Choice]) -> Choice:
    return min(choices, key=lambda choice: choice.work)


@dataclass
class Chooser:
    """Branch and bound over one order's convolutions. Only packing and the constants tie one to another."""

    base: Placement
    choices: Mapping[int, list[Choice]]
    capacity: int
    search: Search
    allowance: float  # the bytes by which the constants may grow
    clock: Clock

    def run(self) -> tuple[dict[int, Choice], Placement]:
        timeline = self.base.timeline
        alignment = self.search.alignment
        live = Timeline(bounding_model(timeline.model, alignment, alignment), timeline.order).during
        self._position = position = {step: number for number, step in enumerate(timeline.order)}
        fitting = {}
        for step, offered in self.choices.items():
            direct, room = offered[0], self.capacity - live[position[step]]
            fitting[step] = [
                choice for choice in offered if choice.work <= direct.work and choice.scratch_bytes <= room
            ]
        # Those with the most to gain are decided first.
        self._steps = sorted(fitting, key=lambda step: fastest(fitting[step]).work - fitting[step][0].work)
        self._options = [fitting[step] for step in self._steps]
        self._frontiers = _frontiers(self._options, self.allowance)
        self._packings_left = _PACKINGS
        picks, layout = self._search()
        chosen = dict(zip(self._steps, picks, strict=True))
        positions = [position[step] for step, choice in chosen.items() if choice.scratch_bytes]
        final = Timeline(with_scratch(timeline.model, chosen), timeline.order)
        buffers = self._buffers(picks)
        return chosen, replace(
            self.base,
            timeline=final,
            scratch_positions=self.base.scratch_positions + positions,
            buffers=buffers,
            layout=layout,
        )

    def _search(self) -> tuple[list[Choice], Layout]:
        ideal: list[Choice] = []
        while len(ideal) < len(self._options):
            ideal.append(next(self._ranked(ideal))[1])
        if layout := self._repacked(ideal):
            return ideal, layout
        winner, winners_work = ([offered[0] for offered in self._options], self.base.layout), inf
        picks: list[Choice] = []
        path = [(self._ranked([]), self.base.layout)]
        while path and (winners_work == inf or self._may_go_on()):
            options, layout = path[-1]
            least_possible, choice = next(options, (inf, None))
            if choice is None or least_possible >= winners_work:
                path.pop()
                picks = picks[:-1]
            elif longer := self._extended(picks, choice, layout):
                if len(picks) + 1 == len(self._options):
                    winner, winners_work = ([*picks, choice], longer), least_possible
                else:
                    picks = [*picks, choice]
                    path.append((self._ranked(picks), longer))
        return winner

    def _ranked(self, picks: Sequence[Choice]) -> Iterator[tuple[float, Choice]]:
        """The next convolution's options, each with the least total work that it still allows, and by that."""
        work = sum(pick.work for pick in picks)
        allowance = self.allowance - sum(pick.added_constant_bytes for pick in picks)
        frontier, ranked = self._frontiers[len(picks) + 1], []
        for choice in self._options[len(picks)]:
            if choice.added_constant_bytes <= allowance:
                _, later_work = frontier[bisect_right(frontier, (allowance - choice.added_constant_bytes, inf)) - 1]
                ranked.append((work + choice.work + later_work, choice))
        return iter(sorted(ranked, key=lambda row: (row[0], row[1].scratch_bytes)))

    def _buffers(self, picks: Sequence[Choice]) -> list[Buffer]:
        pairs = ((self._position[step], choice.scratch_bytes) for step, choice in zip(self._steps, picks, strict=False))
        return [*self.base.buffers, *(Buffer(size, position, position) for position, size in pairs if size)]

    def _extended(self, picks: Sequence[Choice], choice: Choice, layout: Layout) -> Layout | None:
        """A layout with room for one more choice: in a hole of this one if possible."""
        if not choice.scratch_bytes:
            return layout
        if self.search.allocator != "best":  # the offsets must be that allocator's own
            return self._repacked([*picks, choice])
        *placed, new = buffers = self._buffers([*picks, choice])
        taken = [
            (offset, offset + buffer.size)
            for buffer, offset in zip(placed, layout.offsets, strict=True)
            if buffer.size and buffer.first <= new.first <= buffer.last
        ]
        start = 0
        for low, high in [*sorted(taken), (self.capacity, self.capacity)]:
            if start + new.size <= low:
                return layout_of(buffers, [*layout.offsets, start], self.search.alignment)
            start = max(start, round_up(high, self.search.alignment))
        return self._repacked([*picks, choice])

    def _may_go_on(self) -> bool:
        return self._packings_left > 0 and not self.clock.give_up_if_expired()

    def _repacked(self, picks: Sequence[Choice]) -> Layout | None:
        if not any(choice.scratch_bytes for choice in picks):
            return self.base.layout
        if not self._may_go_on():
            return None
        self._packings_left -= 1
        return self.search.pack_within(self._buffers(picks), self.capacity, self.clock)


def _frontiers(options: Sequence[Sequence[Choice]], allowance: float) -> list[list[tuple[float, int]]]:
    """For each suffix of the convolutions: (added constant bytes, least work within them), by rising bytes."""
    frontiers: list[list[tuple[float, int]]] = [[(0, 0)]]
    for offered in reversed(options):
        costs = [(choice.added_constant_bytes if allowance < inf else 0, choice.work) for choice in offered]
        sums = [
            (size + more_bytes, work + more_work) for size, work in frontiers[-1] for more_bytes, more_work in costs
        ]
        frontier: list[tuple[float, int]] = []
        for size, work in sorted(sums):
            if size <= allowance and (not frontier or work < frontier[-1][1]):
                frontier.append((size, work))
        frontiers.append(frontier[:: 1 + len(frontier) // _FRONTIER])
    return frontiers[::-1]
