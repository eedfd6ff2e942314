"""What each operator is like. Keys are `Node.kind`."""

from enum import Flag, auto


class Trait(Flag):
    """Properties that the reader, the memory model and the targets ask about."""

    NONE = 0
    RESHAPE = auto()  # the output is the first input's bytes under another shape
    IDENTITY = auto()
    PAPER = auto()  # overwrites its input in the HMCOS paper
    OVERWRITES = auto()  # gave the right result with its output on its input in a real run
    ACCUMULATES = auto()  # writes its output before it reads its third and later inputs
    POINTWISE = auto()  # an output element depends only on the input elements at its own place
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


def having(traits: Trait) -> frozenset[str]:
    """The operators that have any of `traits`."""
    return frozenset(kind for kind, own in TRAITS.items() if own & traits)


VIEWS = having(Trait.RESHAPE | Trait.IDENTITY)  # the output can be the first input's bytes
