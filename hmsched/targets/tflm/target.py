"""TFLite Micro, with its reference kernels or with CMSIS-NN's."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from hmsched.errors import Error
from hmsched.graph import Graph, Node
from hmsched.graph.fuse import INTEGER_KERNEL
from hmsched.graph.tflite.operators import DOMAIN
from hmsched.memory import REUSE, Sharing
from hmsched.planner.target import Target
from hmsched.targets.tflm.cmsis import cmsis_requests
from hmsched.targets.tflm.reference import reference_requests
from hmsched.units import round_up

ALIGNMENT = 16
REFERENCE = "tflm"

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


SHARING = Sharing(REUSE["inplace"].views | _kinds(VIEWS), _kinds(OVERWRITERS).union(_ONNX_OVERWRITERS.split()))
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


class _Micro(Target):
    def sharing_under(self, reuse: str) -> Sharing:
        """The paper's rule names ONNX operators, so their TFLite twins are added to it."""
        sharing = super().sharing_under(reuse)
        twins = _kinds(f"{VIEWS} {_AS_IN_THE_PAPER}" if reuse == "hmcos" else "")
        return replace(sharing, overwriters=sharing.overwriters | twins)


def _target(name: str) -> Target:
    return _Micro(
        name=name,
        alignment=ALIGNMENT,
        sharing=SHARING,
        scratch_bytes=lambda graph, node: sum(scratch_requests(name, graph, node)),
        formats=("tflite",) if name == REFERENCE else ("tflite", "onnx"),
        rounds_sizes=True,
        fusions=()
        if name == REFERENCE
        else (INTEGER_KERNEL,),  # an ONNX model spells one int8 kernel as several operators
        notes=() if name == REFERENCE else (_UNMEASURED,),
    )


TFLM_TARGETS = tuple(map(_target, _KERNELS))
