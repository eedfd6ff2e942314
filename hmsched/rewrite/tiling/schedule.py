"""What every stage of a cascade makes and reads in each turn, followed backwards from the cascade's end.

A cascade runs in *bands*, and each band in *strips*. Bands are independent, so the halo that two of them need is
computed twice. Strips hand on what the next one needs, so nothing is.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from hmsched.graph.window import Span
from hmsched.rewrite.tiling.profile import Profile, Stage
from hmsched.rewrite.tiling.rules import SUMMED, Axis

Indices = NDArray[np.int64]
Floats = NDArray[np.float64]
_Values = TypeVar("_Values", Indices, Floats)
_UNCUT = Axis(1, {})  # a tensor that is not cut has one index, which stands for all of it
_FEW_STRIPS = 4


class Cascade(NamedTuple):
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
    """A tensor's indices along one axis, from `start` to `stop`, turn by turn."""

    axis: int | None
    size: int
    start: Indices
    stop: Indices
    rest: Indices  # of strips: the first index that later turns touch
    pace: Floats  # of strips: how far the tensor must have come; it may be below 0, or between two indices
    position: int  # of the stage that makes or reads it

    @cached_property
    def share(self) -> Floats:
        share: Floats = np.maximum(self.stop - self.start, 0) / self.size
        return share

    @cached_property
    def busy(self) -> NDArray[np.bool_]:
        return self.stop > self.start

    @cached_property
    def widest(self) -> float:
        return float(self.share.max())

    @cached_property
    def done(self) -> Floats:
        """The share of the tensor that this reader no longer needs after each turn."""
        return self.rest / self.size

    def span(self, turn: int) -> Span:
        return Span(int(self.start[turn]), int(self.stop[turn]))


class Schedule:
    """The parts of one way to cut the stages before `stop`."""

    def __init__(self, profile: Profile, stop: int, axis: int | None, progress: Floats) -> None:
        self.profile, self.stop, self.axis, self.progress = profile, stop, axis, progress
        self.start = stop
        self.made: dict[int, Part] = {}  # by position
        self.axes: dict[int, Axis] = {}  # by position
        self.read: dict[int, dict[int, Part]] = {}  # by position and slot
        self.readers: dict[str, list[Part]] = defaultdict(list)  # by tensor, the last reader first

    def reach(self, start: int) -> Self:
        """Follow the stages back to `start`. What is known of later ones does not change."""
        while self.start > start:
            self.start = position = self.start - 1
            stage = self.profile.stages[position]
            assert stage.rule
            readers = self.readers[stage.output.name]
            wanted = {part.axis for part in readers} or {self._axis_like_the_last(stage)}
            number = wanted.pop()
            if wanted or number not in stage.rule.axes:  # its readers disagree, or ask what it cannot do
                number = None
            axis = self.axes[position] = _UNCUT if number is None else stage.rule.axes[number]
            made = self.made[position] = self._make(stage, position, number, axis, readers)
            self.read[position] = {}
            for slot, name in enumerate(stage.node.inputs):
                if name in stage.node.reads or slot in axis.links:
                    self.read[position][slot] = part = _read(made, axis, slot)
                    self.readers[name].append(part)
        return self

    def leaves(self, position: int) -> bool:
        """Whether the stage's output is needed after the cascade."""
        return self.profile.stages[position].last_read >= self.stop

    def work(self, position: int) -> Floats:
        """The share of the stage's multiplications in each turn."""
        if self.axes[position].priced_by_input:
            return self.read[position][self.profile.stages[position].spec.x.slot].share
        return self.made[position].share

    def _axis_like_the_last(self, stage: Stage) -> int | None:
        """A guess for an output that nothing in the cascade reads; a wrong one costs bytes, but does no harm."""
        last, shape = self.profile.stages[self.stop - 1], stage.output.shape
        if stage is last or self.axis is None:
            return self.axis
        if self.axis == SUMMED:
            return None
        size = last.output.shape[self.axis]
        is_alike = len(shape) == len(last.output.shape) or shape[self.axis : self.axis + 1] == (size,)
        return self.axis if is_alike or size not in shape else shape.index(size)

    def _make(self, stage: Stage, position: int, number: int | None, axis: Axis, readers: list[Part]) -> Part:
        raise NotImplementedError


