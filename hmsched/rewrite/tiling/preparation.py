"""A graph in the form that the tiler works on: the same results, with one output a node and no needless copies."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from hmsched.graph import Graph, Node, ops
from hmsched.graph.edit import Dialect, Editor, whole_box
from hmsched.graph.specs import is_dequantiser, spec_of
from hmsched.graph.window import Span
from hmsched.rewrite.tiling.operators import why_whole


def prepare(graph: Graph, dialect: Dialect, order: Iterable[int]) -> Graph:
    """The graph with its nodes in this order."""
    preparer = _Preparer(dialect.simplified(graph), dialect)
    for index in order:
        preparer.add(index)
    return preparer.editor.finish()


def only_copies(spec: ops.Spec) -> bool:
    """Whether the operator's result is its one input, unchanged."""
    if len(spec.inputs) != 1 or len(spec.outputs) != 1 or spec.activation or spec.x.scaling != spec.y.scaling:
        return False
    if isinstance(spec, ops.Pad):
        return not any(before or after for before, after in spec.amounts)
    if isinstance(spec, ops.Slice):
        return spec.x.shape == spec.y.shape and all(indices.step > 0 for indices in spec.ranges)
    return isinstance(spec, ops.Split | ops.Concat)


def named_but_unread(graph: Graph) -> set[str]:
    """Tensors that a node needs for their shape or type alone. They must be made whole, under their own names."""
    nodes = (*graph.nodes, *graph.constant_makers.values())
    names = {name for node in nodes for name in node.inputs if name not in node.reads}
    names.update(name for node in nodes for body in node.bodies for name in body.captured if name not in node.reads)
    return names & graph.tensors.keys()


