"""The second-order network of "DARTS: Differentiable Architecture Search" (Liu, Simonyan and Yang, 2019)."""

import onnx

from .builder import Builder, Tensor
from .layers import (
    SMALL_IMAGE,
    classifier,
    concat,
    conv,
    double_separable,
    factorized_reduce,
    pool,
    relu_conv,
    separable,
)

# Each row makes a new state from two (operation, state) branches; states 0 and 1 are the cell's inputs.
NORMAL = (
    (("sep", 0), ("sep", 1)),
    (("sep", 0), ("sep", 1)),
    (("sep", 1), ("skip", 0)),
    (("skip", 0), ("dilated", 2)),
)
REDUCTION = (
    (("max", 0), ("max", 1)),
    (("skip", 2), ("max", 1)),
    (("max", 0), ("skip", 2)),
    (("skip", 2), ("max", 1)),
)


def darts(
    *, resolution: int = 224, channels: int = 48, cells: int = 14, classes: int = 1000, batch: int = 1
) -> onnx.ModelProto:
    """Build the DARTS V2 network, without the auxiliary head that only training uses.

    Images of up to 64 pixels get the paper's CIFAR stem, which keeps their size; larger ones its ImageNet stem.
    """
    b = Builder("darts")
    x = b.input("input", (batch, 3, resolution, resolution))
    if resolution <= SMALL_IMAGE:
        older = x = conv(b, "/stem", x, 3 * channels, 3)
    else:
        older = relu_conv(b, "/stem1", conv(b, "/stem0", x, channels // 2, 3, 2), channels, 3, 2)
        x = relu_conv(b, "/stem2", older, channels, 3, 2)
    for index in range(cells):
        reduces = index in (cells // 3, 2 * cells // 3)
        if reduces:
            channels *= 2
        older, x = x, _cell(b, f"/cell{index}", older, x, channels, reduces)
    return b.model({"logits": classifier(b, x, classes)})


def _cell(b: Builder, scope: str, older: Tensor, x: Tensor, channels: int, reduces: bool) -> Tensor:
    """Add one cell, which reads the outputs of the two before it."""
    adjust = relu_conv if older.shape[2:] == x.shape[2:] else factorized_reduce
    states = [adjust(b, f"{scope}/pre0", older, channels), relu_conv(b, f"{scope}/pre1", x, channels)]
    for index, block in enumerate(REDUCTION if reduces else NORMAL):
        branches = [
            _branch(b, f"{scope}/op{2 * index + side}", op, states[source], 2 if reduces and source < 2 else 1)
            for side, (op, source) in enumerate(block)
        ]
        states.append(b.node(scope, "Add", *branches))
    return concat(b, scope, states[2:])


def _branch(b: Builder, scope: str, op: str, x: Tensor, stride: int) -> Tensor:
    """Add one operation of the genotype."""
    if op == "sep":
        return double_separable(b, scope, x, x.channels, 3, stride)
    if op == "dilated":
        return separable(b, scope, x, x.channels, 3, stride, dilation=2, gain=1)
    if op == "max":
        return pool(b, scope, "MaxPool", x, stride)
    return x
