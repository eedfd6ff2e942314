"""Operators that a oneDNN-style runtime runs as one kernel, whose inner tensors never reach memory."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

from hmsched.frozen import FrozenDict
from hmsched.graph import Graph, Node
from hmsched.graph.traits import Trait, having

FUSION_NOTE = "These figures assume a runtime with fused kernels, whose inner tensors take no memory."
_MOST_PARTS = 16

_POINTWISE = having(Trait.POINTWISE) - {"CastLike"}
# A bias, batch norm, residual or activation; the arithmetic and Erf also spell out SiLU, HardSwish and GELU.
_POST_OPS = frozenset(
    {"Add", "Sub", "Mul", "Div", "Sum", "Pow", "Erf", "BatchNormalization"}
    | {"Relu", "LeakyRelu", "PRelu", "Elu", "Clip", "Tanh", "Sigmoid", "HardSigmoid", "HardSwish", "Gelu", "Swish"}
)
_INTEGER_KERNELS = frozenset(
    {"Conv", "ConvTranspose", "Gemm", "MatMul", "Add", "Mul", "Concat", "Relu", "LeakyRelu", "Sigmoid", "Softmax"}
    | {"AveragePool", "GlobalAveragePool", "MaxPool", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}
)


class Pattern(NamedTuple):
    """A main operator, what it may take in ahead of itself, and what may follow it."""

    heads: frozenset[str]
    before: str = ""
    after: frozenset[str] = frozenset()
    last: str = ""  # the pattern counts only if it ends in this, and all the head's inputs come through `before`


INTEGER_KERNEL = Pattern(_INTEGER_KERNELS, "DequantizeLinear", frozenset({"Relu", "Clip"}), last="QuantizeLinear")
PATTERNS = (
    INTEGER_KERNEL,
    Pattern(frozenset({"Conv"}), "Pad", _POST_OPS),
    Pattern(frozenset({"ConvTranspose", "Gemm", "MatMul"}), after=_POST_OPS),
    Pattern(_POINTWISE, after=_POINTWISE),
)


class Group(NamedTuple):
    """Nodes, by rising index, that run as one step. Only the last one's output leaves it."""

    members: tuple[int, ...]
    head: int

    @classmethod
    def of(cls, graph: Graph, members: Iterable[int]) -> "Group":
        members = tuple(sorted(set(members)))
        main = (index for index in members if graph.nodes[index].kind not in ("Pad", "DequantizeLinear"))
        return cls(members, next(main, members[0]))


def find_groups(graph: Graph, patterns: Sequence[Pattern]) -> list[Group]:
    """The longest matches of each pattern in turn."""
    matcher = _Matcher(graph)
    groups: list[Group] = []
    for pattern in patterns:
        found = list(matcher.matches(pattern))
        groups += whole_groups(graph, found)
        matcher.taken = {index for group in groups for index in group.members}
    return groups


def whole_groups(graph: Graph, groups: Sequence[Group]) -> list[Group]:
    """The groups whose inner tensors no other step needs. Several may each dequantise the same tensor."""
    while True:
        inside = {(early, late) for group in groups for early in group.members for late in group.members}
        kept = [
            group
            for group in groups
            if all(
                (i, reader) in inside for i in group.members[:-1] for reader in graph.readers[graph.nodes[i].outputs[0]]
            )
        ]
        if len(kept) == len(groups):
            return kept
        groups = kept


def fused(graph: Graph, groups: Sequence[Group]) -> Graph:
    """The graph with each group as one node, which stands where its last member did."""
    group_at = {group.members[-1]: group for group in groups}
    inner = {index for group in groups for index in group.members[:-1]}
    number = {old: new for new, old in enumerate(index for index in range(len(graph.nodes)) if index not in inner)}
    nodes = []
    for index in number:
        node = graph.nodes[index]
        if group := group_at.get(index):
            parts = tuple(graph.nodes[member] for member in group.members)
            made = {name for part in parts for name in part.outputs}
            reads = tuple(dict.fromkeys(name for part in parts for name in part.reads if name not in made))
            after = tuple(sorted({other for part in parts for other in part.after} - set(group.members)))
            node = replace(graph.nodes[group.head], outputs=node.outputs, reads=reads, after=after, parts=parts)
        nodes.append(replace(node, after=tuple(number[other] for other in node.after)) if node.after else node)
    hidden = FrozenDict((name, graph.tensors[name]) for index in sorted(inner) for name in graph.nodes[index].outputs)
    tensors = FrozenDict((name, tensor) for name, tensor in graph.tensors.items() if name not in hidden)
    return replace(graph, nodes=tuple(nodes), tensors=tensors, fused_tensors=hidden)