class _Preparer:
    def __init__(self, graph: Graph, dialect: Dialect) -> None:
        self.graph, self.dialect, self.editor = graph, dialect, Editor(graph, dialect)
        self.specs = [spec_of(graph, node) for node in graph.nodes]
        self.required = graph.output_set | named_but_unread(graph)
        self.sources: dict[str, str] = {}  # what to read in place of a copy that is left out
        self.pads: dict[str, ops.Pad] = {}  # by their output: those that become their reader's own padding
        self.dequantisers: dict[str, Node] = {}  # by their output: those that wait for their readers
        self.dequantised: set[str] = set()

    def add(self, index: int) -> None:
        node, spec = self.graph.nodes[index], self.specs[index]
        if self._may_go(node):
            name = node.outputs[0]
            if only_copies(spec) and spec.x.name not in self.dequantisers:
                self.sources[name] = self._source(spec.x.name)
                return
            if isinstance(spec, ops.Pad) and self._folds(spec):
                self.pads[name] = spec
                return
            if is_dequantiser(spec) and self.dequantisers.keys().isdisjoint(node.reads):
                self.dequantisers[name] = node
                return
        sources = {name: self._source(name) for name in node.reads}
        if isinstance(spec, ops.Split) and self._can_slice(node, spec):
            self._split_into_slices(spec, sources[spec.x.name])
            return
        inputs = [sources.get(name, name) for name in node.inputs]
        if isinstance(spec, ops.Conv) and spec.x.name in self.pads:
            spec = _padded_by(spec, self.pads[spec.x.name])
            inputs[spec.x.slot] = self._source(spec.x.name)
            self.dialect.restate(self.editor, node, spec, inputs, spec.y.tensor)
        elif isinstance(spec, ops.Pool) and spec.ceil_mode and self._is_plain(node, spec):
            self._without_empty_windows(node, spec, inputs)
        else:
            self.editor.keep(node, sources)

    def _may_go(self, node: Node) -> bool:
        if len(node.outputs) != 1 or node.after or not node.reads:
            return False
        name = node.outputs[0]
        readers = [self.graph.nodes[reader] for reader in self.graph.readers[name]]
        is_plain = not self.graph.tensors[name].bounded and not any(reader.bodies for reader in readers)
        return bool(readers) and is_plain and name not in self.required

    def _is_plain(self, node: Node, spec: ops.Spec) -> bool:
        return not why_whole(self.graph, node, spec, self.dialect)

    def _source(self, name: str) -> str:
        """What a node reads for `name`. Each dequantises for itself, so that the floats live only for a moment."""
        node = self.dequantisers.get(name)
        if node is None:
            return self.sources.get(name, name)
        if name in self.dequantised:
            return self.editor.repeat(node, self.sources)[name]
        self.dequantised.add(name)
        self.editor.keep(node, self.sources)
        return name

    def _folds(self, pad: ops.Pad) -> bool:
        """Whether all the readers are convolutions that can pad for themselves."""
        quantisation = pad.x.tensor.quantisation
        zero = quantisation.zero_points[0] if quantisation else 0
        pads_zeros = pad.mode == "constant" and pad.value == zero and pad.value_operand is None
        if not pads_zeros or pad.x.scaling != pad.y.scaling or min(map(min, pad.amounts), default=0) < 0:
            return False
        return pad.x.name in self.graph.tensors and all(
            self._can_take(reader, pad) for reader in self.graph.readers[pad.y.name]
        )

    def _can_take(self, reader: int, pad: ops.Pad) -> bool:
        node, spec = self.graph.nodes[reader], self.specs[reader]
        if not isinstance(spec, ops.Conv) or node.reads != (pad.y.name,) or not self._is_plain(node, spec):
            return False
        is_data = spec.x.name == pad.y.name and node.inputs.count(pad.y.name) == 1
        # An operator that is given a zero point of its own pads with that.
        has_same_zero = spec.x.scaling == pad.y.scaling
        if not is_data or not has_same_zero or (spec.auto_padded and self.dialect.states_padding):
            return False
        if any(pad.amounts[axis] != (0, 0) for axis in (0, spec.channel_axis)):
            return False
        padded = _padded_by(spec, pad)
        reads_data = all(max(window.before, window.after) < window.reach for window in padded.windows)
        return reads_data and self.dialect.can_pad(padded)

    def _can_slice(self, node: Node, spec: ops.Split) -> bool:
        # A quantised Split is fused with the quantisers around it, and its slices would share one of them.
        is_quantised = spec.x.name in self.dequantisers
        tensors = (operand.tensor for operand in (spec.x, *spec.outputs))
        return node.reads == (spec.x.name,) and not is_quantised and all(map(self.dialect.can_slice, tensors))

    def _split_into_slices(self, spec: ops.Split, source: str) -> None:
        box, start = list(whole_box(spec.x.shape)), 0
        for part in spec.outputs:
            box[spec.axis] = Span(start, start + part.shape[spec.axis])
            self.dialect.slice(self.editor, self.editor.tensor(source), tuple(box), part.tensor)
            start = box[spec.axis].stop

    def _without_empty_windows(self, node: Node, spec: ops.Pool, inputs: list[str]) -> None:
        """Restate a pool that rounds up, so that ONNX infers the shape that it really makes.

        Older opsets count a last window that starts in the padding, which no kernel makes. ONNX Runtime plans its
        buffers by the inferred shapes, and fails once a piece, whose shape is stated outright, gets a miscounted one.
        """
        windows, box = list(spec.windows), list(whole_box(spec.x.shape))
        rows = list(zip(windows, spec.sizes(spec.x), spec.sizes(spec.y), strict=True))
        if all(window.output_size(size) == count for window, size, count in rows):
            self.dialect.restate(self.editor, node, replace(spec, ceil_mode=False), inputs, spec.y.tensor)
            return
        # Some axis needs the rounding, so the miscounted ones must end just where their last window does.
        for number, (axis, (window, size, count)) in enumerate(zip(spec.spatial_axes, rows, strict=True)):
            room = size + window.before + window.after - window.reach
            if -(-room // window.stride) >= count:
                box[axis] = Span(0, int(window.footprint(size).end(np.array(count))))
                windows[number] = window.narrowed(Span(0, count), box[axis])
        if tuple(box) != whole_box(spec.x.shape):
            inputs[0] = self.editor.slice(inputs[0], tuple(box))
        self.dialect.restate(self.editor, node, replace(spec, windows=tuple(windows)), inputs, spec.y.tensor)


def _padded_by(spec: ops.Conv, pad: ops.Pad) -> ops.Conv:
    windows = tuple(
        replace(window, before=window.before + pad.amounts[axis][0], after=window.after + pad.amounts[axis][1])
        for axis, window in zip(spec.spatial_axes, spec.windows, strict=True)
    )
    return replace(spec, inputs=(replace(spec.x, tensor=pad.x.tensor),), windows=windows)
