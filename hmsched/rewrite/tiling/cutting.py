"""Writing the nodes that run a cascade piece by piece."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from hmsched.graph import Graph, ops
from hmsched.graph.edit import Box, Editor, box_shape, whole_box
from hmsched.graph.specs import is_dequantiser, spec_of
from hmsched.graph.window import Span
from hmsched.rewrite.tiling.preparation import only_copies
from hmsched.rewrite.tiling.profile import Profile, Stage
from hmsched.rewrite.tiling.rules import SUMMED, scaling_slots
from hmsched.rewrite.tiling.schedule import Bands, Cascade, Part, Strips


class _Piece(NamedTuple):
    """A tensor of the new graph that holds a box of one of the old."""

    name: str
    box: Box


def tile(profile: Profile, cascades: Iterable[Cascade]) -> Graph:
    """The profile's graph with these cascades written out, and its nodes in the order that they were chosen for."""
    editor, position = Editor(profile.graph, profile.dialect), 0
    constants = _Constants(editor)
    for cascade in cascades:
        for stage in profile.stages[position : cascade.start]:
            editor.keep(stage.node)
        _Cutter(profile, cascade, editor, constants).write()
        position = cascade.stop
    for stage in profile.stages[position:]:
        editor.keep(stage.node)
    return editor.finish()


def _cropped(editor: Editor, piece: _Piece, box: Box) -> _Piece:
    if box == piece.box:
        return piece
    pairs = zip(piece.box, box, strict=True)
    inside = tuple(Span(wanted.start - held.start, wanted.stop - held.start) for held, wanted in pairs)
    return _Piece(editor.slice(piece.name, inside), box)


def _narrowed(box: Box, axis: int | None, span: Span) -> Box:
    return box if axis is None or axis == SUMMED else (*box[:axis], span, *box[axis + 1 :])


def _intersection(first: Box, second: Box) -> Box | None:
    box = tuple(Span(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True))
    return box if all(span.start < span.stop for span in box) else None


class _Constants:
    """Pieces of constants, each cut once."""

    def __init__(self, editor: Editor) -> None:
        self.graph, self.editor = editor.graph, editor
        self.known: dict[tuple[str, Box], str] = {}

    def piece(self, name: str, box: Box) -> str:
        if (name, box) not in self.known:
            is_whole = box == whole_box(self.graph.constants[name].shape)
            self.known[name, box] = name if is_whole else self._cut(name, box)
        return self.known[name, box]

    def _cut(self, name: str, box: Box) -> str:
        """Quantised weights are cut before they become floats, so that their reader still runs on integers."""
        graph, maker = self.graph, self.graph.constant_makers.get(name)
        spec = spec_of(graph, maker) if maker else None
        if not (maker and spec and is_dequantiser(spec) and self.editor.dialect.can_slice(spec.x.tensor, True)):
            return self.editor.slice(name, box)
        assert spec.x.scaling is not None
        inputs = list(maker.inputs)
        inputs[spec.x.slot] = self.piece(spec.x.name, box)
        for slot in scaling_slots(spec.x):
            if graph.constants[inputs[slot]].shape not in ((), (1,)):
                inputs[slot] = self.piece(inputs[slot], (box[spec.x.scaling.axis],))
        output = self.editor.piece_of(name, box_shape(box))
        self.editor.copy_node(maker, inputs, output)
        return output.name


