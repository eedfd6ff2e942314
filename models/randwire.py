"""RandWire, from "Exploring Randomly Wired Neural Networks for Image Recognition" (Xie et al., 2019)."""

import math
from collections.abc import Sequence
from random import Random

import onnx

from .builder import Builder, Tensor
from .layers import SMALL_IMAGE, classifier, conv, relu_conv, separable
from .wiring import sinks, watts_strogatz


def randwire(
    seed: int = 0,
    *,
    resolution: int = 224,
    channels: int = 78,
    nodes: int = 32,
    neighbours: int = 4,
    rewiring: float = 0.75,
    features: int = 1280,
    classes: int = 1000,
    batch: int = 1,
) -> onnx.ModelProto:
    """Build three Watts-Strogatz stages of `nodes` nodes each, by default the paper's small regime with WS(4, 0.75)."""
    b, rng = Builder("randwire", seed), Random(seed)
    stride = 1 if resolution <= SMALL_IMAGE else 2
    x = conv(b, "/conv1", b.input("input", (batch, 3, resolution, resolution)), channels // 2, 3, stride)
    x = relu_conv(b, "/conv2", x, channels, 3, stride)
    for stage in range(3):
        wiring = watts_strogatz(rng, nodes, neighbours, rewiring)
        x = _stage(b, f"/conv{stage + 3}", x, channels * 2**stage, wiring, rng)
    x = b.node("/classifier", "Relu", relu_conv(b, "/head", x, features))
    return b.model({"logits": classifier(b, x, classes)})


def _stage(b: Builder, scope: str, x: Tensor, channels: int, wiring: list[list[int]], rng: Random) -> Tensor:
    """Add a stage whose source nodes halve its input and whose sinks are averaged."""
    values: list[Tensor] = []
    for index, sources in enumerate(wiring):
        name = f"{scope}/node{index}"
        total = _weighted_sum(b, name, [values[u] for u in sources], rng) if sources else x
        values.append(separable(b, name, total, channels, 3, 1 if sources else 2))
    total, *others = (values[v] for v in sinks(wiring))
    for other in others:
        total = b.node(scope, "Add", total, other)
    return b.node(scope, "Div", total, b.constant(f"{scope}/count", len(others) + 1)) if others else total


def _weighted_sum(b: Builder, scope: str, terms: Sequence[Tensor], rng: Random) -> Tensor:
    """Sum tensors with positive weights, which stand for the paper's sigmoids folded into constants."""
    if len(terms) == 1:
        return terms[0]

    def weighted(index: int) -> Tensor:
        weight = (0.75 + rng.random() / 2) / math.sqrt(len(terms))
        return b.node(scope, "Mul", terms[index], b.constant(f"{scope}/w{index}", weight))

    total = weighted(0)
    for index in range(1, len(terms)):
        total = b.node(scope, "Add", total, weighted(index))
    return total
