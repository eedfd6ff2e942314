"""Graphs of any length for scale benchmarks, kept small on disk by sharing a few tiny weights."""

import itertools
from collections.abc import Sequence
from random import Random

import numpy as np
import onnx

from .builder import Builder, Tensor
from .layers import concat
from .wiring import pick, sinks, watts_strogatz

WIDTHS = (4, 8, 16, 32)
CELL_SIZE = 16
TOKENS, HEADS, HEAD_WIDTH = 32, 2, 8
MODEL_WIDTH = HEADS * HEAD_WIDTH


def wired_stack(steps: int, seed: int = 0) -> onnx.ModelProto:
    """Stack differently wired Watts-Strogatz cells until there are at least `steps` nodes."""
    b, rng = Builder("wired_stack", seed), Random(seed)
    x = b.input("input", (1, 8, 8, 8))
    for cell in itertools.count():
        wiring = watts_strogatz(rng, CELL_SIZE)
        values: list[Tensor] = []
        for index, sources in enumerate(wiring):
            values.append(_mix(b, f"/cell{cell}/node{index}", [values[u] for u in sources] or [x], pick(rng, WIDTHS)))
        x = _mix(b, f"/cell{cell}", [values[v] for v in sinks(wiring)], 8)
        if len(b.nodes) >= steps:
            break
    return b.model({"output": x})


def deep_transformer(steps: int) -> onnx.ModelProto:
    """Stack pre-norm encoder layers, which all read one additive mask, until there are at least `steps` nodes."""
    b = Builder("deep_transformer")
    x, mask = b.input("input", (1, TOKENS, MODEL_WIDTH)), b.input("mask", (1, 1, TOKENS, TOKENS))
    for layer in itertools.count():
        scope = f"/layer{layer}"
        x = b.node(scope, "Add", x, _attention(b, f"{scope}/attention", x, mask))
        x = b.node(scope, "Add", x, _feed_forward(b, f"{scope}/mlp", x))
        if len(b.nodes) >= steps:
            break
    return b.model({"output": x})


def fan_out(steps: int) -> onnx.ModelProto:
    """Build `steps` nodes (at least three): a hub, readers of varied sizes, and a Concat of them all."""
    b, rng = Builder("fan_out"), Random(0)
    hub = b.node("/hub", "Relu", b.input("input", (1, 16)))
    widths = [pick(rng, range(1, 65)) for _ in range(max(steps - 2, 1))]
    branches = [_linear(b, f"/branch{index}", hub, f"to{width}", width) for index, width in enumerate(widths)]
    return b.model({"output": concat(b, "/join", branches)})


def tangle(steps: int) -> onnx.ModelProto:
    """Build `steps` nodes that join results from anywhere before them, so that a large share is live at once."""
    b, rng = Builder("tangle"), Random(0)
    results = [b.input("input", (1, 16))]
    unread: dict[str, Tensor] = {}
    for index in range(steps // 2):
        parts = [pick(rng, results), pick(rng, results)]
        for part in parts:
            unread.pop(part.name, None)
        joined, width = concat(b, f"/join{index}", parts), 12 * pick(rng, range(1, 9))
        results.append(_linear(b, f"/mix{index}", joined, f"{joined.shape[1]}to{width}", width))
        unread[results[-1].name] = results[-1]
    return b.model({f"output{index}": result for index, result in enumerate(unread.values())})


def _mix(b: Builder, scope: str, parts: Sequence[Tensor], channels: int) -> Tensor:
    """Join feature maps and project them to `channels`."""
    x = concat(b, scope, parts) if len(parts) > 1 else parts[0]
    weight = b.weight(f"{x.channels}to{channels}", (channels, x.channels, 1, 1), 1.5)
    # Tanh after a gain above 1 neither overflows nor dies out, however deep the stack.
    return b.node(scope, "Tanh", b.node(scope, "Conv", x, weight, shape=(1, channels, *x.shape[2:])))


def _linear(b: Builder, scope: str, x: Tensor, weight: str, width: int) -> Tensor:
    """Multiply by the shared weight of this name."""
    return b.node(scope, "MatMul", x, b.weight(weight, (x.shape[-1], width)), shape=(*x.shape[:-1], width))


def _norm(b: Builder, scope: str, x: Tensor) -> Tensor:
    """Normalise each token."""
    return b.node(scope, "LayerNormalization", x, b.constant("norm_scale", [1] * MODEL_WIDTH))


def _reshape(b: Builder, scope: str, x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Reshape, with one shared constant for each shape."""
    return b.node(scope, "Reshape", x, b.constant("x".join(map(str, shape)), shape, np.int64), shape=shape)


def _transpose(b: Builder, scope: str, x: Tensor, perm: tuple[int, ...]) -> Tensor:
    """Permute the axes."""
    return b.node(scope, "Transpose", x, shape=tuple(x.shape[axis] for axis in perm), perm=perm)


def _attention(b: Builder, scope: str, x: Tensor, mask: Tensor) -> Tensor:
    """Add a norm and masked multi-head self-attention."""
    x = _norm(b, scope, x)

    def heads(name: str, perm: tuple[int, ...]) -> Tensor:
        y = _linear(b, f"{scope}/{name}", x, name, MODEL_WIDTH)
        y = _reshape(b, f"{scope}/{name}", y, (1, TOKENS, HEADS, HEAD_WIDTH))
        return _transpose(b, f"{scope}/{name}", y, perm)

    query, key, value = heads("query", (0, 2, 1, 3)), heads("key", (0, 2, 3, 1)), heads("value", (0, 2, 1, 3))
    scores = b.node(scope, "MatMul", query, key, shape=(1, HEADS, TOKENS, TOKENS))
    scores = b.node(scope, "Mul", scores, b.constant("score_scale", HEAD_WIDTH**-0.5))
    shares = b.node(scope, "Softmax", b.node(scope, "Add", scores, mask))
    y = _transpose(b, scope, b.node(scope, "MatMul", shares, value, shape=value.shape), (0, 2, 1, 3))
    return _linear(b, f"{scope}/out", _reshape(b, scope, y, x.shape), "out", MODEL_WIDTH)


def _feed_forward(b: Builder, scope: str, x: Tensor) -> Tensor:
    """Add a norm and a two-layer perceptron."""
    x = _linear(b, f"{scope}/up", _norm(b, scope, x), "up", 4 * MODEL_WIDTH)
    return _linear(b, f"{scope}/down", b.node(scope, "Relu", x), "down", MODEL_WIDTH)
