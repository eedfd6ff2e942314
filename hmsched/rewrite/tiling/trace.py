"""What every stage makes and reads in each turn, followed backwards from the end of a cut.

A cut runs in *bands*, and each band in *strips*. Bands are independent, so what two of them need is computed twice.
Strips hand on what the next one needs, so nothing is.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from hmsched.graph.window import Places, Span
from hmsched.rewrite.tiling.profile import Profile, Stage
from hmsched.rewrite.tiling.rules import SUMMED, Axis

Floats = NDArray[np.float64]
_Values = TypeVar("_Values", Places, Floats)
_UNCUT = Axis(1, {})  # a tensor that is not cut has one place, which is all of it
_FEW_STRIPS = 4


class Cut(NamedTuple):
    """The stages from `start` to `stop`, run in pieces. The axes are those of the last stage's output."""

    start: int
    stop: int
    band_axis: int | None = None
    bands: int = 1
    strip_axis: int | None = None
    strips: int = 1
    divides_inputs: bool = False  # into strips beforehand, so that they can be let go one by one


@dataclass
class Part:
    """A tensor's places along one axis, from `start` to `stop`, turn by turn."""

    axis: int | None
    size: int
    start: Places
    stop: Places
    rest: Places  # of strips: the first place that later turns touch
    pace: Floats  # of strips: how far the tensor must have come; below 0 and between places, too
    place: int  # of the stage that makes or reads it

    @cached_property
    def share(self) -> Floats:
        share: Floats = np.maximum(self.stop - self.start, 0) / self.size
        return share

    @cached_property
    def widest(self) -> float:
        return float(self.share.max())


class Trace:
    """The parts of one way to cut the stages before `stop`."""

    def __init__(self, profile: Profile, stop: int, axis: int | None, progress: Floats) -> None:
        self.profile, self.stop, self.axis, self.progress = profile, stop, axis, progress
        self.start = stop
        self.made: dict[int, Part] = {}
        self.read: dict[int, dict[int, Part]] = {}  # by place and slot
        self.readers: dict[str, list[Part]] = defaultdict(list)

    def reach(self, start: int) -> "Trace":
        """Follow the stages back to `start`. What is known of later ones does not change."""
        while self.start > start:
            self.start = place = self.start - 1
            stage = self.profile.stages[place]
            assert stage.rule
            readers = self.readers[stage.output.name]
            wanted = {part.axis for part in readers} or {self._axis_like_the_last(stage)}
            number = wanted.pop()
            number = None if wanted or number not in stage.rule.axes else number
            axis = _UNCUT if number is None else stage.rule.axes[number]
            made = self.made[place] = self._make(stage, place, number, axis, readers)
            self.read[place] = {}
            for slot, name in enumerate(stage.node.inputs):
                if name in stage.node.reads or slot in axis.links:
                    self.read[place][slot] = part = self._read(made, axis, slot)
                    self.readers[name].append(part)
        return self

    def leaves(self, place: int) -> bool:
        """Whether the stage's output is needed after the cut."""
        return self.profile.stages[place].last_read >= self.stop

    def work(self, place: int) -> Floats:
        """The share of the stage's multiplications in each turn."""
        rule, made = self.profile.stages[place].rule, self.made[place]
        by_input = rule and made.axis is not None and rule.axes[made.axis].priced_by_input
        return (self.read[place].get(0, made) if by_input else made).share

    def _axis_like_the_last(self, stage: Stage) -> int | None:
        """A guess for an output that nothing in the cut reads; a wrong one costs bytes, but does no harm."""
        last, shape = self.profile.stages[self.stop - 1], stage.output.shape
        if stage is last or self.axis is None:
            return self.axis
        if self.axis == SUMMED:
            return None
        size = last.output.shape[self.axis]
        same_place = len(shape) == len(last.output.shape) or shape[self.axis : self.axis + 1] == (size,)
        return self.axis if same_place or size not in shape else shape.index(size)

    def _make(self, stage: Stage, place: int, number: int | None, axis: Axis, readers: list[Part]) -> Part:
        raise NotImplementedError

    def _read(self, made: Part, axis: Axis, slot: int) -> Part:
        busy = made.stop > made.start
        if slot not in axis.links:
            rest = (made.rest >= made.size).astype(np.int64)
            return Part(None, 1, np.zeros_like(rest), busy.astype(np.int64), rest, made.pace, made.place)
        number, footprint = axis.links[slot]
        size, start, stop = footprint.size, footprint.first(made.start), footprint.end(made.stop)
        rest = np.where(made.rest < made.size, footprint.first(made.rest), size)
        reached = np.maximum(made.stop, np.minimum(made.pace, made.size).astype(np.int64))  # in idle turns too
        pace = np.maximum(footprint.lead(made.pace), np.where(reached > 0, footprint.end(reached), -np.inf))
        busy &= stop > start
        return Part(number, size, np.where(busy, start, size), stop * busy, rest, pace, made.place)


