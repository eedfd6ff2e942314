"""What each operator is like. Keys are `Node.kind`."""

from collections.abc import Mapping
from enum import Flag, auto
from typing import TypeVar

from hmsched.graph.core import Node

_Row = TypeVar("_Row")


class Trait(Flag):
    """Properties that the reader, the memory model and the targets ask about."""

    NONE = 0
    RESHAPE = auto()  # the output is the first input's bytes under another shape
    IDENTITY = auto()
    PAPER = auto()  # overwrites its input in the HMCOS paper
    OVERWRITES = auto()  # gave the right result with its output on its input in a real run
    ACCUMULATES = auto()  # writes its output before it has read every input; see `late_inputs`
    POINTWISE = auto()  # an output element depends only on the input elements at its own position
    RANDOM = auto()


_ROWS = {
    Trait.RESHAPE | Trait.PAPER: "Reshape Flatten Squeeze Unsqueeze",
    Trait.IDENTITY: "Identity",
    Trait.POINTWISE | Trait.OVERWRITES | Trait.PAPER: """
        Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift Ceil Celu Clip Cos Cosh Div Elu Equal Erf Exp Floor
        Greater GreaterOrEqual HardSigmoid HardSwish LeakyRelu Less LessOrEqual Log Mod Mul Neg Not Or PRelu Pow
        Reciprocal Relu Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Tan Tanh ThresholdedRelu Xor""",
    Trait.POINTWISE | Trait.OVERWRITES: "BatchNormalization Cast Where",
    Trait.POINTWISE | Trait.OVERWRITES | Trait.ACCUMULATES: "Max Min Sum",
    Trait.OVERWRITES: "Softmax",
    Trait.POINTWISE: """
        BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CastLike Gelu IsInf IsNaN Mean Mish Shrink Swish
        QuantizeLinear DequantizeLinear""",
    Trait.RANDOM: "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike",
}
TRAITS = {kind: traits for traits, kinds in _ROWS.items() for kind in kinds.split()}


def by_operator(rows: Mapping[str, _Row], prefix: str = "") -> dict[str, _Row]:
    """A table by `Node.kind`, from rows that each name several operators."""
    return {prefix + name: row for names, row in rows.items() for name in names.split()}


def having(traits: Trait) -> frozenset[str]:
    """The operators that have any of `traits`."""
    return frozenset(kind for kind, its_traits in TRAITS.items() if its_traits & traits)


def late_inputs(node: Node) -> tuple[str, ...]:
    """The inputs that an overwriter reads after it has begun to write, and so cannot overwrite."""
    if Trait.ACCUMULATES not in TRAITS.get(node.kind, Trait.NONE):
        return ()
    # Before opset 8, ONNX Runtime's Max and Min copy the first input to the output, and only then read the second.
    if node.kind in ("Max", "Min") and node.version < 8:
        return node.inputs[1:]
    return node.inputs[2:]


VIEWS = having(Trait.RESHAPE | Trait.IDENTITY)  # the output can be the first input's bytes
