"""Trailing, nesting and updating: how the storages of a memory model may overlap, whatever the order."""

from collections.abc import Iterator
from functools import cached_property
from math import lcm
from typing import NamedTuple

from hmsched.memory.model import MemoryModel, in_place_storages
from hmsched.memory.nesting import nests_of
from hmsched.memory.sharing import Overlap
from hmsched.units import round_up

_MOST_PIECES = 256  # of one storage; a Concat of more counts as new bytes, and nests nothing


class Takeover(NamedTuple):
    """A step's output may use the bytes of an input that dies there. Both are storages."""

    output: int
    input: int
    distance: int  # the output starts this far below the input,
    period: int | None  # or any multiple of this further; None if only that very place is safe


class Nesting(NamedTuple):
    """The storage `part` may lie inside `whole`, `start` bytes from its beginning."""

    whole: int
    part: int
    start: int


class Piece(NamedTuple):
    """The bytes from `start` to `stop` of a storage are copies: of those of `origin`, which lie `shift` lower in it."""

    start: int
    stop: int
    origin: int
    shift: int


class Overlaps:
    """All distances are multiples of the alignment, since every tensor starts at an aligned offset."""

    def __init__(self, model: MemoryModel, alignment: int) -> None:
        self.model, self.alignment = model, alignment
        self._rules = model.sharing.overlap or Overlap()
        self.takeovers = [list(self._takeovers(step)) for step in range(len(model.uses))]
        self.nestings: list[Nesting] = []
        # What each storage holds, traced back through the copies that can nest.
        self.pieces = [[Piece(0, storage.bytes, index, 0)] for index, storage in enumerate(model.storages)]
        for step, node in enumerate(model.graph.nodes):
            if node.kind in self._rules.nesters:
                self._nest(step)
        self.nested_storages = sorted({index for nesting in self.nestings for index in (nesting.whole, nesting.part)})

    def __bool__(self) -> bool:
        """Whether there is anything here that the model itself does not allow."""
        return bool(self.nestings) or any(
            takeover.period or takeover.input not in use.overwritable
            for use, takeovers in zip(self.model.uses, self.takeovers, strict=True)
            for takeover in takeovers
        )

    @cached_property
    def holders_by_origin(self) -> dict[int, list[int]]:
        """For each storage whose bytes are copied, all that hold some of them."""
        holders: dict[int, list[int]] = {}
        for index in self.nested_storages:
            for origin in dict.fromkeys(piece.origin for piece in self.pieces[index]):
                holders.setdefault(origin, []).append(index)
        return holders

    def agreeing_shifts(self, storage: int, other: int) -> list[int]:
        """The places, from `storage`'s start, at which `other` would overlap it only where both hold the same."""
        theirs: dict[int, list[int]] = {}
        for piece in self.pieces[other]:
            theirs.setdefault(piece.origin, []).append(piece.shift)
        shifts = {piece.shift - shift for piece in self.pieces[storage] for shift in theirs.get(piece.origin, ())}
        return [shift for shift in sorted(shifts) if self._agree(storage, other, shift)]

    def _agree(self, storage: int, other: int, shift: int) -> bool:
        start = max(0, shift)
        stop = min(self.model.storages[storage].bytes, shift + self.model.storages[other].bytes)
        mine, theirs = self._copy(storage, start, stop, 0), self._copy(other, start - shift, stop - shift, 0)
        return start < stop and mine == theirs

    def _takeovers(self, step: int) -> Iterator[Takeover]:
        model, node = self.model, self.model.graph.nodes[step]
        storages, storage_of = model.storages, model.storage_of
        outputs = [index for index in model.uses[step].makes if storages[index].bytes]
        inputs = [index for index in model.uses[step].reads if storages[index].can_die and storages[index].bytes]
        if not outputs or not inputs:
            return
        for index in in_place_storages(model.graph, node, model.sharing, storage_of, may_update=True):
            if index in inputs:
                yield Takeover(outputs[0], index, 0, None)
        trails = {(storage_of[trail.output], trail.input): trail for trail in self._rules.trails(model.graph, node)}
        for output in outputs if trails else ():
            for index in inputs:
                # The node may read one storage under several names, and each must be safe.
                names = [name for name in node.reads if storage_of[name] == index]
                if all((output, name) in trails for name in names):
                    period = lcm(self.alignment, *(trails[output, name].period for name in names))
                    distance = round_up(max(trails[output, name].distance for name in names), period)
                    if distance < storages[output].bytes:
                        yield Takeover(output, index, distance, period)

    def _nest(self, step: int) -> None:
        storage_of, made = self.model.storage_of, self.model.uses[step].makes
        nests = nests_of(self.model.graph, self.model.graph.nodes[step])
        nestings = [Nesting(storage_of[nest.whole], storage_of[nest.part], nest.start) for nest in nests]
        nestings = [
            nesting
            for nesting in nestings
            if nesting.start % self.alignment == 0 and self._can_nest(nesting.whole) and self._can_nest(nesting.part)
        ]
        if nestings and nestings[0].whole in made:
            if sum(len(self.pieces[nesting.part]) for nesting in nestings) > _MOST_PIECES:
                return
            self.pieces[nestings[0].whole] = self._joined(nestings)
        else:
            for whole, part, start in nestings:
                self.pieces[part] = self._copy(whole, start, start + self.model.storages[part].bytes, 0)
        self.nestings += nestings

    def _can_nest(self, index: int) -> bool:
        """An input that is kept stays apart from everything, so that a target can move it."""
        storage = self.model.storages[index]
        return storage.bytes > 0 and not (storage.pinned and storage.maker < 0)

    def _joined(self, nestings: list[Nesting]) -> list[Piece]:
        """What the result of a Concat holds: its nested parts, and bytes of its own between them."""
        whole, pieces, end = nestings[0].whole, [], 0
        for _, part, start in nestings:
            pieces += self._copy(whole, end, start, end)
            end = start + self.model.storages[part].bytes
            pieces += self._copy(part, 0, end - start, start)
        return _merged(pieces + self._copy(whole, end, self.model.storages[whole].bytes, end))

    def _copy(self, index: int, start: int, stop: int, to: int) -> list[Piece]:
        """The pieces of a storage between `start` and `stop`, moved so that they begin at `to`."""
        move = to - start
        return [
            Piece(max(piece.start, start) + move, min(piece.stop, stop) + move, piece.origin, piece.shift + move)
            for piece in self.pieces[index]
            if max(piece.start, start) < min(piece.stop, stop)
        ]


def _merged(pieces: list[Piece]) -> list[Piece]:
    """Neighbours that are also neighbours in their origin become one, so that equal contents are equal lists."""
    merged = pieces[:1]
    for piece in pieces[1:]:
        if (piece.origin, piece.shift) == (merged[-1].origin, merged[-1].shift):
            merged[-1] = merged[-1]._replace(stop=piece.stop)
        else:
            merged.append(piece)
    return merged
