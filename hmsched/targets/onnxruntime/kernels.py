"""The operators and types that ONNX Runtime 1.32 has no kernel for on x86-64, by its own registry.

It runs such an operator through the function that ONNX defines it by, or else casts float16 to float32 around it.
"""

from hmsched.graph import Graph, Node

_FLOATS = "float32 float64"
_NUMBERS = "float32 float64 int32 int64"
# The operators that ONNX defines by a function, with the types for which they have a kernel all the same.
_FUNCTION_ROWS = {
    "": """
        CenterCropPad GeGLU GroupNormalization HardSwish Mish NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss SwiGLU
        Swish""",
    "float32": "Elu Gelu HardSigmoid LeakyRelu MeanVarianceNormalization PRelu Selu Softplus Softsign ThresholdedRelu",
    "float16 float32": "Attention RotaryEmbedding",
    _FLOATS: "LogSoftmax Softmax",
    f"{_FLOATS} int8 int32": "Relu",
    _NUMBERS: "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare",
    f"{_NUMBERS} int8 int16 uint8 uint16 uint32 uint64": "GreaterOrEqual LessOrEqual",
}
_KERNEL_TYPES = {kind: frozenset(types.split()) for types, kinds in _FUNCTION_ROWS.items() for kind in kinds.split()}

_FLOAT16_KERNELS = """
    Attention BitCast Cast CastLike Clip Compress Concat ConstantOfShape DequantizeLinear Expand Flatten Gather
    GatherElements GatherND Identity If IsInf IsNaN LayerNormalization Loop Max Min Mod Optional OptionalGetElement
    OptionalHasElement QuantizeLinear RandomNormalLike RandomUniformLike Reshape ReverseSequence RMSNormalization
    RotaryEmbedding Round Scan Scatter ScatterElements ScatterND Shape Shrink Sign SimplifiedLayerNormalization Size
    Slice Split Squeeze TensorScatter Transpose Unsqueeze"""
_CONTRIB_FLOAT16_KERNELS = """
    ExpandDims GatherBlockQuantized GatherND GroupQueryAttention MatMulNBits QMoE RotaryEmbedding SkipLayerNormalization
    SkipSimplifiedLayerNormalization SparseAttention"""
_TAKES_FLOAT16 = {*_FLOAT16_KERNELS.split(), *(f"com.microsoft.{op}" for op in _CONTRIB_FLOAT16_KERNELS.split())}


def has_kernel(graph: Graph, node: Node) -> bool:
    """Whether the node runs as one kernel on the tensors that the file gives it."""
    return not needs_function(graph, node) and not needs_float32(graph, node)


def needs_function(graph: Graph, node: Node) -> bool:
    return node.kind in _KERNEL_TYPES and graph.tensor(node.inputs[0]).dtype not in _KERNEL_TYPES[node.kind]


def functions_for(dtype: str) -> list[str]:
    """The operators that need their function for this type."""
    return [kind for kind, types in _KERNEL_TYPES.items() if dtype not in types]


def needs_float32(graph: Graph, node: Node) -> bool:
    if node.kind in _TAKES_FLOAT16 or node.parts:
        return False
    tensors = [graph.tensors[name] for name in node.reads + node.outputs]
    return any(tensor.dtype == "float16" for tensor in tensors) and not any(tensor.sequence for tensor in tensors)
