"""Writing the nodes that run a cut piece by piece."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import onnx

from hmsched.graph.window import Span
from hmsched.rewrite.tiling.editor import Editor
from hmsched.rewrite.tiling.operators import can_slice
from hmsched.rewrite.tiling.preparation import unread
from hmsched.rewrite.tiling.profile import Profile
from hmsched.rewrite.tiling.rules import SUMMED, Box, Changes, whole_box
from hmsched.rewrite.tiling.trace import Bands, Cut, Part, Strips


class _Piece(NamedTuple):
    name: str
    box: Box


def apply_cuts(profile: Profile, cuts: Iterable[Cut]) -> onnx.ModelProto:
    """The profile's model with these cuts made, and its nodes in the order that they were chosen for."""
    editor, nodes = Editor(profile.model), profile.model.graph.node
    constants, place = _Constants(profile, editor), 0
    for cut in cuts:
        editor.nodes += [nodes[stage.node.position] for stage in profile.stages[place : cut.start]]
        _Cutter(profile, cut, editor, constants).write()
        place = cut.stop
    editor.nodes += [nodes[stage.node.position] for stage in profile.stages[place:]]
    steps = {stage.node.position for stage in profile.stages}
    editor.nodes += [node for position, node in enumerate(nodes) if position not in steps]
    return editor.finish(unread(profile.graph))


def _cropped(editor: Editor, stem: str, piece: _Piece, box: Box) -> _Piece:
    spans = {
        axis: Span(wanted.start - held.start, wanted.stop - held.start)
        for axis, (held, wanted) in enumerate(zip(piece.box, box, strict=True))
        if held != wanted
    }
    return _Piece(editor.add_slice(piece.name, spans, editor.fresh(stem)), box) if spans else piece


def _with(box: Box, axis: int | None, span: Span) -> Box:
    return box if axis is None or axis == SUMMED else (*box[:axis], span, *box[axis + 1 :])


def _span(part: Part, turn: int) -> Span:
    return Span(int(part.start[turn]), int(part.stop[turn]))


class _Constants:
    """Pieces of constants, each cut once by nodes that a runtime folds: the weights themselves are never read."""

    def __init__(self, profile: Profile, editor: Editor) -> None:
        self.graph, self.editor = profile.graph, editor
        self.dequantisers = {n.output[0]: n for n in profile.model.graph.node if n.op_type == "DequantizeLinear"}
        self.known: dict[tuple[str, Box], str] = {}

    def piece(self, name: str, box: Box) -> str:
        if (name, box) not in self.known:
            whole = _Piece(name, whole_box(self.graph.constants[name].shape))
            quantised = box != whole.box and self._dequantised_piece(name, box)
            self.known[name, box] = quantised or _cropped(self.editor, name, whole, box).name
        return self.known[name, box]

    def _dequantised_piece(self, name: str, box: Box) -> str | None:
        """Quantised weights are cut before they become floats, so that their reader still runs on integers."""
        node = self.dequantisers.get(name)
        if node is None:
            return None
        stored, *factors = (self.graph.constants[other] for other in node.input if other)
        attributes = {attribute.name: attribute.i for attribute in node.attribute}
        if attributes.get("block_size") or not can_slice(stored):
            return None
        inputs = [
            f.name if f.shape in ((), (1,)) else self.piece(f.name, (box[attributes.get("axis", 1)],)) for f in factors
        ]
        return self.editor.add_like(node, [self.piece(stored.name, box), *inputs], self.editor.fresh(name))


