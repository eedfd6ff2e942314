"""Shape rules that pass through floating point, where runtimes round differently and the largest result counts."""

from math import ceil, floor, inf, isfinite

import numpy as np

from hmsched.errors import Error
from hmsched.graph.onnx.rules import sized
from hmsched.graph.onnx.types import Operator, Rule, Type, Uncertain
from hmsched.graph.ranges import (
    Dim,
    between,
    ceil_div,
    either,
    ends,
    is_fixed,
    largest,
    maximum,
)


def _range(op: Operator) -> list[Type]:
    (start,), (limit,), (delta,) = op.numbers(0) or [], op.numbers(1) or [], op.fixed(2) or []
    if "int" in op.dtype():
        return op.like([maximum(0, ceil_div(limit - start if delta > 0 else start - limit, abs(delta)))])
    # Runtimes subtract in the tensor's precision or in double, and divide in either.
    narrow = np.float64 if op.dtype() == "float64" else np.float32
    spans = [span for a in ends(start) for b in ends(limit) for span in (b - a, float(narrow(b) - narrow(a)))]
    counts = [max(0, count) for span in spans for count in (span / delta, float(narrow(span) / narrow(delta)))]
    return op.like([between(ceil(min(counts)), ceil(max(counts)) if isfinite(max(counts)) else inf)])


def _scaled(size: Dim, scale: float) -> Dim:
    if not scale > 0:
        raise Error(f"its scale {scale} is not positive")
    if scale == int(scale):
        return size * int(scale)
    # Implementations multiply in single or in double precision, and 10 * 0.7 is 7 in one and 6 in the other.
    sizes = [floor(value) for end in ends(size) for value in (end * scale, np.float32(end) * np.float32(scale))]
    return between(min(sizes), max(sizes))


def _resize(op: Operator) -> list[Type]:
    shape = list(op.shape())
    axes = op.axes(len(op.inputs), len(shape), len(shape))
    modern = op.kind == "Resize" and op.version > 10
    if not (modern and op.has(3) and op.dims(3)):
        scales = op.fixed(2 if modern else 1, "scales")
        scales = scales or [1, 1, op.attributes["height_scale"], op.attributes["width_scale"]]  # the first Upsample
        sizes = [_scaled(shape[axis], scale) for axis, scale in zip(axes, scales, strict=True)]
    elif (policy := op.attributes.get("keep_aspect_ratio_policy", "stretch")) == "stretch":
        sizes = sized(op.dims(3))
    elif is_fixed(shape):
        old = largest(tuple(shape[axis] for axis in axes))
        ratio = (min if policy == "not_larger" else max)(a / b for a, b in zip(op.fixed(3) or (), old, strict=True))
        both = [(int(ratio * size + 0.5), int(np.float32(ratio) * np.float32(size) + 0.5)) for size in old]
        sizes = [either(*pair) for pair in both]
    else:
        raise Uncertain("it keeps an aspect ratio that depends on the data")
    for axis, size in zip(axes, sizes, strict=True):
        shape[axis] = size
    return op.like(shape)


RULES: dict[str, Rule] = {"Range": _range, "Resize": _resize, "Upsample": _resize}
