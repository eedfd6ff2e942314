"""One step of focus stacking, which merges a photograph into the Laplacian pyramid of those before it.

Every input and output is NCHW. `image` is uint8 BGR. The rest is the float32 state, and the output that replaces an
input has that input's name with `new_` in front:

- `laplacian0` to `laplacian4`, with `energy0` to `energy4`, each level half the size of the last, rounded up;
- `top_by_deviation` with `deviation`, and `top_by_entropy` with `entropy`, half the size again.

A state of zeros, with an entropy of -1, loses everywhere to the first photograph.
"""

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, numpy_helper

from .builder import Builder, Tensor

LEVELS = 5
KERNEL = (0.05, 0.25, 0.4, 0.25, 0.05)
GREY = (0.114, 0.587, 0.299)
# Mirroring two pixels without repeating the edge takes three, even at the top of the pyramid.
MINIMUM_SIZE = 2 * 2**LEVELS + 1


def focus_stack(width: int = 3000, height: int = 2000) -> onnx.ModelProto:
    """Build one step of focus stacking for images of at least 65x65 pixels."""
    if min(width, height) < MINIMUM_SIZE:
        raise ValueError(f"the image must be at least {MINIMUM_SIZE}x{MINIMUM_SIZE} pixels, not {width}x{height}")
    b = Builder("focus_stack")
    level = b.node("/image", "Cast", b.input("image", (1, 3, height, width), TensorProto.UINT8), to=TensorProto.FLOAT)
    state: dict[str, Tensor] = {}
    for index in range(LEVELS):
        scope = f"/level{index}"
        reduced = _blur(b, f"{scope}/reduce", level, stride=2)
        laplacian = b.node(scope, "Sub", level, _expand(b, f"{scope}/expand", reduced, level.shape))
        grey = _grey(b, f"{scope}/grey", laplacian)
        energy = _blur(b, f"{scope}/energy", b.node(f"{scope}/energy", "Mul", grey, grey))
        state |= _merge(b, f"{scope}/merge", f"laplacian{index}", laplacian, f"energy{index}", energy)
        level = reduced
    grey = _grey(b, "/top/grey", level)
    for name, measure in (("deviation", _deviation), ("entropy", _entropy)):
        state |= _merge(b, f"/top/{name}/merge", f"top_by_{name}", level, name, measure(b, f"/top/{name}", grey))
    return b.model(state)


def _merge(b: Builder, scope: str, name: str, pixels: Tensor, score_name: str, score: Tensor) -> dict[str, Tensor]:
    """Declare two inputs of the state and return their successors, in which the new pixels win a tie."""
    old_pixels, old_score = b.input(name, pixels.shape), b.input(score_name, score.shape)
    wins = b.node(scope, "GreaterOrEqual", score, old_score)
    return {
        f"new_{name}": b.node(scope, "Where", wins, pixels, old_pixels, shape=pixels.shape),
        f"new_{score_name}": b.node(scope, "Max", score, old_score),
    }


def _filter(b: Builder, scope: str, x: Tensor, weights: ArrayLike, strides: tuple[int, int] = (1, 1)) -> Tensor:
    """Add an unpadded convolution, which is depthwise if its filters have fewer channels than its input."""
    weight = b.constant(f"{scope}/weight", weights)
    filters, depth, *kernel = weight.shape
    size = [(n - k) // stride + 1 for n, k, stride in zip(x.shape[2:], kernel, strides, strict=True)]
    group = x.channels // depth
    return b.node(
        scope, "Conv", x, weight, shape=(1, filters, *size), group=group, kernel_shape=kernel, strides=strides
    )


def _mirror(b: Builder, scope: str, x: Tensor) -> Tensor:
    """Mirror two pixels at each border, without repeating the edge."""
    pads = b.constant("border", [0, 0, 2, 2] * 2, np.int64)
    return b.node(scope, "Pad", x, pads, shape=(*x.shape[:2], x.shape[2] + 4, x.shape[3] + 4), mode="reflect")


def _blur(b: Builder, scope: str, x: Tensor, stride: int = 1) -> Tensor:
    """Blur each channel and keep every `stride`-th pixel."""
    taps = np.tile(KERNEL, (x.channels, 1))
    x = _filter(b, f"{scope}/vertical", _mirror(b, scope, x), taps[:, None, :, None], (stride, 1))
    return _filter(b, f"{scope}/horizontal", x, taps[:, None, None, :], (1, stride))


def _expand(b: Builder, scope: str, x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Spread the pixels over the even positions of `shape`, with zeros between, and blur."""
    # Multiplying by 4 here rather than after the blur gives the same bits, and saves a pass.
    four = b.constant("four", np.full((3, 1, 1, 1), 4))
    extra = [1 - n % 2 for n in shape[2:]]
    x = b.node(
        scope, "ConvTranspose", x, four, shape=shape, group=3, kernel_shape=[1, 1], output_padding=extra, strides=[2, 2]
    )
    return _blur(b, scope, x)


def _grey(b: Builder, scope: str, x: Tensor) -> Tensor:
    """Turn BGR into grey."""
    return _filter(b, scope, x, np.reshape(GREY, (1, 3, 1, 1)))


def _deviation(b: Builder, scope: str, grey: Tensor) -> Tensor:
    """Compute the variance over 5x5."""
    # One channel for each pixel's distance from its window's mean: E[x^2] - E[x]^2 would cancel badly in float32.
    centred = _filter(b, f"{scope}/centre", _mirror(b, scope, grey), (np.eye(25) - 1 / 25).reshape(25, 1, 5, 5))
    return _filter(b, f"{scope}/mean", b.node(scope, "Mul", centred, centred), np.full((1, 25, 1, 1), 1 / 25))


def _entropy(b: Builder, scope: str, grey: Tensor) -> Tensor:
    """Compute minus the 5x5 sum of grey times the log of its level's share, where levels round down."""
    pixels = grey.shape[2] * grey.shape[3]
    clamped = b.node(scope, "Clip", grey, b.constant("black", 0), b.constant("white", 255))
    levels = b.node(scope, "Cast", clamped, to=TensorProto.INT64)
    length = b.constant("top_length", [pixels], np.int64)
    flat = b.node(scope, "Reshape", levels, length, shape=(pixels,))
    ones = b.node(scope, "ConstantOfShape", length, shape=(pixels,), value=numpy_helper.from_array(np.ones(1, "f4")))
    counts = b.node(scope, "ScatterElements", b.constant("empty_histogram", np.zeros(256)), flat, ones, reduction="add")
    shares = b.node(scope, "Div", counts, b.constant("top_pixels", pixels))
    logs = b.node(scope, "Log", b.node(scope, "Add", shares, b.constant("epsilon", 0.00001)))
    terms = b.node(scope, "Mul", grey, b.node(scope, "Gather", logs, levels, shape=grey.shape))
    return _filter(b, f"{scope}/sum", _mirror(b, scope, terms), np.full((1, 1, 5, 5), -1))
