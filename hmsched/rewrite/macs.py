"""How many multiplications a model does: those of its convolutions and matrix products, which dominate its time."""

from collections.abc import Callable, Sequence
from math import prod

from hmsched.graph import Graph, Node

Shape = Sequence[int]
_Count = Callable[[Node, Sequence[Shape], Shape], int]  # from the node, its inputs' shapes and its first output's


def _convolution(weight: int) -> _Count:
    return lambda node, inputs, output: prod(output) * prod(inputs[weight][1:])


def _transposed(node: Node, inputs: Sequence[Shape], output: Shape) -> int:
    return prod(inputs[0]) * prod(inputs[1][1:])


def _product(node: Node, inputs: Sequence[Shape], output: Shape) -> int:
    return prod(output) * inputs[0][-2 if node.attributes.get("transA") and len(inputs[0]) > 1 else -1]


def _einsum(node: Node, inputs: Sequence[Shape], output: Shape) -> int:
    sizes: dict[str | int, int] = {}
    for term, shape in zip(node.attributes["equation"].replace(" ", "").split("->")[0].split(","), inputs, strict=True):
        head, _, tail = term.partition("...")
        labels: list[str | int] = [*head, *range(len(head) + len(tail) - len(shape), 0), *tail]
        for label, size in zip(labels, shape, strict=True):
            sizes[label] = max(size, sizes.get(label, 0))
    return prod(sizes.values()) * (len(inputs) - 1)


def _recurrence(node: Node, inputs: Sequence[Shape], output: Shape) -> int:
    return prod(inputs[0][:2]) * (prod(inputs[1]) + prod(inputs[2]))


def _attention(node: Node, inputs: Sequence[Shape], output: Shape) -> int:
    """Each query meets each key once for its score and once for its value."""
    past = inputs[4][-2] if node.kind == "Attention" and len(inputs) > 4 and inputs[4] else 0
    keys = inputs[1][-2] if len(inputs) > 1 and len(inputs[1]) in (3, 4) else output[-2]
    queries = prod(inputs[0]) if len(inputs[0]) == len(output) else prod(output)  # else packed with the keys
    return (queries + prod(output)) * (past + keys)


def _projected_attention(node: Node, inputs: Sequence[Shape], output: Shape) -> int:
    return prod(inputs[0]) * inputs[1][-1] + 2 * prod(output) * output[-2]


_ROWS: dict[str, _Count] = {
    "Conv ConvInteger DeformConv com.microsoft.FusedConv com.microsoft.NhwcConv": _convolution(1),
    "QLinearConv com.microsoft.QLinearConv": _convolution(3),
    "ConvTranspose": _transposed,
    """Gemm MatMul MatMulInteger QLinearMatMul com.microsoft.QGemm com.microsoft.FusedGemm com.microsoft.FusedMatMul
    com.microsoft.MatMulNBits com.microsoft.MatMulIntegerToFloat com.microsoft.DynamicQuantizeMatMul""": _product,
    "Einsum": _einsum,
    "GRU LSTM RNN": _recurrence,
    "Attention com.microsoft.MultiHeadAttention": _attention,
    "com.microsoft.Attention com.microsoft.QAttention": _projected_attention,
}
_COUNTS = {kind: count for kinds, count in _ROWS.items() for kind in kinds.split()}


def node_macs(graph: Graph, node: Node) -> int:
    """A node's multiply-accumulates. Of its bodies the costliest counts, once."""
    if node.parts:
        return sum(node_macs(graph, part) for part in node.parts)
    if node.kind not in _COUNTS or not node.outputs:
        return max(map(count_macs, node.bodies), default=0)
    inputs = [graph.tensor(name).shape if name else () for name in node.inputs]
    return _COUNTS[node.kind](node, inputs, graph.tensor(node.outputs[0]).shape)


def count_macs(graph: Graph) -> int:
    """The multiply-accumulates of one run."""
    return sum(node_macs(graph, node) for node in graph.nodes)
