"""NASNet-A, from "Learning Transferable Architectures for Scalable Image Recognition" (Zoph et al., 2018)."""

import onnx

from .builder import Builder, Tensor
from .layers import classifier, concat, conv, double_separable, factorized_reduce, pool, relu_conv

# Each row makes a new state from two (operation, state) branches; state 0 is the older input and 1 the newer.
NORMAL = (
    (("sep5", 1), ("sep3", 0)),
    (("sep5", 0), ("sep3", 0)),
    (("avg", 1), ("skip", 0)),
    (("avg", 0), ("avg", 0)),
    (("sep3", 1), ("skip", 1)),
)
REDUCTION = (
    (("sep5", 1), ("sep7", 0)),
    (("max", 1), ("sep7", 0)),
    (("avg", 1), ("sep5", 0)),
    (("avg", 2), ("skip", 3)),
    (("sep3", 2), ("max", 1)),
)
KERNELS = {"sep3": 3, "sep5": 5, "sep7": 7}
POOLS = {"avg": "AveragePool", "max": "MaxPool"}


def nasnet(
    *, resolution: int = 224, channels: int = 44, cells: int = 4, stem: int = 32, classes: int = 1000, batch: int = 1
) -> onnx.ModelProto:
    """Build NASNet-A with `cells` normal cells in each of three stages, by default the mobile size (4 @ 1056)."""
    b = Builder("nasnet")
    older = x = conv(b, "/stem", b.input("input", (batch, 3, resolution, resolution)), stem, 3, 2, pads=(0, 0))
    layout = [(channels // 4, True), (channels // 2, True)] + [(channels, False)] * cells
    for width in (2 * channels, 4 * channels):
        layout += [(width, True)] + [(width, False)] * cells
    for index, (width, reduces) in enumerate(layout):
        older, x = x, _cell(b, f"/cell{index}", older, x, width, reduces)
    return b.model({"logits": classifier(b, b.node("/classifier", "Relu", x), classes)})


def _cell(b: Builder, scope: str, older: Tensor, x: Tensor, channels: int, reduces: bool) -> Tensor:
    """Add one cell, which reads the outputs of the two before it."""
    if older != x:  # The first cell has only the stem before it, and reads that as it is.
        adjust = relu_conv if older.shape[2:] == x.shape[2:] else factorized_reduce
        older = adjust(b, f"{scope}/pre0", older, channels)
    states = [older, relu_conv(b, f"{scope}/pre1", x, channels)]
    for index, block in enumerate(REDUCTION if reduces else NORMAL):
        branches = [
            _branch(
                b, f"{scope}/op{2 * index + side}", op, states[source], channels, 2 if reduces and source < 2 else 1
            )
            for side, (op, source) in enumerate(block)
        ]
        states.append(b.node(scope, "Add", *branches))
    return concat(b, scope, states[3:] if reduces else [older, *states[2:]])


def _branch(b: Builder, scope: str, op: str, x: Tensor, channels: int, stride: int) -> Tensor:
    """Add one operation of a block."""
    if op in KERNELS:
        return double_separable(b, scope, x, channels, KERNELS[op], stride)
    if op in POOLS:
        return pool(b, scope, POOLS[op], x, stride)
    return x
