"""Operators that a runtime runs as one kernel, whose inner tensors never reach memory."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

from hmsched.frozen import FrozenDict
from hmsched.graph.core import Graph, Node, size_in_bytes
from hmsched.graph.traits import VIEWS, Trait, having

FUSION_NOTE = "These figures assume a runtime with fused kernels, whose inner tensors take no memory."
_MOST_PARTS = 16
_QUANTISE, _DEQUANTISE = "QuantizeLinear", "DequantizeLinear"


def _kinds(names: str) -> frozenset[str]:
    return frozenset(names.split())


_POINTWISE = having(Trait.POINTWISE) - {"CastLike"}
# A bias, batch norm, residual or activation; the arithmetic and Erf also spell out SiLU, HardSwish and GELU.
_POST_OPS = _kinds("""
    Add Sub Mul Div Sum Pow Erf BatchNormalization
    Relu LeakyRelu PRelu Elu Clip Tanh Sigmoid HardSigmoid HardSwish Gelu Swish""")
# Every runtime for integers has kernels for these.
_BASIC_INTEGER = _kinds("""
    Conv ConvTranspose Gemm MatMul Add Mul Concat Relu LeakyRelu Sigmoid Softmax
    AveragePool GlobalAveragePool MaxPool Reshape Flatten Squeeze Unsqueeze Transpose""")
# So do the libraries for microcontrollers. A QuantizeLinear straight after a DequantizeLinear changes the scale.
_COMMON_INTEGER = _BASIC_INTEGER | _kinds("""
    Abs Clip DepthToSpace Div Elu Expand Gather GlobalMaxPool HardSigmoid HardSwish Identity LogSoftmax LpNormalization
    Max Min Pad PRelu QuantizeLinear ReduceMax ReduceMean ReduceMin ReduceSum Resize Slice SpaceToDepth Split Sub Sum
    Tanh Upsample Where""")
# Quantisers wrap these too, for runtimes on larger processors.
_RARE_INTEGER = (_POINTWISE - {"Cast", _DEQUANTISE}) | _kinds("""
    CumSum GatherElements GatherND GroupNormalization InstanceNormalization LayerNormalization RMSNormalization Tile""")


class Pattern(NamedTuple):
    """A main operator, what it may take in ahead of itself, and what may follow it."""

    heads: frozenset[str]
    before: str = ""
    after: frozenset[str] = frozenset()
    last: str = ""  # the pattern counts only if it ends in this, and all the head's floats come through `before`


def integer_kernel(heads: Iterable[str]) -> Pattern:
    """The QDQ groups of a runtime that has integer kernels for these operators."""
    return Pattern(frozenset(heads), _DEQUANTISE, _kinds("Relu Clip"), last=_QUANTISE)


INTEGER_KERNEL = integer_kernel(_COMMON_INTEGER)
ANY_INTEGER_KERNEL = integer_kernel(_COMMON_INTEGER | _RARE_INTEGER)
_POINTWISE_CHAIN = Pattern(_POINTWISE, after=_POINTWISE)
PATTERNS = (
    ANY_INTEGER_KERNEL,
    Pattern(_kinds("Conv"), "Pad", _POST_OPS),
    Pattern(_kinds("ConvTranspose Gemm MatMul"), after=_POST_OPS),
    _POINTWISE_CHAIN,
)


class Group(NamedTuple):
    """Nodes, by rising index, that run as one step."""

    members: tuple[int, ...]
    head: int
    ends: tuple[int, ...]  # the members whose outputs leave it: the last, or one for each part of a Split

    @classmethod
    def of(cls, graph: Graph, members: Iterable[int]) -> "Group":
        members = tuple(sorted(set(members)))
        main = [index for index in members if graph.nodes[index].kind != _DEQUANTISE] or members
        pads_a_convolution = [graph.nodes[index].kind for index in main[:2]] == ["Pad", "Conv"]
        head = main[1] if pads_a_convolution else main[0]
        outputs = graph.nodes[head].outputs
        ends = tuple(graph.readers[name][0] for name in outputs) if len(outputs) > 1 else members[-1:]
        return cls(members, head, ends)

    @property
    def inner(self) -> list[int]:
        return [index for index in self.members if index not in self.ends]

    @property
    def position(self) -> int:
        """Where its step stands among the nodes: behind all that it reads, and ahead of all that read it."""
        return min(self.ends)

    def outputs(self, graph: Graph) -> tuple[str, ...]:
        return tuple(name for index in self.ends for name in graph.nodes[index].outputs)


def find_groups(graph: Graph, patterns: Sequence[Pattern]) -> list[Group]:
    """The longest matches of each pattern in turn. Several groups may each dequantise the same tensor."""
    matcher = _Matcher(graph)
    groups: list[Group] = []
    for pattern in patterns:
        groups += matcher.matches(pattern)
        matcher.taken = {index for group in groups for index in group.members}
    return groups


def groupings(graph: Graph, patterns: Sequence[Pattern]) -> Iterator[list[Group]]:
    """The ways to fuse that are worth comparing.

    A pointwise chain can run through several integer kernels, and then needs none of the tensors between them.
    """
    groups = find_groups(graph, patterns)
    yield groups
    if _POINTWISE_CHAIN in patterns and any(node.kind == _QUANTISE for node in graph.nodes):
        basic = [integer_kernel(_BASIC_INTEGER) if pattern.last else pattern for pattern in patterns]
        chained = find_groups(graph, basic)
        new = set(chained).difference(groups)
        if any(graph.nodes[index].kind == _QUANTISE for group in new for index in group.inner):
            yield chained


def fused(graph: Graph, groups: Sequence[Group]) -> Graph:
    """The graph with each group as one node. A DequantizeLinear that others need stays a node of its own as well."""
    groups = sorted(groups, key=lambda group: group.position)
    groups_with: dict[int, list[Group]] = defaultdict(list)
    for group in groups:
        for index in group.members:
            groups_with[index].append(group)
    waiters = _waiters(graph)
    inner = {index for group in groups for index in group.inner}
    hidden = {index for index in inner if not _is_needed_outside(graph, index, groups_with[index], waiters)}
    ends = {index for group in groups for index in group.ends}

    # Each node maps to the first step that runs it.
    stands_at = [
        groups_with[index][0].position if index in hidden or index in ends else index
        for index in range(len(graph.nodes))
    ]
    number = {old: new for new, old in enumerate(sorted(set(stands_at)))}
    nodes = []
    for index in number:
        node = _fused_node(graph, groups_with[index][0]) if index in ends else graph.nodes[index]
        if node.after:
            node = replace(node, after=tuple(sorted({number[stands_at[other]] for other in node.after})))
        nodes.append(node)

    inside = FrozenDict((name, graph.tensors[name]) for index in sorted(hidden) for name in graph.nodes[index].outputs)
    tensors = FrozenDict((name, tensor) for name, tensor in graph.tensors.items() if name not in inside)
    result = replace(graph, nodes=tuple(nodes), tensors=tensors, fused_tensors=inside)
    return replace(result, computed_constant_bytes=graph.computed_constant_bytes - _bytes_never_dequantised(result))


def is_integer_kernel(graph: Graph, node: Node) -> bool:
    """Whether a node is a fused QDQ group, which reads its weights as the integers that they are stored as."""
    if not node.parts or node.parts[-1].kind != _QUANTISE:
        return False
    return not any(_is_float(graph, name) for name in node.reads)


def _fused_node(graph: Graph, group: Group) -> Node:
    parts = tuple(graph.nodes[member] for member in group.members)
    made = {name for part in parts for name in part.outputs}
    reads = tuple(dict.fromkeys(name for part in parts for name in part.reads if name not in made))
    after = tuple({other for part in parts for other in part.after}.difference(group.members))
    return replace(graph.nodes[group.head], outputs=group.outputs(graph), reads=reads, after=after, parts=parts)


def _waiters(graph: Graph) -> dict[int, list[int]]:
    """For each node, those that need the shape of its output but not the bytes."""
    waiters = defaultdict(list)
    for index, node in enumerate(graph.nodes):
        for other in node.after:
            waiters[other].append(index)
    return waiters


def _is_needed_outside(graph: Graph, index: int, groups: Sequence[Group], waiters: dict[int, list[int]]) -> bool:
    """Whether the output of a member of `groups` must exist. Its shape is known once the first of them has run."""
    members = {member for group in groups for member in group.members}
    outputs = graph.nodes[index].outputs
    if any(name in graph.output_set or not members.issuperset(graph.readers[name]) for name in outputs):
        return True
    return any(waiter < groups[0].position and waiter not in members for waiter in waiters.get(index, ()))


def _bytes_never_dequantised(graph: Graph) -> int:
    """By how much the computed constants shrink, since integer kernels read the integers behind them."""
    makers = graph.constant_makers
    integer_type: dict[str, str] = {}  # of the dequantised constants, and of those that only rearrange one
    for name, maker in makers.items():
        if maker.kind == _DEQUANTISE:
            integer_type[name] = graph.constants[maker.inputs[0]].dtype
        elif (maker.kind in VIEWS or maker.kind == "Transpose") and maker.inputs[0] in integer_type:
            integer_type[name] = integer_type[maker.inputs[0]]
    if not integer_type:
        return 0

    as_float = set(graph.outputs)
    for node in graph.nodes:
        if not is_integer_kernel(graph, node):
            as_float.update(name for part in node.unfused for name in part.inputs)
            as_float.update(name for body in node.bodies for name in body.constants)
    for name, maker in reversed(list(makers.items())):
        if maker.kind not in ("Shape", "Size") and (name in as_float or name not in integer_type):
            as_float.update(maker.inputs)

    saved = 0
    for name in integer_type.keys() - as_float:
        constant = graph.constants[name]
        rearranged = 0 if makers[name].kind == _DEQUANTISE else size_in_bytes(constant.shape, integer_type[name])
        saved += constant.bytes - rearranged
    return saved


def _is_float(graph: Graph, name: str) -> bool:
    return graph.tensor(name).dtype in ("float16", "bfloat16", "float32", "float64")


class _Matcher:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.taken: set[int] = set()
        # A chain ends at a tensor whose shape others wait for, or that the caller gets.
        self._exposed = set(_waiters(graph)) | {graph.makers[name] for name in graph.outputs if name in graph.makers}

    def matches(self, pattern: Pattern) -> Iterator[Group]:
        # Of two convolutions that meet in a residual Add, the later one takes it, so that the earlier need not wait.
        order = range(len(self.graph.nodes))
        for head in order if pattern is _POINTWISE_CHAIN else reversed(order):
            if self.graph.nodes[head].kind in pattern.heads and self._is_free(head):
                group = self._integer_group(head, pattern) if pattern.last else self._float_group(head, pattern)
                if group:
                    self.taken.update(index for index in group.members if index >= head)
                    yield group

    def _float_group(self, head: int, pattern: Pattern) -> Group | None:
        if len(self.graph.nodes[head].outputs) > 1 or self._is_bounded(head):
            return None
        pads = [index for index in self._makers(head, pattern.before) if self._pads_with_zeros(index, head)]
        chain = self._chain(head, pattern)
        return Group((*pads, *chain), head, (chain[-1],)) if len(pads) + len(chain) > 1 else None

    def _integer_group(self, head: int, pattern: Pattern) -> Group | None:
        graph, node = self.graph, self.graph.nodes[head]
        before = self._makers(head, pattern.before)
        # Indices and conditions need no dequantising, so a Gather from a quantised table has nothing before it.
        floats = [name for name in node.reads if _is_float(graph, name)]
        has_table = any(self._is_dequantised_constant(name) for name in node.inputs)
        if len(before) < len(floats) or not (before or has_table):
            return None
        if len(node.outputs) > 1:
            ends = self._quantisers(head) if node.kind == "Split" else []
            return Group(tuple(sorted([*before, head, *ends])), head, tuple(ends)) if ends else None
        chain = self._chain(head, pattern)
        if graph.nodes[chain[-1]].kind != pattern.last:
            return None
        return Group((*sorted(before), *chain), head, (chain[-1],))

    def _is_dequantised_constant(self, name: str) -> bool:
        maker = self.graph.constant_makers.get(name)
        return maker is not None and maker.kind == _DEQUANTISE

    def _is_free(self, index: int) -> bool:
        node = self.graph.nodes[index]
        if index in self.taken or not node.outputs or node.attributes.get("training_mode"):
            return False
        return not any(self.graph.tensors[name].sequence for name in node.reads + node.outputs)

    def _is_bounded(self, index: int) -> bool:
        """Then a run may broadcast where the bounds do not show it, so only a QDQ group is sure to fuse."""
        node = self.graph.nodes[index]
        return any(self.graph.tensors[name].bounded for name in node.reads + node.outputs)

    def _makers(self, head: int, kind: str) -> list[int]:
        """The free nodes of this kind that feed the head, and whose further inputs are constants."""
        graph = self.graph
        makers = (graph.makers[name] for name in graph.nodes[head].reads if name in graph.makers)
        return [index for index in makers if self._is_plain(index, kind)]

    def _is_plain(self, index: int, kind: str) -> bool:
        node = self.graph.nodes[index]
        return node.kind == kind and node.reads == node.inputs[:1] and self._is_free(index)

    def _quantisers(self, split: int) -> list[int]:
        """The one reader of each part, if all of them quantise."""
        readers = [self.graph.readers[name] for name in self.graph.nodes[split].outputs]
        if split in self._exposed or any(len(indices) != 1 for indices in readers):
            return []
        ends = [indices[0] for indices in readers]
        return ends if all(self._is_plain(end, _QUANTISE) and not self.graph.nodes[end].after for end in ends) else []

    def _chain(self, head: int, pattern: Pattern) -> list[int]:
        """The head and as many followers as leave a single tensor for others to read."""
        graph = self.graph
        count = prod(graph.tensors[graph.nodes[head].outputs[0]].shape)
        chain, length = [head], 1
        waiting: list[int] = []  # the readers of the chain's tensors that are not in it yet
        while len(chain) < _MOST_PARTS:
            last = graph.nodes[chain[-1]]
            readers = graph.readers[last.outputs[0]]
            if chain[-1] in self._exposed or last.kind == pattern.last or not 0 < len(readers) <= _MOST_PARTS:
                break
            waiting = sorted({*waiting, *readers})
            following = heapq.heappop(waiting)
            node = graph.nodes[following]
            may_follow = node.kind in pattern.after or node.kind == pattern.last
            if not may_follow or len(node.outputs) > 1 or not self._is_free(following):
                break
            if prod(graph.tensors[node.outputs[0]].shape) != count or (
                self._is_bounded(following) and not pattern.last
            ):
                break
            chain.append(following)
            if not waiting:
                length = len(chain)
        return chain[:length]

    def _pads_with_zeros(self, index: int, convolution: int) -> bool:
        """Only such padding, on the spatial axes of its data, can become a convolution's own."""
        graph, pad = self.graph, self.graph.nodes[index]
        padded, operands = pad.outputs[0], graph.nodes[convolution].inputs
        if index in self._exposed or self._is_bounded(index):
            return False
        if graph.readers[padded] != (convolution,) or padded in operands[1:]:
            return False
        amounts = pad.attributes.get("pads") or graph.settings.get(pad.inputs[1], (-1,))
        value = graph.settings.get(pad.inputs[2]) if any(pad.inputs[2:3]) else (pad.attributes.get("value", 0),)
        adds_zeros = pad.attributes.get("mode", "constant") == "constant" and value == (0,) and min(amounts) >= 0
        return adds_zeros and graph.tensors[pad.inputs[0]].shape[:2] == graph.tensors[padded].shape[:2]
