"""The table of operators that can run in pieces."""

from collections.abc import Sequence
from dataclasses import replace
from math import gcd, prod

from hmsched.graph import Graph, Node, Tensor
from hmsched.graph.traits import Trait, having
from hmsched.graph.window import Footprint
from hmsched.rewrite.tiling import sliding
from hmsched.rewrite.tiling.rules import SUMMED, Axis, Changes, Link, Rule, RuleMaker, Site, box_shape

_SLICEABLE = {"bool", "float16", "float32", "float64"} | {
    f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)
}
_QUANTISERS = {"QuantizeLinear", "DynamicQuantizeLinear", "DynamicQuantizeMatMul"}


def can_slice(tensor: Tensor) -> bool:
    """Whether Slice and Concat take this tensor in every opset, and its shape is known."""
    return tensor.dtype in _SLICEABLE and tensor.bytes > 0 and not (tensor.bounded or tensor.sequence)


def quantises(graph: Graph) -> bool:
    """Whether a difference in a float's last bit could grow to a whole step of a quantised tensor."""
    return any(node.op in _QUANTISERS for node in graph.nodes)


def can_run_in_pieces(node: Node) -> bool:
    training = node.attributes.get("training_mode") or (node.op == "Dropout" and any(node.inputs[2:]))
    return node.kind in _RULES and len(node.outputs) == 1 and not training


def rule_for(graph: Graph, node: Node, opset: int, sums: bool) -> Rule | None:
    """The node's rule, or None if it must run once and as it is. `sums` allows adding up in another order."""
    tensors = [graph.tensors[name] for name in (*node.reads, *node.outputs)]
    if not can_run_in_pieces(node) or not all(map(can_slice, tensors)):
        return None
    site = Site(graph, node, opset)
    try:
        rule = _RULES[node.kind](site)
    except KeyError:  # a setting is only known at run time
        return None
    sums = sums and tensors[-1].dtype in ("float32", "float64")
    axes = {
        number: axis
        for number, axis in rule.axes.items()
        if axis.size > axis.grain
        and (sums or number != SUMMED)
        and all(can_slice(graph.tensor(node.inputs[slot])) for slot in axis.links)
    }
    return replace(rule, axes=axes)


def _pointwise(site: Site) -> Rule:
    return Rule(site.broadcast(range(site.rank)))


def _per_channel(site: Site, channel: int, axes: Sequence[int]) -> Rule:
    """The later inputs hold one number, or one for each place along `channel`."""
    if any(len(shape) > 1 for shape in site.shapes[1:]):
        return Rule({})
    found = site.leading(axes)
    if channel in found:
        found[channel] = site.direct(site.output[channel], {**dict.fromkeys(range(len(site.shapes)), 0), 0: channel})
    return Rule(found)


def _quantisation(site: Site) -> Rule:
    if site.attributes.get("block_size"):
        return Rule({})
    return _per_channel(site, site.attributes.get("axis", 1) % max(1, site.rank), range(site.rank))


def _along(site: Site) -> Rule:
    """Softmax and its like, which before opset 13 take all the axes from theirs on as one."""
    flattens = site.opset < 13 and site.node.op != "LpNormalization"
    axis = site.attributes.get("axis", 1 if flattens else -1) % site.rank
    return Rule(site.leading(other for other in range(axis if flattens else site.rank) if other != axis))


def _layer_norm(site: Site) -> Rule:
    return Rule(site.broadcast(range(site.attributes.get("axis", -1) % site.rank)))


def _reduction(site: Site) -> Rule:
    rank = len(site.shapes[0])
    named = [site.attributes.get("axis", 0)] if site.node.op.startswith("Arg") else site.setting("axes", 1, ())
    kept = sorted(set(range(rank)) - {axis % rank for axis in named}) if named else []
    numbers = kept if site.rank == rank else range(len(kept))
    return Rule({n: site.direct(site.output[n], {0: axis}) for n, axis in zip(numbers, kept, strict=True)})


