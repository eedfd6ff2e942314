"""The large buffers that ONNX Runtime's kernels allocate for themselves, with one thread."""

from collections.abc import Callable
from math import prod

from hmsched.graph import Graph, Node, Tensor, ops
from hmsched.graph.core import element_bits
from hmsched.graph.specs import spec_of

_SEGMENT_BYTES = 2**16  # a float convolution unrolls a large image in pieces of this size
_FLOAT_BYTES = _SUM_BYTES = 4
_POINTER_BYTES = 8
_TABLE_ENTRY_BYTES = 16


def temporaries(graph: Graph, node: Node) -> list[int]:
    """The size of each buffer. All of them are live together, and only during the node."""
    if node.kind in _BY_KIND and not node.parts:
        sizes = _BY_KIND[node.kind](graph, node)
    else:
        spec = spec_of(graph, node)
        sizes = _of_spec(spec.main if isinstance(spec, ops.Chain) else spec, is_fused=bool(node.parts))
    return [size for size in sizes if size]


def _of_spec(spec: ops.Spec, is_fused: bool) -> list[int]:
    match spec:
        case ops.Conv(blocked=False):
            return _convolution(spec, is_fused)
        case ops.TransposedConv():  # one group's products, before they are added up
            per_position = spec.channels(spec.y) // spec.groups * spec.taps
            return [per_position * _positions(spec, spec.x) * _item_bytes(spec.y.tensor)]
        case ops.Normalise(kind="softmax" | "logsoftmax" | "hardmax") if max(spec.axes) < len(spec.x.shape) - 1:
            return [spec.x.tensor.bytes] * 2  # the axis is moved to the end, and back
        case ops.Normalise(kind="lrn"):
            return [spec.x.tensor.bytes, spec.x.tensor.bytes // max(1, spec.x.shape[0])]
        case ops.Resize(mode="linear" | "cubic"):  # tables of positions and weights for the rows and columns
            return [_TABLE_ENTRY_BYTES * sum(spec.y.shape[-2:])]
        case ops.Einsum():  # the operands are transposed for a matrix product, and so is its result
            return [operand.tensor.bytes for operand in (*spec.inputs, spec.y)]
        case ops.Dense() if spec.x.dtype.startswith("float") and "int8" in spec.weights.dtype and not spec.packed:
            return [prod(spec.x.shape)]  # x is quantised first
        case ops.Dense() if "int8" in spec.y.dtype:
            return [prod(spec.y.shape) * _SUM_BYTES]
    return []


def _convolution(spec: ops.Conv, is_fused: bool) -> list[int]:
    positions, channels = _positions(spec, spec.y), spec.channels(spec.x) // spec.groups
    is_pointwise = all((w.kernel, w.stride, w.before, w.after) == (1, 1, 0, 0) for w in spec.windows)
    columns = 0 if is_pointwise else channels * spec.taps * positions * _item_bytes(spec.x.tensor)
    if spec.x.dtype == "float32" and len(spec.windows) <= 3:
        has_few_positions = spec.channels(spec.y) // spec.groups > positions
        return [columns if has_few_positions else min(columns, _SEGMENT_BYTES)]
    if "int8" not in spec.y.dtype:
        return [columns]
    # The kernels for unsigned data and signed weights read their windows through pointers. QDQ data is made unsigned.
    pointers = 0 if is_pointwise else spec.taps * positions * _POINTER_BYTES
    if spec.weights.dtype == "int8" and (is_fused or spec.x.dtype == "uint8"):
        return [pointers]
    return [pointers if spec.is_depthwise else columns, positions * spec.channels(spec.y) * _SUM_BYTES]


def _attention(graph: Graph, node: Node) -> list[int]:
    """The scores of all heads, and a copy of the mask where it is boolean or causal."""
    query, key = graph.tensor(node.inputs[0]), graph.tensor(node.inputs[1])
    mask, past = _input(graph, node, 3), _input(graph, node, 4)
    heads = query.shape[1] if len(query.shape) == 4 else node.attributes["q_num_heads"]
    head = query.shape[-2] * (key.shape[-2] + (past.shape[-2] if past else 0))
    is_causal = node.attributes.get("is_causal")
    copied = head if is_causal else 0
    if mask and (is_causal or mask.dtype == "bool"):
        copied = prod(mask.shape)
    return [count * _item_bytes(query) for count in (query.shape[0] * heads * head, copied)]


def _fused_attention(graph: Graph, node: Node) -> list[int]:
    """It also projects its input to queries, keys and values, and spreads its mask over all the scores of a head."""
    batch, queries, _ = graph.tensor(node.inputs[0]).shape
    past = _input(graph, node, 4 if node.op == "Attention" else 8)
    keys = queries + (past.shape[-2] if past else 0)
    projections = batch * queries * graph.tensor(node.inputs[1]).shape[-1] * _FLOAT_BYTES
    head = batch * queries * keys * _FLOAT_BYTES
    is_masked = _input(graph, node, 3 if node.op == "Attention" else 5) or node.attributes.get("unidirectional")
    scores = head * node.attributes["num_heads"]
    return [projections, scores, head if is_masked else 0, graph.tensors[node.outputs[0]].bytes]


def _attention_by_heads(graph: Graph, node: Node) -> list[int]:
    """Its queries, keys and values are first copied, to put the heads on an axis of their own."""
    copies = [tensor.bytes for slot in range(3) if (tensor := _input(graph, node, slot))]
    is_masked = node.attributes.get("unidirectional") or any(node.inputs[4:7])
    if node.op == "GroupQueryAttention" or not is_masked:  # it goes block by block, and so holds no scores
        return copies
    batch, queries = graph.tensor(node.inputs[0]).shape[:2]
    key, past = _input(graph, node, 1), _input(graph, node, 6)
    keys = (key.shape[2 if len(key.shape) == 4 else 1] if key else queries) + (past.shape[-2] if past else 0)
    head = batch * queries * keys * _FLOAT_BYTES
    return [*copies, head * node.attributes["num_heads"], head]


def _recurrent(graph: Graph, node: Node) -> list[int]:
    """The inputs' share of every gate is computed for the whole sequence at once, in each direction."""
    x, weights = graph.tensor(node.inputs[0]), graph.tensor(node.inputs[1])
    directions, gates = weights.shape[:2]
    return [prod(x.shape[:2]) * gates * _FLOAT_BYTES] * directions


def _where(graph: Graph, node: Node) -> list[int]:
    """It selects from each side into a tensor of its own, and then merges the two."""
    condition, *sides = map(graph.tensor, node.inputs)
    return [_broadcast_count(condition, side) * _item_bytes(side) for side in sides]


def _variadic(graph: Graph, node: Node) -> list[int]:
    """With more than two inputs it goes pair by pair."""
    return [graph.tensors[node.outputs[0]].bytes] if len(node.inputs) > 2 else []


def _scatter(graph: Graph, node: Node) -> list[int]:
    """It copies the indices, to make the negative ones count from the start."""
    return [prod(graph.tensor(node.inputs[1]).shape) * _POINTER_BYTES]


def _input(graph: Graph, node: Node, slot: int) -> Tensor | None:
    return graph.tensor(node.inputs[slot]) if any(node.inputs[slot : slot + 1]) else None


def _positions(spec: ops.Sliding, image: ops.Operand) -> int:
    return prod(image.shape[axis] for axis in spec.spatial_axes)


def _item_bytes(tensor: Tensor) -> int:
    return max(1, element_bits(tensor.dtype) // 8)


def _broadcast_count(a: Tensor, b: Tensor) -> int:
    rank = max(len(a.shape), len(b.shape))
    return prod(map(max, (1,) * (rank - len(a.shape)) + a.shape, (1,) * (rank - len(b.shape)) + b.shape))


_BY_KIND: dict[str, Callable[[Graph, Node], list[int]]] = {
    "Attention": _attention,
    "ScatterElements": _scatter,
    "Where": _where,
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrent),
    **dict.fromkeys(("Max", "Mean", "Min", "Sum"), _variadic),
    **dict.fromkeys(("com.microsoft.Attention", "com.microsoft.QAttention"), _fused_attention),
    **dict.fromkeys(("com.microsoft.GroupQueryAttention", "com.microsoft.MultiHeadAttention"), _attention_by_heads),
}
