"""Which of TFLite Micro's kernels can run with their output on an input."""

from hmsched.graph.tflite.operators import DOMAIN
from hmsched.memory import REUSE, Sharing

# The tests run each of these with its output on each of its inputs.
VIEWS = "RESHAPE SQUEEZE EXPAND_DIMS"
_AS_IN_THE_PAPER = """
    ABS ADD CEIL COS DIV ELU EXP FLOOR FLOOR_MOD HARD_SWISH LEAKY_RELU LOG LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC
    MUL NEG PRELU RELU RELU6 ROUND SIN SQRT SUB TANH"""
_COPIERS = "PACK SPLIT SPLIT_V UNPACK"  # of one part, the only case in which the sizes agree
OVERWRITERS = f"""{_AS_IN_THE_PAPER} {_COPIERS}
    ADD_N CAST FLOOR_DIV L2_NORMALIZATION LOG_SOFTMAX MAXIMUM MINIMUM QUANTIZE RSQRT SELECT_V2 SOFTMAX SQUARE
    SQUARED_DIFFERENCE"""
# The operators of an ONNX model that become one of those kernels, or part of one.
_ONNX_OVERWRITERS = """
    Add Clip DequantizeLinear HardSwish LeakyRelu Mul PRelu QuantizeLinear Relu Sigmoid Softmax Sub Tanh
    com.microsoft.QLinearAdd com.microsoft.QLinearLeakyRelu com.microsoft.QLinearMul com.microsoft.QLinearSigmoid"""


def _kinds(ops: str) -> frozenset[str]:
    return frozenset(f"{DOMAIN}.{op}" for op in ops.split())


SHARING = Sharing(
    REUSE["inplace"].views | _kinds(VIEWS),
    _kinds(OVERWRITERS).union(_ONNX_OVERWRITERS.split()),
    updaters=_kinds("DYNAMIC_UPDATE_SLICE") | REUSE["inplace"].updaters,
)


def sharing_twins(reuse: str | None) -> frozenset[str]:
    """The paper's rule names ONNX operators, so their TFLite twins are added to it."""
    return _kinds(f"{VIEWS} {_AS_IN_THE_PAPER}" if reuse == "hmcos" else "")