def _transpose(site: Site) -> Rule:
    order = site.attributes.get("perm") or range(site.rank)[::-1]
    return Rule({axis: site.direct(site.output[axis], {0: source}) for axis, source in enumerate(order)})


def _reshape(site: Site) -> Rule:
    """Two axes correspond if as many elements lie outside the one as outside the other."""
    source = site.shapes[0]
    outermost = {prod(source[:axis]): axis for axis, size in enumerate(source) if size > 1}
    axes = {}
    for axis, size in enumerate(site.output):
        if (other := outermost.get(prod(site.output[:axis]))) is not None:
            groups = gcd(size, source[other])
            footprint = Footprint.of_groups(source[other], size // groups, source[other] // groups)
            axes[axis] = Axis(size, {0: Link(other, footprint)}, size // groups)
    unwanted = dict.fromkeys(site.attributes)
    return Rule(axes, lambda made, read: Changes(unwanted, {1: box_shape(made)}, "Reshape"))


def _expand(site: Site) -> Rule:
    return Rule(site.broadcast(range(site.rank), [0]), lambda made, read: Changes(inputs={1: box_shape(made)}))


def _concat(site: Site) -> Rule:
    joined, links, offset = site.attributes["axis"] % site.rank, {}, 0
    for slot, shape in enumerate(site.shapes):
        links[slot] = Link(joined, Footprint(shape[joined], 1, -offset, 1 - offset))
        offset += shape[joined]
    return Rule({**site.broadcast(range(site.rank)), joined: Axis(offset, links)})


def _gather(site: Site) -> Rule:
    data, indices = map(len, site.shapes)
    axis = site.attributes.get("axis", 0) % data
    sources = [{0: n} for n in range(axis)] + [{1: n} for n in range(indices)] + [{0: n} for n in range(axis + 1, data)]
    return Rule({n: site.direct(site.output[n], source) for n, source in enumerate(sources)})


def _blocks(site: Site) -> Rule:
    """DepthToSpace and SpaceToDepth."""
    block, axes = site.attributes["blocksize"], site.leading([0])
    made, read = (block, 1) if site.node.op == "DepthToSpace" else (1, block)
    for axis in (2, 3):
        axes[axis] = Axis(
            site.output[axis], {0: Link(axis, Footprint.of_groups(site.shapes[0][axis], made, read))}, made
        )
    return Rule(axes)


def _matmul(right: int, per_column: Sequence[int] = ()) -> RuleMaker:
    """`right` is the second matrix's slot, and `per_column` those that may hold a number for each of its columns."""

    def rule(site: Site) -> Rule:
        others = [(slot, shape) for slot, shape in enumerate(site.shapes) if slot not in (0, right)]
        if len(site.shapes[0]) < 2 or any(prod(s) > 1 and (len(s) > 1 or slot not in per_column) for slot, s in others):
            return Rule({})
        if len(site.shapes[right]) == 1:
            return Rule(site.leading(range(site.rank)))
        rows, columns = site.rank - 2, site.rank - 1
        axes = site.broadcast(range(rows), [0, right]) | site.broadcast([rows], [0])
        axes |= site.broadcast([columns], [right, *per_column])
        return Rule({**axes, SUMMED: site.direct(site.shapes[0][-1], {0: -1, right: -2})} if not others else axes)

    return rule


def _gemm(site: Site) -> Rule:
    left, right = int(bool(site.attributes.get("transA"))), int(bool(site.attributes.get("transB")))
    axes = {0: site.direct(site.output[0], {0: left, 2: -2}), 1: site.direct(site.output[1], {1: 1 - right, 2: -1})}
    if site.opset > 10:  # before that, no term could do without the bias
        axes[SUMMED] = site.direct(site.shapes[0][1 - left], {0: 1 - left, 1: right})
    return Rule(axes, addend=2)


def _einsum(site: Site) -> Rule:
    given, _, result = site.attributes["equation"].replace(" ", "").partition("->")
    terms = given.split(",")
    if "." in given or any(len(set(term)) < len(term) for term in terms):
        return Rule({})
    places = [{slot: term.index(letter) for slot, term in enumerate(terms) if letter in term} for letter in result]
    return Rule({axis: site.direct(site.output[axis], own) for axis, own in enumerate(places)})


def _attention(site: Site) -> Rule:
    """The batch, heads that lie on an axis of their own, and queries unless their place decides what they see."""
    if any(site.has(slot) for slot in range(4, len(site.shapes))):  # a cache
        return Rule({})
    axes = {0: site.direct(site.output[0], {0: 0, 1: 0, 2: 0, 3: -4})}
    if site.rank == 4 and site.shapes[1][1] in (1, site.output[1]) and "q_num_heads" not in site.attributes:
        axes[1] = site.direct(site.output[1], {0: 1, 1: 1, 2: 1, 3: -3})
    if not site.attributes.get("is_causal") and not any("window" in name for name in site.attributes):
        axes[site.rank - 2] = site.direct(site.output[-2], {0: -2, 3: -2})
    return Rule(axes)


def _contributed(kinds: str) -> str:
    return " ".join(f"com.microsoft.{kind}" for kind in kinds.split())


_ROWS: dict[str, RuleMaker] = {
    " ".join(having(Trait.POINTWISE | Trait.IDENTITY)): _pointwise,
    _contributed("BiasGelu FastGelu Gelu QuickGelu QLinearAdd QLinearLeakyRelu QLinearMul QLinearSigmoid"): _pointwise,
    "Dropout": lambda site: Rule(site.leading(range(site.rank))),
    "BatchNormalization": lambda site: _per_channel(site, 1, range(site.rank)),
    "InstanceNormalization": lambda site: _per_channel(site, 1, (0, 1)),
    "GroupNormalization": lambda site: Rule(site.leading([0])),
    "LRN": lambda site: Rule(site.leading([0, *range(2, site.rank)])),
    "DequantizeLinear QuantizeLinear " + _contributed("DequantizeLinear QuantizeLinear"): _quantisation,
    "Hardmax LogSoftmax LpNormalization Softmax": _along,
    "LayerNormalization RMSNormalization SimplifiedLayerNormalization": _layer_norm,
    _contributed("SkipLayerNormalization SkipSimplifiedLayerNormalization"): _layer_norm,
    """ArgMax ArgMin ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd
    ReduceSum ReduceSumSquare""": _reduction,
    "GlobalAveragePool GlobalLpPool GlobalMaxPool " + _contributed("QLinearGlobalAveragePool"): lambda site: Rule(
        site.leading([0, site.rank - 1 if site.attributes.get("channels_last") else 1])
    ),
    "Transpose": _transpose,
    " ".join(having(Trait.RESHAPE)): _reshape,
    "Expand": _expand,
    "Concat": _concat,
    "Gather": _gather,
    "DepthToSpace SpaceToDepth": _blocks,
    "MatMul": _matmul(1),
    "MatMulInteger": _matmul(1, [3]),
    "QLinearMatMul": _matmul(3, [4, 5]),
    _contributed("MatMulNBits"): lambda site: Rule(site.leading(range(site.rank - 1))),
    "Gemm": _gemm,
    "Einsum": _einsum,
    "Attention": _attention,
    "Conv": sliding.convolution(1, [2], summable=True),
    "ConvInteger": sliding.convolution(1, [3]),
    "QLinearConv": sliding.convolution(3, [4, 5, 8]),
    "ConvTranspose": sliding.transposed_convolution,
    "AveragePool LpPool MaxPool " + _contributed("QLinearAveragePool"): sliding.pool,
    "Pad": sliding.pad,
    "Resize Upsample": sliding.resize,
    "Slice": sliding.strided_slice,
}
_RULES = {kind: rule for kinds, rule in _ROWS.items() for kind in kinds.split()}  # a later row wins
