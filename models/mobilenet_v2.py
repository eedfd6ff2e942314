"""The network of "MobileNetV2: Inverted Residuals and Linear Bottlenecks" (Sandler et al., 2018)."""

import onnx

from .builder import Builder, Tensor
from .layers import classifier, conv

# Expansion, channels, repeats and the first repeat's stride.
STAGES = ((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1))


def mobilenet_v2(
    *, resolution: int = 224, width: float = 1.0, features: int | None = None, classes: int = 1000, batch: int = 1
) -> onnx.ModelProto:
    """Build MobileNetV2, whose last convolution has `features` channels, by default 1280 or more as in the paper."""
    b = Builder("mobilenet_v2")
    x = b.input("input", (batch, 3, resolution, resolution))
    x = _conv_relu6(b, "/stem", x, _rounded(32 * width), 3, 2)
    blocks = [(t, c, 1 if repeat else s, repeat > 0) for t, c, n, s in STAGES for repeat in range(n)]
    for index, (expansion, channels, stride, residual) in enumerate(blocks):
        scope = f"/block{index}"
        y = _conv_relu6(b, f"{scope}/expand", x, x.channels * expansion) if expansion > 1 else x
        y = _conv_relu6(b, f"{scope}/dw", y, y.channels, 3, stride, group=y.channels)
        # A quiet branch keeps the sum from growing with every block.
        y = conv(b, f"{scope}/project", y, _rounded(channels * width), gain=0.5 if residual else 1)
        x = b.node(scope, "Add", x, y) if residual else y
    x = _conv_relu6(b, "/head", x, features or _rounded(1280 * max(width, 1)))
    return b.model({"logits": classifier(b, x, classes)})


def _conv_relu6(
    b: Builder, scope: str, x: Tensor, channels: int, kernel: int = 1, stride: int = 1, group: int = 1
) -> Tensor:
    """Add a convolution and a ReLU6."""
    x = conv(b, scope, x, channels, kernel, stride, group=group)
    return b.node(scope, "Clip", x, b.constant("zero", 0), b.constant("six", 6))


def _rounded(channels: float) -> int:
    """Round to the nearest multiple of 8 that loses at most a tenth."""
    nearest = int(channels + 4) // 8 * 8
    return nearest if nearest >= 0.9 * channels else nearest + 8
