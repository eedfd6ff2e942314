"""The kernels of least work that fit an arena, for one order."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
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
    uses = (
        use._replace(scratch_bytes=chosen[i].scratch_bytes) if i in chosen else use for i, use in enumerate(model.uses)
    )
    return replace(model, uses=tuple(uses))


@dataclass
class Chooser:
    """Branch and bound over one order's convolutions. Only packing and the constants tie one to another."""

    base: Placement
    choices: Mapping[int, list[Choice]]
    capacity: int
    search: Search
    allowance: float
    clock: Clock

    def run(self) -> tuple[dict[int, Choice], Placement]:
        timeline = self.base.timeline
        alignment = self.search.alignment
        live = Timeline(bounding_model(timeline.model, alignment, alignment), timeline.order).during
        self._position = position = {step: number for number, step in enumerate(timeline.order)}
        fitting = {
            step: [
                c
                for c in offered
                if c.work <= offered[0].work and live[position[step]] + c.scratch_bytes <= self.capacity
            ]
            for step, offered in self.choices.items()
        }
        self._steps = sorted(fitting, key=lambda step: min(c.work for c in fitting[step]) - fitting[step][0].work)
        self._options = [fitting[step] for step in self._steps]
        self._frontiers = _frontiers(self._options, self.allowance)
        self._packings = _PACKINGS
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
        winner, least = ([offered[0] for offered in self._options], self.base.layout), inf
        picks: list[Choice] = []
        path = [(self._ranked([]), self.base.layout)]
        while path and (least == inf or self._may_go_on()):
            options, layout = path[-1]
            hope, choice = next(options, (inf, None))
            if choice is None or hope >= least:
                path.pop()
                picks = picks[:-1]
            elif longer := self._extended(picks, choice, layout):
                if len(picks) + 1 == len(self._options):
                    winner, least = ([*picks, choice], longer), hope
                else:
                    picks = [*picks, choice]
                    path.append((self._ranked(picks), longer))
        return winner

    def _ranked(self, picks: Sequence[Choice]) -> Iterator[tuple[float, Choice]]:
        """The next convolution's options, by the least total work that each still allows."""
        spent, left = sum(c.work for c in picks), self.allowance - sum(c.added_constant_bytes for c in picks)
        frontier = self._frontiers[len(picks) + 1]
        hopes = [
            (
                spent
                + choice.work
                + frontier[bisect_right(frontier, (left - choice.added_constant_bytes, inf)) - 1][1],
                choice,
            )
            for choice in self._options[len(picks)]
            if choice.added_constant_bytes <= left
        ]
        return iter(sorted(hopes, key=lambda hope: (hope[0], hope[1].scratch_bytes)))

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
            (o, o + b.size)
            for b, o in zip(placed, layout.offsets, strict=True)
            if b.size and b.first <= new.first <= b.last
        ]
        start = 0
        for low, high in [*sorted(taken), (self.capacity, self.capacity)]:
            if start + new.size <= low:
                return layout_of(buffers, [*layout.offsets, start], self.search.alignment)
            start = max(start, round_up(high, self.search.alignment))
        return self._repacked([*picks, choice])

    def _may_go_on(self) -> bool:
        """Whether packings and time are left; gives up if only the time is not."""
        if self._packings > 0 and self.clock.expired():
            self.clock.give_up()
            return False
        return self._packings > 0

    def _repacked(self, picks: Sequence[Choice]) -> Layout | None:
        if not any(choice.scratch_bytes for choice in picks):
            return self.base.layout
        if not self._may_go_on():
            return None
        self._packings -= 1
        return self.search.pack_within(self._buffers(picks), self.capacity, self.clock)


def _frontiers(options: Sequence[Sequence[Choice]], allowance: float) -> list[list[tuple[float, int]]]:
    """For each suffix of the convolutions: (added constant bytes, least work within them), by rising bytes."""
    frontiers: list[list[tuple[float, int]]] = [[(0, 0)]]
    for offered in reversed(options):
        counted = [(c.added_constant_bytes if allowance < inf else 0, c.work) for c in offered]
        frontier: list[tuple[float, int]] = []
        for size, work in sorted(
            (size + more, work + extra) for size, work in frontiers[-1] for more, extra in counted
        ):
            if size <= allowance and (not frontier or work < frontier[-1][1]):
                frontier.append((size, work))
        frontiers.append(frontier[:: 1 + len(frontier) // _FRONTIER])
    return frontiers[::-1]
