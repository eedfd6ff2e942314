"""What a cut would need, reckoned from its traces without writing a node."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hmsched.rewrite.tiling.rules import SUMMED
from hmsched.rewrite.tiling.trace import Bands, Cut, Floats, Part, Strips


class Offer(NamedTuple):
    """A cut with its price."""

    peak_bytes: int
    extra_macs: int
    extra_nodes: int
    cut: Cut


class Estimate:
    """The bytes at every stage and turn of the widest band, for a cut that grows backwards a stage at a time."""

    def __init__(self, bands: Bands, strips: Strips, longest: int) -> None:
        self.profile, self.bands, self.strips = bands.profile, bands, strips
        self.start = self.stop = bands.stop
        self._origin = self.stop - longest  # the place of the first row
        turns = len(strips.progress)
        self._made, self._freed, self._copied, self._scratch = np.zeros((4, longest, turns), np.float32)
        self._in_place = np.zeros((longest, 1), bool)
        self._carried = np.zeros(turns)  # from earlier turns and bands
        self._nodes = np.zeros(turns)
        self._macs = np.zeros(turns)
        self._plain_macs = 0
        self._joining = self._owned = 0  # the largest result to be joined; all those that end up outside the arena
        self._results: list[tuple[int, int, int]] = []  # of each: its bytes, its bands, and the most strips
        self._inputs: set[str] = set()
        self.work = 0  # stages taken in and cuts priced, which take about equally long
        self.least_bytes = 0.0  # what the cut needs however much it grows, as far as is known

    @property
    def extra_macs(self) -> Floats:
        """For each count of strips; rounding is taken for nothing."""
        extra = np.add.reduceat(self._macs, self.strips.firsts) - self._plain_macs
        return np.where(extra > self._plain_macs * 1e-9, extra, 0)

    @property
    def cuts_an_input(self) -> bool:
        """Whether growing further could put an earlier stage into pieces."""
        traces = (self.bands, self.strips)
        parts = (part for trace in traces for name in self._inputs for part in trace.readers[name])
        return any(part.axis is not None and part.place >= self.start for part in parts)

    def grow(self) -> bool:
        """Take in one more stage, if it can be."""
        place = self.start - 1
        stage = self.profile.stages[place]
        if stage.rule is None:
            return False
        across, along = self.bands.reach(place).made[place], self.strips.reach(place).made[place]
        if across.axis == along.axis is not None:
            return False
        self.start, self.work = place, self.work + 1
        row, name = place - self._origin, stage.output.name
        self._in_place[row] = stage.in_place
        self._nodes += self.bands.count * (along.share > 0)
        if stage.macs:
            self._macs += stage.macs * self.bands.work(place).sum() * self.strips.work(place)
            self._plain_macs += stage.macs
        if stage.scratch_bytes:
            self._scratch[row] += stage.scratch_bytes * across.widest * along.share
        self._add_output(place, across, along)
        if name in self._inputs:
            self._inputs.remove(name)
            self._spare_copies(name, across, along)
        for slot, source in enumerate(stage.node.inputs):
            if source in stage.node.reads:
                self._inputs.add(source)
                self._copy(source, self.bands.read[place][slot], self.strips.read[place][slot], 1)
        return True

    def offers(self) -> Iterator[Offer]:
        """The cut as it is now, for each count of strips, with its inputs left whole and divided."""
        strips, live = self.strips, self.profile.between[self.start]
        ending = self.profile.between[self.stop] + max(self._joining, self._owned)
        macs, nodes = self.extra_macs, np.add.reduceat(self._nodes, strips.firsts) - (self.stop - self.start)
        dying = {name: self.profile.freed_by(name, self.start, self.stop) for name in sorted(self._inputs)}
        dying = {name: size for name, size in dying.items() if size and self.bands.count == 1}
        divisible = {name for name in dying if strips.dividing_axis(name, self.start) is not None}
        cut = Cut(self.start, self.stop, self.bands.axis, self.bands.count, strips.axis)
        for divided in (set(), divisible) if divisible else (set(),):
            peaks = self._peaks(dying, divided)
            self.work += 1 + len(dying) // 4
            if not divided:
                self.least_bytes = max(peaks.min(), ending)
            opening = live + max((dying[name] for name in divided), default=0)
            for count, peak, extra, added in zip(strips.counts, peaks + live, macs, nodes, strict=True):
                own = cut._replace(strips=count, divides_inputs=bool(divided))
                pieces = [(size, bands * min(count, most)) for size, bands, most in self._results]
                rounding = sum(_rounding(*each, self.profile.alignment) for each in pieces)
                yield Offer(
                    int(max(peak, opening, ending)) + rounding, int(extra), int(added) + count * len(divided), own
                )

    def _peaks(self, dying: dict[str, int], divided: set[str]) -> Floats:
        """The most bytes above those live at the start, for each count of strips."""
        rows, strips = slice(self.start - self._origin, None), self.strips
        made, freed, copied = self._made[rows], self._freed[rows].copy(), self._copied[rows]
        carried = self._carried.copy()
        for name, size in dying.items():
            readers = [part for part in strips.readers[name] if part.place >= self.start]
            gone = size * _gone(readers, name in divided)
            carried -= (before := strips.previous(gone))
            freed[readers[0].place - self.start] += gone - before
        # A copy takes the place of what it was made from, and an output may take the place of either.
        reused = np.where(self._in_place[rows], freed + copied, np.minimum(freed, copied))
        during = copied + self._scratch[rows] + np.maximum(made - reused, 0)
        during[1:] += np.cumsum(made[:-1] - freed[:-1], axis=0)
        return np.maximum.reduceat(during.max(axis=0) + carried, strips.firsts)

    def _add_output(self, place: int, across: Part, along: Part) -> None:
        stage, strips, row = self.profile.stages[place], self.strips, place - self._origin
        name, whole = stage.output.name, 0 if stage.fused else stage.output.bytes
        size, readers = whole * across.widest, strips.readers[name]
        if strips.leaves(place):
            self._results.append((whole, 1 if across.axis in (None, SUMMED) else self.bands.count, along.size))
            if self.profile.placed[name].offset is None:
                self._owned += whole
            elif along.axis is not None or across.axis not in (None, SUMMED):
                self._joining = max(self._joining, whole)
        if across.axis == SUMMED:
            self._carried += whole
            self._scratch[row] += whole * along.share
            self._nodes += self.bands.count * (along.share > 0)
            return
        self._made[row] += size * along.share
        if strips.leaves(place):
            self._carried += whole * (1 - 1 / self.bands.count) + size / along.size * along.start
        elif name in strips.remade:
            self._freed[readers[0].place - self._origin] += size * along.share
        else:
            gone = np.minimum(_gone(readers, along.axis is not None), along.stop / along.size)
            before = strips.previous(gone)
            self._freed[readers[0].place - self._origin] += size * (gone - before)
            self._carried += size * (along.start / along.size - before)

    def _copy(self, name: str, across: Part, along: Part, times: Floats | int) -> None:
        """Count a read as a copy, unless it takes the tensor whole."""
        if across.axis is not None or along.axis is not None:
            size = self.profile.graph.tensors[name].bytes * across.widest
            self._copied[along.place - self._origin] += size * times * along.share
            self._nodes += self.bands.count * times * (along.share > 0)

    def _spare_copies(self, name: str, across: Part, along: Part) -> None:
        """Now that its maker is in the cut, a read of just what that makes needs no copy; others need a trim too."""
        for wide, long in zip(self.bands.readers[name], self.strips.readers[name], strict=True):
            same = (long.start == along.start) & (long.stop == along.stop) & (wide.widest == across.widest)
            self._copy(name, wide, long, -1.0 * same)
            if along.axis is not None:
                self._nodes += self.bands.count * 1.5 * (~same & (long.share > 0))


def _rounding(size: int, pieces: int, alignment: int) -> int:
    """What aligning adds to a tensor that waits in pieces to be joined. It matters only if they are tiny."""
    each = size // pieces
    return pieces * (-each % alignment) if pieces > 1 and each < 4 * alignment else 0


def _gone(readers: list[Part], in_strips: bool) -> Floats:
    """The share of a tensor that can be let go after each turn: none until all is read, if it is one piece."""
    share = readers[0].rest / readers[0].size
    for part in readers[1:]:
        share = np.minimum(share, part.rest / part.size)
    return share if in_strips else np.floor(share)
