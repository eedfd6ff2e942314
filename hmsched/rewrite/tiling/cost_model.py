"""What a cascade would need, reckoned from its schedules without writing a node."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hmsched.rewrite.tiling.rules import SUMMED
from hmsched.rewrite.tiling.schedule import Bands, Cascade, Floats, Part, Strips

_TRIMS = 1.5  # nodes that keep a line buffer, for each read of it, besides the one that joins its pieces
_FILTER_PIECE_COPIES = 2  # a piece with its own share of the weights has the overhead of so many copies, at most


class Candidate(NamedTuple):
    """A cascade with its price."""

    peak_bytes: int
    extra_multiplications: int
    extra_nodes: int
    overhead_bytes: int  # what its nodes add to the RAM beside the arena
    cascade: Cascade


class _Result(NamedTuple):
    """A tensor that waits in pieces until the cascade ends."""

    bytes: int
    bands: int
    most_strips: int


class CostModel:
    """The bytes at every stage and turn of the widest band, for a cascade that grows backwards a stage at a time."""

    def __init__(self, bands: Bands, strips: Strips, longest: int) -> None:
        self.profile, self.bands, self.strips = bands.profile, bands, strips
        self.start = self.stop = bands.stop
        self.work = 0  # stages taken in and cascades priced, which take about equally long
        self.least_bytes = 0.0  # what the cascade needs however much it grows, as far as is known
        self._origin = self.stop - longest  # the position of the tables' first row
        turns = len(strips.progress)
        # Bytes by stage and turn. `copied` is what a stage's reads put together, and `padded` a further copy of that.
        tables = np.zeros((5, longest, turns), np.float32)
        self._made, self._freed, self._copied, self._padded, self._scratch = tables
        self._pads = False
        self._in_place = np.zeros((longest, 1), bool)
        # By turn: bytes from earlier turns and bands, the stages' own nodes, the nodes that only copy, and their price.
        self._carried, self._pieces, self._copies, self._overhead, self._multiplications = np.zeros((5, turns))
        self._plain_multiplications = 0
        self._fixed_overhead_bytes = 0
        self._joining_bytes = 0  # of the largest result that is copied to be joined
        self._external_bytes = 0  # of the results that end up outside the arena
        self._results: list[_Result] = []
        self._inputs: set[str] = set()

    @property
    def extra_multiplications(self) -> Floats:
        """For each count of strips. An error of rounding counts as none."""
        extra = np.add.reduceat(self._multiplications, self.strips.firsts) - self._plain_multiplications
        return np.where(extra > self._plain_multiplications * 1e-9, extra, 0)

    @property
    def cuts_an_input(self) -> bool:
        """Whether growing further could put an earlier stage into pieces."""
        schedules = (self.bands, self.strips)
        parts = (part for schedule in schedules for name in self._inputs for part in schedule.readers[name])
        return any(part.axis is not None and part.position >= self.start for part in parts)

    def grow(self) -> bool:
        """Take in one more stage, if it can be."""
        position = self.start - 1
        stage = self.profile.stages[position]
        if stage.rule is None:
            return False
        across, along = self.bands.reach(position).made[position], self.strips.reach(position).made[position]
        if across.axis is not None and across.axis == along.axis:
            return False
        self.start, self.work = position, self.work + 1
        row, name = self._row(position), stage.output.name
        self._in_place[row] = stage.in_place
        self._add_pieces(position, across, along)
        if stage.scratch_bytes:
            self._scratch[row] += self._scratch_bytes(position, across, along)
        self._add_output(position, across, along)
        if name in self._inputs:
            self._inputs.remove(name)
            self._spare_copies(name, across, along)
        for slot, source in enumerate(stage.node.inputs):
            if source in stage.node.reads:
                self._inputs.add(source)
                self._copy(source, self.bands.read[position][slot], self.strips.read[position][slot], 1)
        return True

    def candidates(self, most_bytes: int) -> Iterator[Candidate]:
        """The cascade as it is now, for each count of strips, with its inputs left whole and divided."""
        profile, strips = self.profile, self.strips
        live_bytes = profile.between[self.start]
        ending_bytes = profile.between[self.stop] + max(self._joining_bytes, self._external_bytes)
        freed = {name: profile.freed_bytes(name, self.start, self.stop) for name in sorted(self._inputs)}
        dying = {name: size for name, size in freed.items() if size and self.bands.count == 1}
        axes = {name: axis for name in dying if (axis := strips.dividing_axis(name, self.start)) is not None}
        for divided in ({}, axes) if axes else ({},):
            peaks = self._peaks(dying, divided)
            self.work += 1 + len(dying) // 4
            if not divided:
                self.least_bytes = max(peaks.min(), ending_bytes)
            tensors = profile.graph.tensors
            copied = (dying[name] for name, axis in divided.items() if not profile.can_nest(tensors[name], axis))
            least_bytes = max(live_bytes + max(copied, default=0), ending_bytes)
            if least_bytes <= most_bytes and peaks.min() + live_bytes <= most_bytes:
                yield from self._priced(np.maximum(peaks + live_bytes, least_bytes), len(divided), most_bytes)

    def _row(self, position: int) -> int:
        """A stage's row in the tables. The stages of a fused step share one, since they need their tensors at once."""
        return min(self.profile.stages[position].step_end, self.stop - 1) - self._origin

    def _priced(self, peaks: Floats, divided: int, most_bytes: int) -> Iterator[Candidate]:
        profile, strips, bands = self.profile, self.strips, self.bands
        copies = np.add.reduceat(self._copies, strips.firsts) + strips.counts * divided + len(self._results)
        nodes = np.add.reduceat(self._pieces, strips.firsts) + copies - (self.stop - self.start)
        overheads = np.add.reduceat(self._overhead, strips.firsts) + copies * profile.copy_overhead_bytes
        columns = (strips.counts, peaks, self.extra_multiplications, nodes, overheads + self._fixed_overhead_bytes)
        for count, peak, multiplications, added, overhead in np.array(columns, np.int64).T.tolist():
            if peak <= most_bytes:
                peak += sum(_rounding_bytes(result, count, profile.alignment) for result in self._results)
                cascade = Cascade(self.start, self.stop, bands.axis, bands.count, strips.axis, count, divided > 0)
                yield Candidate(peak, multiplications, added, overhead, cascade)

    def _peaks(self, dying: dict[str, int], divided: dict[str, int]) -> Floats:
        """The most bytes above those live at the start, for each count of strips."""
        rows, strips = slice(self.start - self._origin, None), self.strips
        made, freed, copied, carried = self._made[rows], self._freed[rows], self._copied[rows], self._carried
        if dying:
            freed = freed.copy()
        for name, size in dying.items():
            readers = [part for part in strips.readers[name] if part.position >= self.start]
            gone = size * _share_gone(readers, name in divided)
            gone_before = strips.previous(gone)
            carried = carried - gone_before
            freed[self._row(readers[0].position) - rows.start] += gone - gone_before
        # A copy takes the place of what it was made from, and an output may take the place of either.
        reused = np.where(self._in_place[rows], freed + copied, np.minimum(freed, copied))
        during = copied + np.maximum(made - reused, 0)
        if self._pads:
            padded = self._padded[rows]
            apart = padded + np.maximum(copied - np.minimum(freed, copied), made - freed)
            during = np.where((padded > 0) & ~self._in_place[rows], np.maximum(copied, apart), during)
        during += self._scratch[rows]
        during[1:] += np.cumsum(made[:-1] - freed[:-1], axis=0)
        return np.maximum.reduceat(during.max(axis=0) + carried, strips.firsts)

    def _add_pieces(self, position: int, across: Part, along: Part) -> None:
        """Count the stage's nodes, their multiplications and their overhead."""
        stage, bands, strips = self.profile.stages[position], self.bands, self.strips
        axes, pieces = (bands.axes[position], strips.axes[position]), bands.count * along.busy
        self._pieces += pieces
        if stage.multiplications:
            self._multiplications += stage.multiplications * bands.work(position).sum() * strips.work(position)
            self._plain_multiplications += stage.multiplications
        if axes[0].needs_copy or axes[1].needs_copy:
            self._pads, slot = True, stage.spec.x.slot
            self._copies += pieces
            shares = bands.read[position][slot].widest * strips.read[position][slot].share
            self._padded[self._row(position)] = stage.spec.x.tensor.bytes * shares
        if axes[0].by_filter or axes[1].by_filter or across.axis == SUMMED:
            self._fixed_overhead_bytes += stage.sliced_bytes
        if stage.overhead_bytes:
            # Beyond a fixed part, the overhead grows with the number of filters.
            fixed = min(stage.overhead_bytes, _FILTER_PIECE_COPIES * self.profile.copy_overhead_bytes)
            share = (across.widest if axes[0].by_filter else 1) * (along.share if axes[1].by_filter else 1)
            self._overhead += pieces * (fixed + (stage.overhead_bytes - fixed) * share)
            self._fixed_overhead_bytes -= stage.overhead_bytes

    def _scratch_bytes(self, position: int, across: Part, along: Part) -> Floats:
        """Scratch that is far smaller than the output is a kernel's fixed need, such as a few windows."""
        stage = self.profile.stages[position]
        if stage.multiplications and 2 * stage.scratch_bytes < stage.output.bytes:
            return np.where(along.busy, float(stage.scratch_bytes), 0.0)
        return stage.scratch_bytes * across.widest * along.share

    def _add_output(self, position: int, across: Part, along: Part) -> None:
        stage, strips, row = self.profile.stages[position], self.strips, self._row(position)
        whole_bytes = 0 if stage.fused else stage.output.bytes
        band_bytes, readers = whole_bytes * across.widest, strips.readers[stage.output.name]
        if strips.leaves(position):
            self._add_result(position, whole_bytes, across, along)
        if across.axis == SUMMED:
            self._carried += whole_bytes
            self._scratch[row] += whole_bytes * along.share
            self._copies += self.bands.count * along.busy
            return
        self._made[row] += band_bytes * along.share
        if strips.leaves(position):
            self._carried += whole_bytes * (1 - 1 / self.bands.count) + band_bytes / along.size * along.start
        elif stage.output.name in strips.remade:
            self._freed[self._row(readers[0].position)] += band_bytes * along.share
        else:
            gone = np.minimum(_share_gone(readers, along.axis is not None), along.stop / along.size)
            gone_before = strips.previous(gone)
            self._freed[self._row(readers[0].position)] += band_bytes * (gone - gone_before)
            self._carried += band_bytes * (along.start / along.size - gone_before)

    def _add_result(self, position: int, whole_bytes: int, across: Part, along: Part) -> None:
        stage, is_banded = self.profile.stages[position], across.axis not in (None, SUMMED)
        bands = self.bands.count if is_banded else 1
        self._results.append(_Result(whole_bytes, bands, along.size))
        if stage.external:
            self._external_bytes += whole_bytes
        elif is_banded or along.axis is not None:
            nests = self.profile.can_nest(stage.output, across.axis if is_banded else along.axis)
            inner_bytes = whole_bytes // bands if is_banded and along.axis is not None else 0
            self._joining_bytes = max(self._joining_bytes, inner_bytes if nests else whole_bytes)

    def _copy(self, name: str, across: Part, along: Part, times: Floats | int) -> None:
        """Count a read as a copy, unless it takes the tensor whole."""
        if across.axis is None and along.axis is None:
            return
        tensor = self.profile.graph.tensors[name]
        self._copies += self.bands.count * times * along.busy
        if not all(self.profile.can_nest(tensor, part.axis) for part in (across, along) if part.axis is not None):
            self._copied[self._row(along.position)] += tensor.bytes * across.widest * times * along.share

    def _spare_copies(self, name: str, across: Part, along: Part) -> None:
        """With its maker in the cascade, a read of just what that makes needs no copy. Others need a trim too."""
        for wide, long in zip(self.bands.readers[name], self.strips.readers[name], strict=True):
            same = (long.start == along.start) & (long.stop == along.stop) & (wide.widest == across.widest)
            self._copy(name, wide, long, -1.0 * same)
            if along.axis is not None:
                self._copies += self.bands.count * _TRIMS * (~same & long.busy)


def _rounding_bytes(result: _Result, strips: int, alignment: int) -> int:
    """What aligning adds to a tensor that waits in pieces to be joined. It matters only if they are tiny."""
    pieces = result.bands * min(strips, result.most_strips)
    each = result.bytes // pieces
    return pieces * (-each % alignment) if pieces > 1 and each < 4 * alignment else 0


def _share_gone(readers: list[Part], in_strips: bool) -> Floats:
    """The share of a tensor that can be let go after each turn: none until all is read, if it is one piece."""
    share = readers[0].done
    for part in readers[1:]:
        share = np.minimum(share, part.done)
    return share if in_strips else np.floor(share)