class _Cutter:
    """Writes one cascade: for each band, for each turn of its strips, each stage that has something to make."""

    def __init__(self, profile: Profile, cascade: Cascade, editor: Editor, constants: _Constants) -> None:
        self.profile, self.cascade, self.editor, self.constants = profile, cascade, editor, constants
        self.bands = Bands(profile, cascade.stop, cascade.band_axis, cascade.bands).reach(cascade.start)
        self.strips = Strips(profile, cascade.stop, cascade.strip_axis, [cascade.strips]).reach(cascade.start)
        self.wholes: dict[str, _Piece] = {}
        self.held: dict[str, list[_Piece]] = {}  # what the present band has of each tensor
        self.line_buffers: dict[str, int] = {}  # the axis of those that are let go strip by strip
        self.results: dict[int, dict[int, list[_Piece]]] = defaultdict(dict)  # by position and band

    def write(self) -> None:
        cascade, stages = self.cascade, self.profile.stages
        if cascade.divides_inputs:
            self._divide_inputs()
        for band in range(cascade.bands):
            for turn in range(len(self.strips.progress)):
                for position in range(cascade.start, cascade.stop):
                    if self.bands.made[position].busy[band] and self.strips.made[position].busy[turn]:
                        self._run(position, band, turn)
            self.held.clear()
        # Joining what the caller owns frees its pieces, which makes room for the rest.
        for position in sorted(self.results, key=lambda position: not stages[position].external):
            self._join_result(position)

    def _divide_inputs(self) -> None:
        inner = {stage.output.name for stage in self.profile.stages[self.cascade.start : self.cascade.stop]}
        for name, readers in self.strips.readers.items():
            axis = None if name in inner else self.strips.dividing_axis(name, self.cascade.start)
            if axis is not None:
                whole = self._whole(name)
                edges = sorted({0, readers[0].size, *self.strips.rest_of(name).tolist()})
                boxes = (_narrowed(whole.box, axis, Span(*pair)) for pair in pairwise(edges))
                self.held[name] = [_cropped(self.editor, whole, box) for box in boxes]
                self.line_buffers[name] = axis

    def _whole(self, name: str) -> _Piece:
        if name not in self.wholes:
            self.wholes[name] = _Piece(name, whole_box(self.profile.graph.tensor(name).shape if name else ()))
        return self.wholes[name]

    def _box(self, name: str, across: Part | None, along: Part | None, band: int, turn: int) -> Box:
        box = self._whole(name).box
        for part, index in ((across, band), (along, turn)):
            if part and part.axis is not None:
                box = _narrowed(box, part.axis, part.span(index))
        return box

    def _run(self, position: int, band: int, turn: int) -> None:
        stage, across, along = self.profile.stages[position], self.bands.made[position], self.strips.made[position]
        name, is_term = stage.output.name, across.axis == SUMMED
        box = self._box(name, across, along, band, turn)
        boxes = [
            self._box(source, self.bands.read[position].get(slot), self.strips.read[position].get(slot), band, turn)
            for slot, source in enumerate(stage.node.inputs)
        ]
        inputs = self._inputs(position, turn, boxes, takes_bias=not is_term or band == 0)
        piece = self._compute(stage, inputs, box, boxes)
        self.held.setdefault(name, []).append(piece)
        if not self.strips.leaves(position):
            if along.axis is not None:
                self.line_buffers[name] = along.axis
        elif is_term:
            self._accumulate(position, piece, band)
        elif (span := self.bands.result_span(position, band)).length > 0:
            kept = _cropped(self.editor, piece, _narrowed(box, across.axis, span))
            self.results[position].setdefault(band, []).append(kept)

    def _inputs(self, position: int, turn: int, boxes: Sequence[Box], takes_bias: bool) -> list[str]:
        """The tensors that hold these boxes of the stage's inputs."""
        stage = self.profile.stages[position]
        assert stage.rule
        needs = list(zip(stage.node.inputs, boxes, strict=True))
        if isinstance(stage.spec, ops.Concat):  # it has nothing to do with the inputs that lie outside its box
            needs = [(name, box) for name, box in needs if all(span.length > 0 for span in box)]
        if not takes_bias:
            needs = needs[: stage.rule.bias_slot]
        distinct = list(dict.fromkeys(needs))
        names = [name for name, _ in distinct]
        # A tensor of which the stage reads two boxes must not be trimmed after the first.
        found = {
            (name, box): self._read(name, box, turn, position if names.count(name) > 1 else position + 1)
            for name, box in distinct
        }
        return [found[need] for need in needs]

    def _compute(self, stage: Stage, inputs: list[str], box: Box, boxes: Sequence[Box]) -> _Piece:
        assert stage.rule
        editor, restate = self.editor, stage.rule.restate if stage.rule.axes else None
        spec, made = restate(box, boxes) if restate else (stage.spec, box)
        if isinstance(spec, ops.Concat | ops.Pad | ops.Slice) and self._is_copy(spec, inputs, made):
            return _cropped(editor, _Piece(inputs[0], made), box)
        output = editor.piece_of(stage.output.name, box_shape(made))
        if restate:
            editor.dialect.restate(editor, stage.node, spec, inputs, output)
        else:
            editor.copy_node(stage.node, inputs, output)
        return _cropped(editor, _Piece(output.name, made), box)

    def _is_copy(self, spec: ops.Spec, inputs: Sequence[str], made: Box) -> bool:
        """Whether this piece of the result is just what was read."""
        given = self.editor.tensor(inputs[0])
        if given.shape != box_shape(made) or self.editor.is_constant(given.name):
            return False
        if isinstance(spec, ops.Concat) and len(inputs) > 1:
            return False
        operand = ops.Operand(replace(given, shape=spec.y.shape), 0, given.quantisation)
        return only_copies(replace(spec, inputs=(operand,)))

    def _read(self, name: str, box: Box, turn: int, next_position: int) -> str:
        """Put a box together from the pieces that are held, and keep of these only what is still needed."""
        if name not in self.profile.graph.tensors:
            return name and self.constants.piece(name, box)
        pieces = self.held.get(name) or [self._whole(name)]
        if name in self.strips.remade:
            pieces = pieces[-1:]
        overlaps = ((piece, _intersection(piece.box, box)) for piece in pieces)
        parts = [_cropped(self.editor, piece, overlap) for piece, overlap in overlaps if overlap is not None]
        if name not in self.line_buffers or name in self.strips.remade:
            return self._join(parts).name
        rest = self.strips.rest_at(name, turn, next_position)
        # Trim before joining, when that frees a piece; else afterwards, when the joined copy can stand in for it.
        self._trim(name, rest, [piece for piece in self.held[name] if piece not in parts])
        joined = self._join(parts)
        self._trim(name, rest, parts, joined)
        return joined.name

    def _trim(self, name: str, rest: int, chosen: Sequence[_Piece], source: _Piece | None = None) -> None:
        """Drop the pieces that end before the index `rest`, and cut the `chosen` ones back to it."""
        axis, kept = self.line_buffers[name], []
        for piece in self.held[name]:
            span = piece.box[axis]
            if piece in chosen and span.start < rest < span.stop:
                piece = _cropped(self.editor, source or piece, _narrowed(piece.box, axis, Span(rest, span.stop)))
            if span.stop > rest:
                kept.append(piece)
        self.held[name] = kept

    def _join(self, pieces: Sequence[_Piece], name: str | None = None) -> _Piece:
        """Pieces that follow one another along some axis, as one. With a `name`, they make up that tensor."""
        first, last = pieces[0].box, pieces[-1].box
        if len(pieces) == 1:
            if name:
                self.editor.stand_for(pieces[0].name, name)
            return pieces[0]
        most = self.profile.most_concat_inputs
        if most and len(pieces) > most:
            groups = -(-len(pieces) // most)
            edges = [len(pieces) * group // groups for group in range(groups + 1)]
            return self._join([self._join(pieces[start:stop]) for start, stop in pairwise(edges)], name)
        axis = next(axis for axis in range(len(first)) if first[axis] != last[axis])
        joined = self.editor.concat([piece.name for piece in pieces], axis, name)
        return _Piece(joined, _narrowed(first, axis, Span(first[axis].start, last[axis].stop)))

    def _accumulate(self, position: int, term: _Piece, band: int) -> None:
        sums = self.results[position].setdefault(0, [])
        if band:
            term = _Piece(self.editor.add(sums.pop(0).name, term.name), term.box)
        sums.append(term)

    def _join_result(self, position: int) -> None:
        bands = list(self.results[position].values())
        pieces = [self._join(strips) for strips in bands] if len(bands) > 1 else bands[0]
        self._join(pieces, self.profile.stages[position].output.name)
