"""The layers that the image classifiers share, with batch norm folded into the convolutions."""

import math
from collections.abc import Sequence

import numpy as np

from .builder import Builder, Tensor

# A ReLU halves the signal's power, and the convolution next to it makes that up.
RELU_GAIN = math.sqrt(2)
SMALL_IMAGE = 64  # pixels; a stem does not shrink an image of this size or less


def conv(
    b: Builder,
    scope: str,
    x: Tensor,
    channels: int,
    kernel: int = 1,
    stride: int = 1,
    *,
    dilation: int = 1,
    group: int = 1,
    pads: tuple[int, int] | None = None,
    gain: float = RELU_GAIN,
    bias: bool = True,
) -> Tensor:
    """Add a square convolution with `pads` before and after each axis, by default enough to keep the size."""
    reach = dilation * (kernel - 1)
    before, after = pads or (reach // 2, reach // 2)
    size = [(n + before + after - reach - 1) // stride + 1 for n in x.shape[2:]]
    weights = [b.weight(f"{scope}/weight", (channels, x.channels // group, kernel, kernel), gain)]
    if bias:
        weights.append(b.weight(f"{scope}/bias", (channels,), 0.01))
    return b.node(
        scope,
        "Conv",
        x,
        *weights,
        shape=(x.shape[0], channels, *size),
        dilations=[dilation] * 2,
        group=group,
        kernel_shape=[kernel] * 2,
        pads=[before, before, after, after],
        strides=[stride] * 2,
    )


def relu_conv(b: Builder, scope: str, x: Tensor, channels: int, kernel: int = 1, stride: int = 1) -> Tensor:
    """Add a ReLU and a convolution."""
    return conv(b, scope, b.node(scope, "Relu", x), channels, kernel, stride)


def separable(
    b: Builder,
    scope: str,
    x: Tensor,
    channels: int,
    kernel: int,
    stride: int = 1,
    *,
    dilation: int = 1,
    gain: float = RELU_GAIN,
) -> Tensor:
    """Add a ReLU, a depthwise convolution and a pointwise one."""
    x = b.node(scope, "Relu", x)
    x = conv(b, f"{scope}/dw", x, x.channels, kernel, stride, dilation=dilation, group=x.channels, gain=1, bias=False)
    return conv(b, f"{scope}/pw", x, channels, gain=gain)


def double_separable(b: Builder, scope: str, x: Tensor, channels: int, kernel: int, stride: int) -> Tensor:
    """Add two separable convolutions, as NASNet and DARTS do wherever their cells show one."""
    x = separable(b, f"{scope}/sep1", x, channels, kernel, stride)
    # The result is added to another branch, so half the power is its fair share.
    return separable(b, f"{scope}/sep2", x, channels, kernel, gain=1)


def pool(b: Builder, scope: str, op: str, x: Tensor, stride: int) -> Tensor:
    """Add a padded 3x3 MaxPool or AveragePool."""
    shape = (*x.shape[:2], *(math.ceil(n / stride) for n in x.shape[2:]))
    return b.node(scope, op, x, shape=shape, kernel_shape=[3, 3], pads=[1] * 4, strides=[stride] * 2)


def concat(b: Builder, scope: str, parts: Sequence[Tensor]) -> Tensor:
    """Join tensors along their channels."""
    batch, _, *size = parts[0].shape
    return b.node(scope, "Concat", *parts, shape=(batch, sum(x.channels for x in parts), *size), axis=1)


def factorized_reduce(b: Builder, scope: str, x: Tensor, channels: int) -> Tensor:
    """Halve a square map with two strided pointwise convolutions, one on the even pixels and one on the odd."""
    x = b.node(scope, "Relu", x)
    even = conv(b, f"{scope}/even", x, channels // 2, stride=2)
    size = x.shape[2]
    bounds = {"starts": [1, 1], "ends": [size, size], "axes": [2, 3]}
    arguments = [b.constant(f"{scope}/{name}", value, np.int64) for name, value in bounds.items()]
    shifted = b.node(scope, "Slice", x, *arguments, shape=(*x.shape[:2], size - 1, size - 1))
    # An odd size has one odd pixel fewer than it has even ones.
    odd = conv(b, f"{scope}/odd", shifted, channels - channels // 2, stride=2, pads=(0, size % 2))
    return concat(b, scope, [even, odd])


def classifier(b: Builder, x: Tensor, classes: int) -> Tensor:
    """Add global average pooling and a linear layer."""
    batch, channels = x.shape[:2]
    x = b.node("/classifier", "GlobalAveragePool", x, shape=(batch, channels, 1, 1))
    x = b.node("/classifier", "Flatten", x, shape=(batch, channels))
    weight, bias = b.weight("/classifier/weight", (classes, channels)), b.weight("/classifier/bias", (classes,), 0.01)
    return b.node("/classifier", "Gemm", x, weight, bias, shape=(batch, classes), transB=1)
