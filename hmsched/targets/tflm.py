"""TFLite Micro, with its reference kernels or with CMSIS-NN's."""

from collections.abc import Callable
from functools import partial

from hmsched.errors import Error
from hmsched.graph import Graph, Node
from hmsched.graph.from_tflite.operators import DOMAIN
from hmsched.memory import REUSE, Sharing
from hmsched.targets.cmsis import cmsis_requests
from hmsched.targets.target import Target
from hmsched.targets.tflm_reference import reference_requests
from hmsched.units import round_up

ALIGNMENT = 16
REFERENCE = "tflm"

# The tests run each of these with its output on each of its inputs.
VIEWS = "RESHAPE SQUEEZE EXPAND_DIMS"
OVERWRITERS = """
    ABS ADD ADD_N CAST CEIL COS DIV ELU EXP FLOOR FLOOR_DIV FLOOR_MOD HARD_SWISH LEAKY_RELU LOG LOGICAL_AND LOGICAL_NOT
    LOGICAL_OR LOGISTIC MAXIMUM MINIMUM MUL NEG PRELU QUANTIZE RELU RELU6 ROUND RSQRT SELECT_V2 SIN SOFTMAX SQRT SQUARE
    SQUARED_DIFFERENCE SUB TANH"""
# The operators of an ONNX model that become one of those kernels, or part of one.
_ONNX_OVERWRITERS = """
    Add Clip DequantizeLinear HardSwish LeakyRelu Mul PRelu QuantizeLinear Relu Sigmoid Softmax Sub Tanh
    com.microsoft.QLinearAdd com.microsoft.QLinearLeakyRelu com.microsoft.QLinearMul com.microsoft.QLinearSigmoid"""

SHARING = Sharing(
    views=REUSE["inplace"].views.union(f"{DOMAIN}.{op}" for op in VIEWS.split()),
    overwriters=frozenset(_ONNX_OVERWRITERS.split()).union(f"{DOMAIN}.{op}" for op in OVERWRITERS.split()),
)
_KERNELS: dict[str, Callable[[Graph, Node], list[int]]] = {
    REFERENCE: reference_requests,
    "tflm-cmsis-dsp": partial(cmsis_requests, mve=False),
    "tflm-cmsis-mve": partial(cmsis_requests, mve=True),
}
_UNMEASURED = "The scratch of CMSIS-NN's kernels comes from reading their source, not from a run on a device."


def scratch_requests(target: str, graph: Graph, node: Node) -> list[int]:
    """The scratch buffers of a node's kernel, each rounded up as the interpreter does."""
    try:
        return [round_up(size, ALIGNMENT) for size in _KERNELS[target](graph, node) if size > 0]
    except (LookupError, ValueError, ArithmeticError):
        raise Error(f"{node.op} {node.name!r} lacks an input, a dim or an option; convert the model again") from None


def _target(name: str) -> Target:
    return Target(
        name=name,
        alignment=ALIGNMENT,
        sharing=SHARING,
        scratch_bytes=lambda graph, node: sum(scratch_requests(name, graph, node)),
        formats=("tflite",) if name == REFERENCE else ("tflite", "onnx"),
        rounds_sizes=True,
        can_fuse=name != REFERENCE,  # an ONNX model spells one int8 kernel as several operators
        notes=() if name == REFERENCE else (_UNMEASURED,),
    )


TFLM_TARGETS = tuple(map(_target, _KERNELS))