class _Matcher:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.taken: set[int] = set()
        outputs = set(graph.outputs)
        # A tensor whose shape others wait for, or that the caller gets, must exist.
        self._exposed = {other for node in graph.nodes for other in node.after}
        self._exposed |= {index for index, node in enumerate(graph.nodes) if not outputs.isdisjoint(node.outputs)}

    def matches(self, pattern: Pattern) -> Iterator[Group]:
        # Of two convolutions that meet in a residual Add, the later one takes it, so that the earlier need not wait.
        order = range(len(self.graph.nodes))
        for head in order if pattern.heads is _POINTWISE else reversed(order):
            if self._is_free(head) and self.graph.nodes[head].kind in pattern.heads:
                before, chain = self._before(head, pattern), self._chain(head, pattern)
                is_whole = (
                    len(before) == len(self.graph.nodes[head].reads)
                    and self.graph.nodes[chain[-1]].kind == pattern.last
                )
                if is_whole if pattern.last else len(before) + len(chain) > 1:
                    self.taken.update(chain)
                    yield Group((*sorted(before), *chain), head)

    def _is_free(self, index: int) -> bool:
        node, tensors = self.graph.nodes[index], self.graph.tensors
        plain = not any(tensors[name].bounded or tensors[name].sequence for name in node.reads + node.outputs)
        return index not in self.taken and len(node.outputs) == 1 and plain and not node.attributes.get("training_mode")

    def _before(self, head: int, pattern: Pattern) -> list[int]:
        graph = self.graph
        makers = [graph.makers[name] for name in graph.nodes[head].reads if name in graph.makers]
        return [
            index
            for index in makers
            if (node := graph.nodes[index]).kind == pattern.before
            and self._is_free(index)
            and index not in self._exposed
            and node.reads == node.inputs[:1]
            and (
                node.kind != "Pad"
                or (graph.readers[node.outputs[0]] == (head,) and _pads_with_zeros(graph, node, head))
            )
        ]

    def _chain(self, head: int, pattern: Pattern) -> list[int]:
        """The head and as many followers as leave a single tensor for others to read."""
        graph = self.graph
        count = prod(graph.tensors[graph.nodes[head].outputs[0]].shape)
        chain, length = [head], 1
        waiting: list[int] = []
        while (
            len(chain) < _MOST_PARTS and chain[-1] not in self._exposed and graph.nodes[chain[-1]].kind != pattern.last
        ):
            readers = graph.readers[graph.nodes[chain[-1]].outputs[0]]
            if not readers or len(readers) > _MOST_PARTS:
                break
            waiting = sorted({*waiting, *readers})
            following = heapq.heappop(waiting)
            node = graph.nodes[following]
            if node.kind not in pattern.after and node.kind != pattern.last:
                break
            if not self._is_free(following) or prod(graph.tensors[node.outputs[0]].shape) != count:
                break
            chain.append(following)
            length = length if waiting else len(chain)
        return chain[:length]


def _pads_with_zeros(graph: Graph, pad: Node, convolution: int) -> bool:
    """Only such padding, on the spatial axes of its data, can become a convolution's own."""
    before, after = graph.tensors[pad.inputs[0]].shape, graph.tensors[pad.outputs[0]].shape
    amounts = pad.attributes.get("pads") or graph.settings.get(pad.inputs[1], (-1,))
    value = graph.settings.get(pad.inputs[2]) if any(pad.inputs[2:3]) else (pad.attributes.get("value", 0),)
    is_data = (
        graph.nodes[convolution].inputs.count(pad.outputs[0]) == 1
        and graph.nodes[convolution].inputs[0] == pad.outputs[0]
    )
    plain = pad.attributes.get("mode", "constant") == "constant" and value == (0,) and min(amounts) >= 0
    return is_data and plain and before[:2] == after[:2]