class Bands(Trace):
    """Each band makes all that its readers need."""

    def __init__(self, profile: Profile, stop: int, axis: int | None, count: int) -> None:
        super().__init__(profile, stop, axis, np.arange(1, count + 1) / count)
        self.count = count
        self._edges: dict[int, Places] = {}

    def own_span(self, place: int, band: int) -> Span:
        """What a band adds to a tensor that is needed after the cut; the rest of what it makes is for its readers."""
        return Span(*self._edges[place][band : band + 2].tolist()) if place in self._edges else Span(0, int(not band))

    def _make(self, stage: Stage, place: int, number: int | None, axis: Axis, readers: list[Part]) -> Part:
        if number is None:
            start, stop = np.zeros(self.count, np.int64), np.ones(self.count, np.int64)
        else:
            starts, stops = [part.start for part in readers], [part.stop for part in readers]
            if self.leaves(place):
                grains = np.arange(self.count + 1) * -(-axis.size // axis.grain) // self.count
                edges = self._edges[place] = np.minimum(grains * axis.grain, axis.size)
                starts.append(edges[:-1])
                stops.append(edges[1:])
            start = reduce(np.minimum, starts) // axis.grain * axis.grain
            stop = _rounded_up(reduce(np.maximum, stops), axis)
        return Part(number, axis.size, start, stop, stop, self.progress, place)


class Strips(Trace):
    """Each strip makes only what is new. Several counts of strips are traced side by side, in one row of turns."""

    def __init__(self, profile: Profile, stop: int, axis: int | None, counts: Sequence[int]) -> None:
        # Early stages are ahead of late ones. Turns before the first strip let them get there a little at a time.
        turns = [np.arange(1 - (count > _FEW_STRIPS) * (count * 2 // 3), count + 1) / count for count in counts]
        super().__init__(profile, stop, axis, np.concatenate(turns))
        self.counts = counts
        self.remade: set[str] = set()  # made just as their reader takes them in each turn, and never handed on
        self.firsts = np.cumsum([0, *map(len, turns[:-1])])
        self._earlier = np.arange(len(self.progress)) - 1

    def previous(self, values: _Values) -> _Values:
        """Each turn's value in the turn before, and 0 in a first turn."""
        result = values[self._earlier]
        result[self.firsts] = 0
        return result

    def rest_of(self, name: str) -> Places:
        """The first place of a tensor that is still needed after each turn."""
        return reduce(np.minimum, [part.rest for part in self.readers[name]])

    def rest_at(self, name: str, turn: int, place: int) -> int:
        """The same within a turn, before the stage at `place` has run."""
        readers = self.readers[name]
        waiting = (part.start[turn] for part in readers if part.place >= place and part.share[turn])
        return int(min((*waiting, *(part.rest[turn] for part in readers))))

    def dividing_axis(self, name: str, start: int) -> int | None:
        """The axis along which an input of the cut is worth dividing: all read it so, and it dies with them."""
        axes = {part.axis for part in self.readers[name]}
        dies = name in self.profile.placed and self.profile.freed_by(name, start, self.stop)
        return axes.pop() if dies and len(axes) == 1 else None

    def _make(self, stage: Stage, place: int, number: int | None, axis: Axis, readers: list[Part]) -> Part:
        if stage.remade and len(readers) == 1 and not self.leaves(place) and (part := readers[0]).axis == number:
            self.remade.add(stage.output.name)
            return Part(number, part.size, part.start, part.stop, part.rest, part.pace, place)
        if number is None:
            pace = np.ones_like(self.progress)
        else:
            own = [self.progress * axis.size] if self.leaves(place) else []
            pace = reduce(np.maximum, [*own, *(part.pace for part in readers)])
        stop = _rounded_up(np.maximum(pace + 1e-6, 0).astype(np.int64), axis)
        return Part(
            number, axis.size, self.previous(stop), stop, np.where(self.progress < 1, stop, axis.size), pace, place
        )


def _rounded_up(places: Places, axis: Axis) -> Places:
    return np.minimum(places if axis.grain == 1 else -(-places // axis.grain) * axis.grain, axis.size)
