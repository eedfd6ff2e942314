"""The rule of each spec that can run in pieces."""

from collections.abc import Callable
from dataclasses import replace
from math import gcd, prod
from typing import Any

from hmsched.graph import Graph, Node, ops
from hmsched.graph.edit import Dialect
from hmsched.graph.specs import is_quantiser, spec_of
from hmsched.graph.window import Footprint
from hmsched.rewrite.tiling import sliding
from hmsched.rewrite.tiling.rules import SUMMED, Axis, Link, Piece, Rule, Site, scaling_slots

_SIMPLER = "It may help to export it as simpler operators"


def may_reorder_sums(graph: Graph, dialect: Dialect) -> bool:
    """Not where a difference in a float's last bit could grow to a whole step of a quantised tensor."""
    return not dialect.bit_exact and not quantises(graph)


def quantises(graph: Graph) -> bool:
    # The operators that choose their own scale have no spec that says so.
    return any("DynamicQuantize" in node.op or is_quantiser(spec_of(graph, node)) for node in graph.nodes)


def why_whole(graph: Graph, node: Node, spec: ops.Spec, dialect: Dialect) -> str:
    """Why the node must run once and as it is, as the end of a sentence. Empty if it need not."""
    if node.bodies:
        return "it runs a subgraph. Fit that as a model of its own"
    if node.after or any(graph.tensor(name).variable for name in node.inputs if name):
        return "it keeps state, or must keep its place among the operators"
    if isinstance(spec, ops.Opaque) and spec.reason:
        return f"{spec.reason}. {_SIMPLER}"
    if type(spec) not in _RULES or len(node.outputs) != 1:
        return f"hmsched has no rule for cutting it. {_SIMPLER}"
    if isinstance(spec, ops.Sliding) and spec.blocked:
        return (
            "its channels lie in ONNX Runtime's blocks (nchwc). "
            "Fit the original model, or one that was saved at ORT_ENABLE_EXTENDED"
        )
    for tensor in map(graph.tensor, (*node.reads, *node.outputs)):
        if tensor.bounded:
            return "its size depends on data. If it is padding on which runtimes disagree, state that explicitly"
        if not dialect.can_slice(tensor):
            return f"the format cannot slice and join a {tensor.dtype} tensor of rank {len(tensor.shape)}"
    return ""


def rule_for(graph: Graph, node: Node, spec: ops.Spec, dialect: Dialect, sums: bool) -> Rule | None:
    """The node's rule, or None if it must run once and as it is. `sums` allows adding up in another order."""
    if why_whole(graph, node, spec, dialect):
        return None
    rule = _RULES[type(spec)](Site(graph, node, dialect), spec)
    sums = sums and spec.y.dtype in ("float32", "float64") and spec.activation is None

    def is_usable(number: int, axis: Axis) -> bool:
        linked = (node.inputs[slot] for slot in axis.links)
        can_slice = all(dialect.can_slice(graph.tensor(name), name in graph.constants) for name in linked)
        return can_slice and axis.size > axis.grain and (sums or number != SUMMED)

    return replace(rule, axes={number: axis for number, axis in rule.axes.items() if is_usable(number, axis)})


def _per_channel(site: Site, x: ops.Operand, channel: int, axes: list[int]) -> Rule:
    """The other inputs hold one number, or one for each index along `channel`."""
    others = [slot for slot in range(len(site.shapes)) if slot != x.slot]
    if any(len(site.shapes[slot]) > 1 for slot in others):
        return Rule({})
    found = site.same(axes, x)
    if channel in found:
        found[channel] = site.direct(site.output[channel], {**dict.fromkeys(others, 0), x.slot: channel})
    return Rule(found)


def _elementwise(site: Site, spec: ops.Elementwise) -> Rule:
    return Rule(site.broadcast(range(site.rank), [operand.slot for operand in spec.inputs]))


def _quantise(site: Site, spec: ops.Quantise) -> Rule:
    scaling = spec.y.scaling or spec.x.scaling
    return _per_channel(site, spec.x, scaling.axis if scaling else 0, list(range(site.rank)))


def _batch_norm(site: Site, spec: ops.BatchNorm) -> Rule:
    return _per_channel(site, spec.x, 1, list(range(site.rank)))


def _normalise(site: Site, spec: ops.Normalise) -> Rule:
    free = [axis for axis in range(site.rank) if axis not in spec.axes]
    if spec.kind == "instance":
        return _per_channel(site, spec.x, 1, free)
    return Rule(site.broadcast(free) if spec.kind == "layer" else site.same(free, spec.x))


def _reduce(site: Site, spec: ops.Reduce) -> Rule:
    kept = [axis for axis in range(len(spec.x.shape)) if axis not in spec.axes]
    numbers = kept if spec.keeps_axes else range(len(kept))
    pairs = zip(numbers, kept, strict=True)
    return Rule({number: site.direct(site.output[number], {spec.x.slot: axis}) for number, axis in pairs})


def _transpose(site: Site, spec: ops.Transpose) -> Rule:
    return Rule({axis: site.direct(site.output[axis], {0: source}) for axis, source in enumerate(spec.order)})


