"""The weights and computed constants as a session holds them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

from hmsched.graph import Graph, Node, Tensor
from hmsched.graph.fuse import is_integer_kernel

# These kernels copy the inputs at these slots into a layout of their own, and the original goes if no other needs it.
_PACKED_SLOTS = {
    **dict.fromkeys(("MatMul", "Gemm", "ConvTranspose", "MatMulInteger", "FusedMatMul", "FusedGemm"), (1,)),
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QGemm"), (3,)),
    **dict.fromkeys(("LSTM", "GRU"), (1, 2)),
}
_MAPPED_PAGE_BYTES = 2**21  # the most that reading one row of a mapped file brings in
_MOST_REUSED_BYTES = 2**25  # glibc gives a larger block straight back to the system
# The shares of the smaller embedded weights that loading leaves behind in the heap, as is typical of the corpus.
_LEFT_OF_PLAIN, _LEFT_OF_PACKED = 0.15, 0.35


@dataclass
class Held:
    stored_bytes: int = 0
    computed_bytes: int = 0
    left_by_loading_bytes: int = 0  # heap that was freed, and that the C library keeps


def held_constants(graph: Graph) -> Held:
    """Only those that a step reads count, since the rest are folded away."""
    is_mapped = graph.source is not None and len(graph.source.data) < graph.constant_bytes / 2
    forms: dict[str, set[str]] = defaultdict(set)  # each constant's: "plain", or the operator that packs it
    looked_up: dict[str, int] = defaultdict(int)
    tensors: dict[str, Tensor] = {}
    computed: set[str] = set()
    for scope, node in _all_nodes(graph):
        computed.update(scope.constant_makers if node is scope.nodes[0] else ())
        for part in node.unfused:
            for slot, name in enumerate(part.inputs):
                if name not in scope.constants:
                    continue
                name = _integers_behind(scope, name) if is_integer_kernel(scope, node) else name
                tensors[name] = scope.constants[name]
                if is_mapped and part.kind == "Gather" and slot == 0:
                    looked_up[name] += prod(scope.tensor(part.inputs[1]).shape) * _MAPPED_PAGE_BYTES
                else:
                    forms[name].add(part.op if slot in _PACKED_SLOTS.get(part.op, ()) else "plain")
    for name in graph.output_set.intersection(graph.constants):
        tensors[name] = graph.constants[name]
        forms[name].add("plain")

    held = Held()
    for name, tensor in tensors.items():
        size = tensor.bytes * len(forms[name])
        if "plain" not in forms[name]:
            size += min(tensor.bytes, looked_up[name])
        if name in computed:
            held.computed_bytes += size
        else:
            held.stored_bytes += size
        if not is_mapped and tensor.bytes <= _MOST_REUSED_BYTES:
            share = _LEFT_OF_PLAIN if forms[name] == {"plain"} else _LEFT_OF_PACKED
            held.left_by_loading_bytes += int(tensor.bytes * share)
    return held


def _all_nodes(graph: Graph) -> Iterator[tuple[Graph, Node]]:
    for node in graph.nodes:
        yield graph, node
        for body in node.bodies:
            yield from _all_nodes(body)


def _integers_behind(graph: Graph, name: str) -> str:
    maker = graph.constant_makers.get(name)
    return maker.inputs[0] if maker and maker.kind == "DequantizeLinear" else name