class _Cutter:
    """Writes one cut: for each band, for each turn of its strips, each stage that has something to make."""

    def __init__(self, profile: Profile, cut: Cut, editor: Editor, constants: _Constants) -> None:
        self.profile, self.cut, self.editor, self.constants = profile, cut, editor, constants
        self.bands = Bands(profile, cut.stop, cut.band_axis, cut.bands)
        self.strips = Strips(profile, cut.stop, cut.strip_axis, [cut.strips])
        self.bands.reach(cut.start)
        self.strips.reach(cut.start)
        self.held: dict[str, list[_Piece]] = {}  # what the present band has of each tensor
        self.moving: dict[str, int] = {}  # the axis of those that are let go strip by strip
        self.results: dict[int, dict[int, list[_Piece]]] = defaultdict(dict)  # by place and band

    def write(self) -> None:
        if self.cut.divides_inputs:
            self._divide_inputs()
        for band in range(self.cut.bands):
            for turn in range(len(self.strips.progress)):
                for place in range(self.cut.start, self.cut.stop):
                    if self.bands.made[place].share[band] and self.strips.made[place].share[turn]:
                        self._run(place, band, turn)
            self.held.clear()
        # Joining what the caller owns frees its pieces, which makes room for the rest.
        owned = {name for name, tensor in self.profile.placed.items() if tensor.offset is None}
        for place in sorted(self.results, key=lambda place: self.profile.stages[place].output.name not in owned):
            self._join_result(place)

    def _divide_inputs(self) -> None:
        inner = {stage.output.name for stage in self.profile.stages[self.cut.start : self.cut.stop]}
        for name, readers in self.strips.readers.items():
            if name not in inner and (axis := self.strips.dividing_axis(name, self.cut.start)) is not None:
                whole = self._whole(name)
                edges = sorted({0, readers[0].size, *self.strips.rest_of(name).tolist()})
                boxes = (_with(whole.box, axis, Span(*pair)) for pair in pairwise(edges))
                self.held[name], self.moving[name] = [_cropped(self.editor, name, whole, box) for box in boxes], axis

    def _whole(self, name: str) -> _Piece:
        return _Piece(name, whole_box(self.profile.graph.tensor(name).shape if name else ()))

    def _box(self, name: str, across: Part | None, along: Part | None, band: int, turn: int) -> Box:
        box = self._whole(name).box
        for part, index in ((across, band), (along, turn)):
            box = _with(box, part.axis, _span(part, index)) if part else box
        return box

    def _run(self, place: int, band: int, turn: int) -> None:
        stage, across, along = self.profile.stages[place], self.bands.made[place], self.strips.made[place]
        name, summed = stage.output.name, across.axis == SUMMED
        box = self._box(name, across, along, band, turn)
        boxes = [
            self._box(source, self.bands.read[place].get(slot), self.strips.read[place].get(slot), band, turn)
            for slot, source in enumerate(stage.node.inputs)
        ]
        piece = self._compute(place, turn, box, boxes, later_term=summed and band > 0)
        self.held.setdefault(name, []).append(piece)
        if not self.strips.leaves(place):
            if along.axis is not None:
                self.moving[name] = along.axis
        elif summed:
            self._accumulate(place, piece, band)
        else:
            own = self.bands.own_span(place, band)
            if own.length > 0:
                kept = _cropped(self.editor, name, piece, _with(box, across.axis, own))
                self.results[place].setdefault(band, []).append(kept)

    def _compute(self, place: int, turn: int, box: Box, boxes: Sequence[Box], later_term: bool) -> _Piece:
        stage = self.profile.stages[place]
        assert stage.rule
        node, name = stage.node, stage.output.name
        # A Concat has nothing to do with the inputs that lie outside the box.
        slots = [slot for slot, own in enumerate(boxes) if node.op != "Concat" or all(s.length > 0 for s in own)]
        needs = [(node.inputs[slot], boxes[slot]) for slot in slots]
        if later_term and stage.rule.addend is not None:
            del needs[stage.rule.addend :]
        sources = [source for source, _ in dict.fromkeys(needs)]
        found = {need: self._read(*need, place, turn, sources.count(need[0]) > 1) for need in dict.fromkeys(needs)}
        inputs = [found[need] for need in needs]
        if node.op == "Concat" and len(inputs) == 1:
            return _Piece(inputs[0], box)
        changes = stage.rule.restate(box, boxes) if stage.rule.axes else Changes()
        for slot, values in changes.inputs.items():
            inputs += [""] * (slot + 1 - len(inputs))
            inputs[slot] = "" if values is None else self.editor.integers(values)
        original = self.profile.model.graph.node[node.position]
        made = self.editor.add_like(original, inputs, self.editor.fresh(name), changes.attributes, changes.op)
        return _cropped(self.editor, name, _Piece(made, changes.made or box), box)

    def _read(self, name: str, box: Box, place: int, turn: int, repeated: bool) -> str:
        """Put a box together from the pieces that are held, and keep of these only what is still needed."""
        if name not in self.profile.graph.tensors:
            return name and self.constants.piece(name, box)
        pieces = self.held.get(name) or [self._whole(name)]
        pieces = pieces[-1:] if name in self.strips.remade else pieces
        overlaps = (
            tuple(Span(max(a[0], b[0]), min(a[1], b[1])) for a, b in zip(p.box, box, strict=True)) for p in pieces
        )
        parts = [
            _cropped(self.editor, name, piece, overlap)
            for piece, overlap in zip(pieces, overlaps, strict=True)
            if all(span.length > 0 for span in overlap)
        ]
        if name not in self.moving or name in self.strips.remade:
            return self._joined(name, parts).name
        rest = self.strips.rest_at(name, turn, place if repeated else place + 1)
        # Trim before joining, when that frees a piece; else afterwards, when the joined copy can stand in for it.
        self._trim(name, rest, [piece for piece in self.held[name] if piece not in parts])
        joined = self._joined(name, parts)
        self._trim(name, rest, parts, joined)
        return joined.name

    def _trim(self, name: str, rest: int, chosen: Sequence[_Piece], source: _Piece | None = None) -> None:
        axis, kept = self.moving[name], []
        for piece in self.held[name]:
            span = piece.box[axis]
            if piece in chosen and span.start < rest < span.stop:
                piece = _cropped(self.editor, name, source or piece, _with(piece.box, axis, Span(rest, span.stop)))
            if span.stop > rest:
                kept.append(piece)
        self.held[name] = kept

    def _joined(self, stem: str, pieces: Sequence[_Piece], name: str | None = None) -> _Piece:
        """Pieces that follow one another along some axis, as one."""
        first, last = pieces[0].box, pieces[-1].box
        if len(pieces) == 1:
            return _Piece(self.editor.rename(pieces[0].name, name), first) if name else pieces[0]
        axis = next(axis for axis in range(len(first)) if first[axis] != last[axis])
        made = self.editor.add("Concat", [piece.name for piece in pieces], name or self.editor.fresh(stem), axis=axis)
        return _Piece(made, _with(first, axis, Span(first[axis].start, last[axis].stop)))

    def _accumulate(self, place: int, term: _Piece, band: int) -> None:
        sums = self.results[place].setdefault(0, [])
        if band:
            total = self.editor.fresh(self.profile.stages[place].output.name)
            term = _Piece(self.editor.add("Add", [sums.pop(0).name, term.name], total), term.box)
        sums.append(term)

    def _join_result(self, place: int) -> None:
        name, bands = self.profile.stages[place].output.name, list(self.results[place].values())
        self._joined(name, [self._joined(name, pieces) for pieces in bands] if len(bands) > 1 else bands[0], name)
