"""Shape rules for the operators that ONNX Runtime's quantiser and optimisers write."""

from collections.abc import Callable

from hmsched.graph.onnx import attention
from hmsched.graph.onnx.rules import agreed, broadcast, concatenated, convolved, matrix_product, norm_statistics, pooled
from hmsched.graph.onnx.types import Operator, Rule, Type
from hmsched.graph.ranges import Shape, ceil_div, either
from hmsched.graph.traits import by_operator

_CHANNEL_BLOCKS = (8, 16)  # the nchwc layout pads channels to the processor's vector width


def _same(op: Operator) -> list[Type]:
    return op.like(op.shape())


def _channels_first(op: Operator) -> Shape:
    shape = op.shape()
    return (shape[0], shape[-1], *shape[1:-1]) if op.attributes.get("channels_last") else shape


def _channels_last(shape: Shape) -> Shape:
    return (shape[0], *shape[2:], shape[1])


def _in_its_layout(rule: Callable[[Operator, Shape], Shape]) -> Rule:
    """A rule for channels first, applied to an operator that may have them last."""

    def applied(op: Operator) -> list[Type]:
        shape = rule(op, _channels_first(op))
        return op.like(_channels_last(shape) if op.attributes.get("channels_last") else shape)

    return applied


def _globally_pooled(op: Operator, data: Shape) -> Shape:
    return data[:2] + (1,) * len(data[2:])


def _nhwc_max_pool(op: Operator) -> list[Type]:
    batch, *sizes, channels = op.shape()
    return op.like(_channels_last(pooled(op, (batch, channels, *sizes))))


def _reorder_input(op: Operator) -> list[Type]:
    batch, channels, *sizes = _channels_first(op)
    return op.like([batch, either(*(ceil_div(channels, block) * block for block in _CHANNEL_BLOCKS)), *sizes])


def _reorder_output(op: Operator) -> list[Type]:
    shape = (op.shape()[0], op.attributes["channels"], *op.shape()[2:])
    return op.like(_channels_last(shape) if op.attributes.get("channels_last") else shape)


def _product(op: Operator, second: int = 1) -> Shape:
    """The product of input 0 and another, each transposed as the attributes say."""

    def operand(shape: Shape, letter: str) -> Shape:
        if op.attributes.get(f"transBatch{letter}"):
            shape = (*shape[1:-1], shape[0], shape[-1])
        return (*shape[:-2], *shape[-2:][::-1]) if op.attributes.get(f"trans{letter}") else shape

    return matrix_product(operand(op.shape(), "A"), operand(op.shape(second), "B"))


def _packed_product(op: Operator) -> list[Type]:
    """The weights are a blob, so the attributes give their shape."""
    inner, outer = op.attributes["K"], op.attributes["N"]
    return op.like(matrix_product(op.shape(), (inner, outer) if op.attributes.get("transB", 1) else (outer, inner)))


def _quantised_concat(op: Operator) -> list[Type]:
    shapes = [op.shape(index) for index in range(2, len(op.inputs), 3)]
    return op.like(concatenated(op, shapes, op.attributes["axis"]), op.dtype(2))


def _quantised_gather(op: Operator) -> list[Type]:
    data = op.shape()
    if op.dtype() == "uint8":  # several elements share a byte
        data = (*data[:-1], data[-1] * (8 // op.attributes.get("bits", 4)))
    axis = op.axis(op.attributes.get("gather_axis", 0), len(data))
    return op.like(data[:axis] + op.shape(1) + data[axis + 1 :], op.dtype(2))


def _quantised_lstm(op: Operator) -> list[Type]:
    steps, batch, _ = op.shape()
    state = (op.shape(1)[0], batch, agreed(op.attributes["hidden_size"], op.shape(2)[1], "hidden sizes"))
    return op.like([steps, *state]) + op.like(state) * 2


def _simplified_norm(op: Operator) -> list[Type]:
    return [Type(op.dtype(1), op.shape()), norm_statistics(op)]


def _skip_norm(op: Operator) -> list[Type]:
    statistics = Type("float32", (*op.shape()[:-1], 1))
    return [*_same(op), statistics, statistics, *_same(op)]


def _embedding_norm(op: Operator, dtype: str) -> list[Type]:
    batch, tokens = op.shape()
    embedded = Type(dtype, (batch, tokens, op.shape(2)[1]))
    return [embedded, Type("int32", (batch,)), embedded]


_ROWS: dict[str, Rule] = {
    "Gelu BiasGelu FastGelu QuickGelu RotaryEmbedding MoE QMoE": _same,
    "QLinearLeakyRelu QLinearSigmoid QLinearSoftmax": _same,
    "QLinearAdd QLinearMul": lambda op: op.like(broadcast(op.shape(), op.shape(3))),
    "QLinearWhere": lambda op: op.like(broadcast(op.shape(), op.shape(1), op.shape(4)), op.dtype(1)),
    "QLinearConcat": _quantised_concat,
    "QuantizeLinear": lambda op: op.like(op.shape(), op.dtype(2) if op.has(2) else "uint8"),
    "DequantizeLinear": lambda op: op.like(op.shape(), op.dtype(1)),
    "GatherBlockQuantized": _quantised_gather,
    "DynamicQuantizeLSTM": _quantised_lstm,
    "FusedGemm FusedMatMul TransposeMatMul DynamicQuantizeMatMul": lambda op: op.like(_product(op)),
    "MatMulIntegerToFloat": lambda op: op.like(_product(op), op.dtype(2)),
    "MatMulInteger16": lambda op: op.like(_product(op), "int32"),
    "QGemm": lambda op: op.like(_product(op, 3), op.dtype(8) if op.has(8) else "float32"),
    "MatMulNBits MatMulBnb4": _packed_product,
    "FusedConv nchwc.Conv": lambda op: op.like(convolved(op, op.shape(), op.shape(1))),
    "QLinearConv": _in_its_layout(lambda op, data: convolved(op, data, op.shape(3))),
    "QLinearAveragePool nchwc.AveragePool nchwc.MaxPool": _in_its_layout(pooled),
    "QLinearGlobalAveragePool nchwc.GlobalAveragePool nchwc.GlobalMaxPool": _in_its_layout(_globally_pooled),
    "NhwcMaxPool": _nhwc_max_pool,
    "nchwc.ReorderInput": _reorder_input,
    "nchwc.ReorderOutput": _reorder_output,
    "nchwc.Upsample": lambda op: op.like([a * b for a, b in zip(op.shape(), op.attributes["scales"], strict=True)]),
    "SkipLayerNormalization SkipSimplifiedLayerNormalization": _skip_norm,
    "EmbedLayerNormalization": lambda op: _embedding_norm(op, op.dtype(2)),
    "QEmbedLayerNormalization": lambda op: _embedding_norm(op, "float32"),
    "Attention": lambda op: attention.projecting(op, past=4, dtype=op.dtype()),
    "QAttention": lambda op: attention.projecting(op, past=8, dtype=op.dtype(2)),
    "MultiHeadAttention": lambda op: attention.multi_head(op, past=6, in_place=op.has(8) and op.has(9)),
    "DecoderMaskedMultiHeadAttention": lambda op: attention.multi_head(op, past=5, in_place=True),
    "GroupQueryAttention": attention.grouped_query,
}
RULES: dict[str, Rule] = {
    **by_operator(_ROWS, "com.microsoft."),
    "SimplifiedLayerNormalization": _simplified_norm,  # ONNX Runtime writes this one into ONNX's own domain
}
