"""One order under `--reuse overlap`, in the packer's terms: buffers, their leeways, and ties between them."""

import random
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice

from hmsched.arena.buffers import Buffer
from hmsched.arena.groups import Groups, Leeway, Tie, live_together
from hmsched.memory import SharedBytes, Timeline, storage_lifetimes
from hmsched.memory.overlaps import Overlaps, Takeover
from hmsched.units import round_up

_MOST_RELATED_PAIRS = 20_000  # of storages with bytes in common; any further ones are kept apart
_MOST_PERIODS = 16  # places offered to an output that must start a whole number of periods below its input


class OverlappingOrder:
    """Its buffers are the model's storages, and then each step's scratch.

    First fit finds by itself where an output can trail. It does not foresee that the parts of a Concat should lie side
    by side, so ties say that. A tie also takes freedom away, so several choices of them are worth packing.
    """

    def __init__(self, overlaps: Overlaps, order: Sequence[int]) -> None:
        self._overlaps, model = overlaps, overlaps.model
        self.timeline = timeline = Timeline(model, order)
        self.scratch_positions = [position for position, step in enumerate(order) if model.uses[step].scratch_bytes]
        lifetimes = storage_lifetimes(timeline)
        self.buffers = [Buffer(storage.bytes, *lifetimes[index]) for index, storage in enumerate(model.storages)]
        for position in self.scratch_positions:
            self.buffers.append(Buffer(model.uses[order[position]].scratch_bytes, position, position))
        self._takeovers = [
            takeover
            for position, step in enumerate(order)
            for takeover in overlaps.takeovers[step]
            if timeline.death[takeover.input] == position
        ]
        self._leeways = [leeway for takeover in self._takeovers for leeway in self._leeways_of(takeover)]
        self._leeways += self._leeways_of_copies()
        self._state_ties = [Tie(old, new, 0) for new, old in model.state.items()]
        self._in_place = [Tie(each.input, each.output, 0) for each in self._takeovers if each.period is None]
        self._nested = [Tie(*nesting) for nesting in overlaps.nestings]
        self._pressure = self._pressures([*self._in_place, *self._nested])

    def choices(self, goal: int) -> list[list[Tie]]:
        """All ties; only those without which some step is above `goal`; those that nest nothing; and none."""
        everything = sorted([*self._in_place, *self._nested], key=lambda tie: -self._pressure[tie])
        needed = [tie for tie in everything if self._pressure[tie] > goal]
        choices: tuple[list[Tie], ...] = (everything, needed, self._in_place, [])
        return [list(ties) for ties in dict.fromkeys(map(tuple, choices))]

    def random_choice(self, goal: int, rng: random.Random) -> list[Tie]:
        """Where two ties rule each other out, the earlier wins, so their order is shuffled too."""
        ties = [tie for tie, pressure in self._pressure.items() if rng.random() < (0.9 if pressure > goal else 0.5)]
        return sorted(ties, key=lambda tie: -self._pressure[tie] * rng.uniform(0.7, 1))

    def groups(self, ties: Sequence[Tie]) -> Groups:
        """A state's tie comes first, so that it is always granted."""
        return Groups(self.buffers, self._leeways, [*self._state_ties, *ties], self._overlaps.alignment)

    def shared_bytes(self, offsets: Sequence[int]) -> list[SharedBytes]:
        """The storages that follow one another in the very same bytes, each such run as one buffer."""
        runs = [[index] for index in range(len(self._overlaps.model.storages))]
        for earlier, later, _ in (*self._in_place, *self._state_ties):
            run = runs[earlier]
            if offsets[earlier] == offsets[later] and run is not runs[later]:
                run += runs[later]
                for index in runs[later]:
                    runs[index] = run
        return [
            SharedBytes(
                run, min(self.buffers[each].first for each in run), max(self.buffers[each].last for each in run)
            )
            for index, run in enumerate(runs)
            if run[0] == index
        ]

    def _leeways_of(self, takeover: Takeover) -> Iterator[Leeway]:
        output, source, distance, period = takeover
        apart = round_up(self.buffers[output].size, self._overlaps.alignment)
        if period == self._overlaps.alignment:
            yield Leeway(output, source, distance, apart)
        else:
            for exact in range(distance, apart, period)[:_MOST_PERIODS] if period else [distance]:
                yield Leeway(output, source, exact, exact)

    def _leeways_of_copies(self) -> Iterator[Leeway]:
        """A part may lie in its whole, and so may any two storages overlap where they hold the same."""
        for whole, part, start in self._overlaps.nestings:
            yield Leeway(whole, part, start, start)
        related = (
            (holders[first], holders[second])
            for holders in self._overlaps.holders_by_origin.values()
            for first, second in live_together([self.buffers[index] for index in holders])
        )
        for storage, other in dict.fromkeys(islice(related, _MOST_RELATED_PAIRS)):
            for shift in self._overlaps.agreeing_shifts(storage, other):
                yield Leeway(storage, other, shift, shift)

    def _pressures(self, ties: Sequence[Tie]) -> dict[Tie, int]:
        """For each tie, the most that would be live while its two buffers are, if nothing overlapped."""
        changes = [0] * (len(self.timeline.order) + 3)
        for size, first, last, _ in self.buffers:
            changes[first + 1] += round_up(size, self._overlaps.alignment)
            changes[last + 2] -= round_up(size, self._overlaps.alignment)
        live = list(accumulate(changes))
        pairs = ((tie, self.buffers[tie.buffer], self.buffers[tie.other]) for tie in ties)
        return {tie: max(live[max(a.first, b.first) + 1 : min(a.last, b.last) + 2]) for tie, a, b in pairs}