def _reshape(site: Site, spec: ops.Reshape) -> Rule:
    """Two axes correspond if as many elements lie outside the one as outside the other."""
    source = spec.x.shape
    outermost = {prod(source[:axis]): axis for axis, size in enumerate(source) if size > 1}
    axes = {}
    for axis, size in enumerate(site.output):
        other = outermost.get(prod(site.output[:axis]))
        if other is not None:
            groups = gcd(size, source[other])
            footprint = Footprint.of_groups(source[other], size // groups, source[other] // groups)
            axes[axis] = Axis(size, {0: Link(other, footprint)}, size // groups)
    return Rule(axes, lambda made, read: Piece(spec, made))


def _broadcast(site: Site, spec: ops.Broadcast) -> Rule:
    return Rule(site.broadcast(range(site.rank), [0]), lambda made, read: Piece(spec, made))


def _concat(site: Site, spec: ops.Concat) -> Rule:
    axes = site.broadcast(range(site.rank), [operand.slot for operand in spec.inputs])
    del axes[spec.axis]
    if not scaling_slots(spec.y):  # else a piece could not simply leave out the inputs that it does not need
        links, offset = {}, 0
        for operand in spec.inputs:
            size = operand.shape[spec.axis]
            links[operand.slot] = Link(spec.axis, Footprint(size, 1, -offset, 1 - offset))
            offset += size
        axes[spec.axis] = Axis(offset, links)
    return Rule(dict(sorted(axes.items())))


def _gather(site: Site, spec: ops.Gather) -> Rule:
    data, indices = (range(len(operand.shape)) for operand in spec.inputs)
    sources = [{0: axis} for axis in data]
    sources[spec.axis : spec.axis + 1] = [{1: axis} for axis in indices]
    return Rule({axis: site.direct(site.output[axis], source) for axis, source in enumerate(sources)})


def _blocks(site: Site, spec: ops.Blocks) -> Rule:
    axes = site.same([0], spec.x)
    made, read = (spec.size, 1) if spec.to_space else (1, spec.size)
    for axis in (1, 2) if spec.channels_last else (2, 3):
        footprint = Footprint.of_groups(spec.x.shape[axis], made, read)
        axes[axis] = Axis(site.output[axis], {0: Link(axis, footprint)}, made)
    return Rule(axes)


def _dense(site: Site, spec: ops.Dense) -> Rule:
    x, weights = spec.x, spec.weights
    per_column = scaling_slots(weights)
    varying = [slot for slot in (*scaling_slots(x), *scaling_slots(spec.y)) if prod(site.shapes[slot]) > 1]
    if len(x.shape) < 2 or varying or any(len(site.shapes[slot]) > 1 for slot in per_column):
        return Rule({})
    if spec.packed or spec.flattens:
        keeps_rows = (
            x.shape[:-1] == site.output[:-1] and not spec.transposed_x and len(weights.shape) != len(x.shape) > 2
        )
        is_plain = len(x.shape) == 2 and x.shape[0] == site.output[0] and not spec.transposed_x
        return Rule(site.same(range(site.rank - 1), x) if keeps_rows or is_plain else {})
    if len(weights.shape) == 1:
        return Rule({} if spec.transposed_x else site.same(range(site.rank), x))
    rows, columns = site.rank - 2, site.rank - 1
    x_rows, x_depth = (-1, -2) if spec.transposed_x else (-2, -1)
    weight_columns, weight_depth = (-2, -1) if spec.transposed_weights else (-1, -2)
    row_links = {x.slot: x_rows}
    column_links = {weights.slot: weight_columns, **dict.fromkeys(per_column, 0)}
    if spec.bias:
        row_links[spec.bias.slot], column_links[spec.bias.slot] = -2, -1
    axes = site.broadcast(range(rows), [x.slot, weights.slot])
    axes[rows] = site.direct(site.output[rows], row_links)
    axes[columns] = replace(site.direct(site.output[columns], column_links), by_filter=True)
    if x.scaling is None and (spec.bias is None or site.dialect.can_drop_bias(site.node)):
        axes[SUMMED] = site.direct(spec.depth, {x.slot: x_depth, weights.slot: weight_depth})
    return Rule(axes, bias_slot=spec.bias.slot if spec.bias else None)


def _einsum(site: Site, spec: ops.Einsum) -> Rule:
    given, _, result = spec.equation.partition("->")
    terms = given.split(",")
    if "." in given or any(len(set(term)) < len(term) for term in terms):
        return Rule({}, obstacle="its equation has an ellipsis or a diagonal. Name every axis, or export it as MatMul")
    sources = [{slot: term.index(letter) for slot, term in enumerate(terms) if letter in term} for letter in result]
    return Rule({axis: site.direct(site.output[axis], source) for axis, source in enumerate(sources)})


def _attention(site: Site, spec: ops.Attention) -> Rule:
    """The batch, heads that lie on an axis of their own, and queries unless their position decides what they see."""
    if spec.has_cache:
        return Rule({}, obstacle=f"it has a cache. {_SIMPLER}")
    queries, keys, values, mask = range(4)
    axes = {0: site.direct(site.output[0], {queries: 0, keys: 0, values: 0, mask: -4})}
    if spec.heads_on_axis and site.shapes[keys][1] in (1, site.output[1]):
        axes[1] = site.direct(site.output[1], {queries: 1, keys: 1, values: 1, mask: -3})
    if not spec.by_position:
        axes[site.rank - 2] = site.direct(site.output[-2], {queries: -2, mask: -2})
    return Rule(axes)


_RULES: dict[type[ops.Spec], Callable[[Site, Any], Rule]] = {
    ops.Attention: _attention,
    ops.BatchNorm: _batch_norm,
    ops.Blocks: _blocks,
    ops.Broadcast: _broadcast,
    ops.Concat: _concat,
    ops.Conv: sliding.convolution,
    ops.Dense: _dense,
    ops.Einsum: _einsum,
    ops.Elementwise: _elementwise,
    ops.Gather: _gather,
    ops.Normalise: _normalise,
    ops.Pad: sliding.pad,
    ops.Pool: sliding.pool,
    ops.Quantise: _quantise,
    ops.Reduce: _reduce,
    ops.Reshape: _reshape,
    ops.Resize: sliding.resize,
    ops.Slice: sliding.strided_slice,
    ops.Transpose: _transpose,
    ops.TransposedConv: sliding.transposed_convolution,
}