class Bands(Schedule):
    """Each band makes all that its readers need."""

    def __init__(self, profile: Profile, stop: int, axis: int | None, count: int) -> None:
        super().__init__(profile, stop, axis, np.arange(1, count + 1) / count)
        self.count = count
        self._edges: dict[int, Indices] = {}

    def result_span(self, position: int, band: int) -> Span:
        """What a band adds to a tensor that is needed after the cascade. The rest of what it makes is halo."""
        if position in self._edges:
            return Span(*self._edges[position][band : band + 2].tolist())
        return Span(0, 1 if band == 0 else 0)

    def _make(self, stage: Stage, position: int, number: int | None, axis: Axis, readers: list[Part]) -> Part:
        if number is None:
            start, stop = np.zeros(self.count, np.int64), np.ones(self.count, np.int64)
        else:
            starts, stops = [part.start for part in readers], [part.stop for part in readers]
            if self.leaves(position):
                grains = np.arange(self.count + 1) * -(-axis.size // axis.grain) // self.count
                edges = self._edges[position] = np.minimum(grains * axis.grain, axis.size)
                starts.append(edges[:-1])
                stops.append(edges[1:])
            start = reduce(np.minimum, starts) // axis.grain * axis.grain
            stop = _rounded_up(reduce(np.maximum, stops), axis)
            if stage.multiplications:  # as in strips
                start[0], stop[-1] = 0, axis.size
        return Part(number, axis.size, start, stop, stop, self.progress, position)


class Strips(Schedule):
    """Each strip makes only what is new. Several counts of strips are followed side by side, in one row of turns."""

    def __init__(self, profile: Profile, stop: int, axis: int | None, counts: Sequence[int]) -> None:
        turns = [np.arange(1 - _lead_in(count), count + 1) / count for count in counts]
        super().__init__(profile, stop, axis, np.concatenate(turns))
        self.counts = np.array(counts)
        self.remade: set[str] = set()  # made just as their reader takes them in each turn, and never handed on
        self.firsts = np.cumsum([0, *map(len, turns[:-1])])  # the first turn of each count
        self._earlier = np.arange(len(self.progress)) - 1
        self._goes_on = self.progress < 1

    def previous(self, values: _Values) -> _Values:
        """Each turn's value in the turn before, and 0 in a first turn."""
        result = values[self._earlier]
        result[self.firsts] = 0
        return result

    def rest_of(self, name: str) -> Indices:
        """The first index of a tensor that is still needed after each turn."""
        return reduce(np.minimum, [part.rest for part in self.readers[name]])

    def rest_at(self, name: str, turn: int, position: int) -> int:
        """The same within a turn, before the stage at `position` has run."""
        readers = self.readers[name]
        waiting = (part.start[turn] for part in readers if part.position >= position and part.busy[turn])
        return int(min((*waiting, *(part.rest[turn] for part in readers))))

    def dividing_axis(self, name: str, start: int) -> int | None:
        """The axis along which an input of the cascade is worth dividing: all read it so, and it dies with them."""
        axes = {part.axis for part in self.readers[name]}
        dies = self.profile.freed_bytes(name, start, self.stop) > 0
        return axes.pop() if dies and len(axes) == 1 else None

    def _make(self, stage: Stage, position: int, number: int | None, axis: Axis, readers: list[Part]) -> Part:
        if stage.remade and len(readers) == 1 and not self.leaves(position) and readers[0].axis == number:
            self.remade.add(stage.output.name)
            part = readers[0]
            return Part(number, part.size, part.start, part.stop, part.rest, part.pace, position)
        if number is None:
            pace = np.ones_like(self.progress)
        else:
            paces = [part.pace for part in readers]
            if self.leaves(position):
                paces.append(self.progress * axis.size)
            pace = reduce(np.maximum, paces)
        stop = _rounded_up(np.maximum(pace + 1e-6, 0).astype(np.int64), axis)
        if stage.multiplications:
            # Last rows that nothing reads are made too. Else a tighter budget could take fewer multiplications.
            stop = np.where(self._goes_on, stop, axis.size)
        rest = np.where(self._goes_on, stop, axis.size)
        return Part(number, axis.size, self.previous(stop), stop, rest, pace, position)


def _lead_in(count: int) -> int:
    """Early stages are ahead of late ones. Turns before the first strip let them get there a little at a time."""
    return count * 2 // 3 if count > _FEW_STRIPS else 0


def _read(made: Part, axis: Axis, slot: int) -> Part:
    """What a stage reads of an input while it makes `made`."""
    if slot not in axis.links:
        rest = (made.rest >= made.size).astype(np.int64)
        return Part(None, 1, np.zeros_like(rest), made.busy.astype(np.int64), rest, made.pace, made.position)
    number, footprint = axis.links[slot]
    size, start, stop = footprint.size, footprint.first(made.start), footprint.end(made.stop)
    rest = np.where(made.rest < made.size, footprint.first(made.rest), size)
    reached = np.maximum(made.stop, np.minimum(made.pace, made.size).astype(np.int64))  # in idle turns too
    pace = np.maximum(footprint.lead(made.pace), np.where(reached > 0, footprint.end(reached), -np.inf))
    busy = made.busy & (stop > start)
    return Part(number, size, np.where(busy, start, size), stop * busy, rest, pace, made.position)


def _rounded_up(indices: Indices, axis: Axis) -> Indices:
    return np.minimum(indices if axis.grain == 1 else -(-indices // axis.grain) * axis.grain, axis.size)
