"""Shape rules for the standard operators where ONNX's own inference is wrong, lax, or cannot follow ranges."""

from collections.abc import Sequence
from functools import reduce
from itertools import zip_longest
from math import ceil, floor, inf, isfinite

import numpy as np

from hmsched.errors import Error
from hmsched.graph import window
from hmsched.graph.from_onnx.facts import Operator, Rule, Type, Uncertain, dtype_name
from hmsched.graph.ranges import (
    Dim,
    Shape,
    between,
    ceil_div,
    either,
    elements,
    ends,
    high,
    is_fixed,
    largest,
    low,
    maximum,
    minimum,
)
from hmsched.units import format_shape


def broadcast(*shapes: Shape) -> Shape:
    def pair(a: Dim, b: Dim) -> Dim:
        if a == b or b == 1 or a == 1:
            return b if a == 1 else a
        if isinstance(a, int) and isinstance(b, int):
            raise Error(f"the shapes {' and '.join(map(format_shape, shapes))} do not broadcast")
        # A dim that cannot be 1 is the result in every run that works.
        return (
            a
            if isinstance(a, int) or (low(a) > 1 and not isinstance(b, int))
            else b
            if low(b) > 1 or b == 0
            else either(a, b)
        )

    return tuple(reduce(pair, dims) for dims in zip_longest(*map(reversed, shapes), fillvalue=1))[::-1]


def agreed(a: Dim, b: Dim, what: str) -> Dim:
    """A dim that two tensors must share."""
    if high(a) < low(b) or high(b) < low(a):
        raise Error(f"its {what} differ: {a} and {b}")
    return b if isinstance(b, int) or (not isinstance(a, int) and high(b) < high(a)) else a


def matrix_product(a: Shape, b: Shape) -> Shape:
    if not a or not b:
        raise Error("it cannot multiply a scalar")
    agreed(a[-1], b[-2 if len(b) > 1 else 0], "inner dims")
    return (*broadcast(a[:-2], b[:-2]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


def convolved(op: Operator, data: Shape, weights: Shape) -> Shape:
    groups = op.attributes.get("group", 1)
    if len(data) != len(weights) or len(data) < 3 or groups < 1:
        raise Error(f"its input {format_shape(data)}, weights {format_shape(weights)} and group {groups} do not fit")
    agreed(data[1], weights[1] * groups, "input's channels and its weights' channels times groups")
    if isinstance(weights[0], int) and weights[0] % groups:
        raise Error(f"its {weights[0]} output channels do not divide into {groups} groups")
    return (data[0], weights[0], *window.output_sizes(op.attributes, data[2:], _kernel(weights)))


def pooled(op: Operator, data: Shape) -> Shape:
    return (*data[:2], *window.output_sizes(op.attributes, data[2:], op.attributes.get("kernel_shape", ()), pool=True))


def concatenated(op: Operator, shapes: Sequence[Shape], axis: int) -> Shape:
    if len({len(shape) for shape in shapes}) != 1:
        shapes = [shape for shape in shapes if shape != (0,)]  # exporters write an empty list as this
    if len({len(shape) for shape in shapes}) != 1:
        raise Error("its inputs differ in rank")
    axis = op.axis(axis, len(shapes[0]))
    return tuple(
        sum(dims) if index == axis else reduce(lambda a, b: agreed(a, b, f"inputs' dims on axis {index}"), dims)
        for index, dims in enumerate(zip(*shapes, strict=True))
    )


def _kernel(weights: Shape) -> tuple[int, ...]:
    if not is_fixed(weights[2:]):
        raise Uncertain("its kernel's size depends on the data")
    return largest(weights[2:])


def _sized(dims: Sequence[Dim]) -> list[Dim]:
    if any(high(dim) < 0 for dim in dims):
        raise Error(f"it would make the negative shape {format_shape(dims)}")
    return [maximum(0, dim) for dim in dims]


def _broadcasting(dtype: str | int) -> Rule:
    """`dtype` is the output's type, or the input that has it."""

    def rule(op: Operator) -> list[Type]:
        shapes = [op.shape(index) for index in range(max(1, len(op.inputs)))]
        shape = shapes[0] if op.attributes.get("broadcast") else broadcast(*shapes)  # the form before opset 7
        return op.like(shape, dtype if isinstance(dtype, str) else op.dtype(dtype))

    return rule


def _conv_transpose(op: Operator) -> list[Type]:
    data, weights = op.shape(), op.shape(1)
    if len(data) != len(weights) or len(data) < 3:
        raise Error(f"its input {format_shape(data)} and weights {format_shape(weights)} do not fit")
    agreed(data[1], weights[0], "input's channels and its weights' channels")
    sizes: Sequence[Dim] = op.attributes.get("output_shape", ())[2 - len(data) :]
    windows = window.transposed_windows(op.attributes, [1] * len(data[2:]), _kernel(weights))
    sizes = sizes or [axis.transposed_size(size) for axis, size in zip(windows, data[2:], strict=True)]
    return op.like(_sized([data[0], weights[1] * op.attributes.get("group", 1), *sizes]))


def _pool(op: Operator) -> list[Type]:
    shape = pooled(op, op.shape())
    return [Type(op.dtype(), shape), Type("int64", shape)]


def _reshape(op: Operator) -> list[Type]:
    source, target = op.shape(), op.dims(1, "shape")
    count = elements(source)
    for index, dim in enumerate(target):
        copies = not op.attributes.get("allowzero") and index < len(source)
        if dim == 0 and copies:
            target[index] = source[index]
        elif not isinstance(dim, int) and low(dim) < 0:  # it may turn out to be -1
            target[index] = between(0, inf)
        elif not isinstance(dim, int) and copies and low(dim) == 0 < low(count):
            target[index] = either(dim, source[index])
    if target.count(-1) == 1:
        rest = elements(dim for dim in target if dim != -1)
        if rest == 0:  # runtimes then leave the empty axes out on both sides
            count, rest = (elements(dim for dim in dims if dim not in (0, -1)) for dims in (source, target))
        target[target.index(-1)] = count // rest
    result = _sized(target)
    if high(elements(result)) < low(elements(source)) or high(elements(source)) < low(elements(result)):
        raise Error(f"it cannot reshape {format_shape(source)} to {format_shape(op.dims(1, 'shape'))}")
    return op.like(result)


def _flatten(op: Operator) -> list[Type]:
    shape, axis = op.shape(), op.attributes.get("axis", 1)
    axis = axis if axis == len(shape) else op.axis(axis, len(shape))
    return op.like([elements(shape[:axis]), elements(shape[axis:])])


def _squeeze(op: Operator) -> list[Type]:
    shape = op.shape()
    axes = op.axes(1, len(shape), 0)
    if not axes:
        if any(not isinstance(dim, int) and low(dim) <= 1 <= high(dim) for dim in shape):
            return [Type(op.dtype(), tuple(dim for dim in shape if dim != 1), vague=True)]
        axes = [axis for axis, dim in enumerate(shape) if dim == 1]
    for axis in axes:
        agreed(shape[axis], 1, f"input's dim {axis} and the one that it may remove")
    return op.like([dim for axis, dim in enumerate(shape) if axis not in axes])


def _unsqueeze(op: Operator) -> list[Type]:
    shape = list(op.shape())
    for axis in sorted(op.axes(1, len(shape) + len(op.dims(1, "axes")), 0)):
        shape.insert(axis, 1)
    return op.like(shape)


def _slice_length(size: Dim, start: Dim, stop: Dim, step: int) -> Dim:
    def clamped(index: Dim, least: int, most: Dim) -> Dim:
        if low(index) < 0 <= high(index):
            return between(least, high(most))
        return minimum(maximum(index + size if high(index) < 0 else index, least), most)

    if step < 0:
        span = clamped(start, 0, size - 1) - clamped(stop, -1, size - 1)
    else:
        span = clamped(stop, 0, size) - clamped(start, 0, size)
        if 0 <= low(stop - start) <= high(stop - start) < high(span):  # a window of known width, wherever it lies
            span = between(0, high(stop - start))
    return ceil_div(maximum(0, span), abs(step))


def _slice(op: Operator) -> list[Type]:
    shape, starts, stops = list(op.shape()), op.dims(1, "starts"), op.dims(2, "ends")
    steps = op.fixed(4) or [1] * len(starts)
    for axis, start, stop, step in zip(op.axes(3, len(shape), len(starts)), starts, stops, steps, strict=True):
        shape[axis] = _slice_length(shape[axis], start, stop, step)
    return op.like(shape)


def _split(op: Operator) -> list[Type]:
    shape, count = op.shape(), len(op.entry.outputs)
    axis = op.axis(op.attributes.get("axis", 0), len(shape))
    sizes = op.numbers(1, "split")
    if not sizes:
        part = ceil_div(shape[axis], count)
        sizes = [part] * (count - 1) + [shape[axis] - part * (count - 1)]
    agreed(sum(sizes), shape[axis], "parts' total and its input's dim")
    if len(sizes) != count:
        raise Error(f"it splits into {len(sizes)} parts and has {count} outputs")
    return [Type(op.dtype(), (*shape[:axis], minimum(size, shape[axis]), *shape[axis + 1 :])) for size in _sized(sizes)]


def _pad(op: Operator) -> list[Type]:
    shape, pads = list(op.shape()), op.dims(1, "pads" if op.version > 1 else "paddings")
    axes = op.axes(3, len(shape), len(shape))
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        shape[axis] = shape[axis] + before + after
    return op.like(_sized(shape))


def _range(op: Operator) -> list[Type]:
    (start,), (limit,), (delta,) = op.numbers(0) or (), op.numbers(1) or (), op.fixed(2) or ()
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
        scales = op.fixed(2 if modern else 1, "scales") or [
            1,
            1,
            op.attributes["height_scale"],
            op.attributes["width_scale"],
        ]
        sizes = [_scaled(shape[axis], scale) for axis, scale in zip(axes, scales, strict=True)]
    elif (policy := op.attributes.get("keep_aspect_ratio_policy", "stretch")) == "stretch":
        sizes = _sized(op.dims(3))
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


def _constant_of_shape(op: Operator) -> list[Type]:
    codes = [attribute.t.data_type for attribute in op.entry.proto.attribute if attribute.name == "value"]
    return [Type(dtype_name(codes[0]) if codes else "float32", tuple(_sized(op.dims(0))))]


def _dropout(op: Operator) -> list[Type]:
    return [op.type(), Type("bool" if op.version >= 10 else op.dtype(), op.shape())]


def _batch_normalization(op: Operator) -> list[Type]:
    if op.attributes.get("spatial", 1) and len(op.shape()) > 1:
        agreed(op.shape()[1], elements(op.shape(1)), "input's channels and its scale's length")
    return [op.type(), *[op.type(3)] * 4]


def _layer_normalization(op: Operator) -> list[Type]:
    shape = op.shape()
    axis = op.axis(op.attributes.get("axis", -1), len(shape))
    statistics = Type(dtype_name(op.attributes.get("stash_type", 1)), shape[:axis] + (1,) * (len(shape) - axis))
    return [op.type(), statistics, statistics]


def _same(op: Operator) -> list[Type]:
    return [op.type()]


RULES: dict[str, Rule] = {
    **dict.fromkeys(("Add", "Sub", "Mul", "Div", "Mod", "Pow", "Sum", "Max", "Min", "Mean"), _broadcasting(0)),
    **dict.fromkeys(("And", "Or", "Xor", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor"), _broadcasting(0)),
    **dict.fromkeys(("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"), _broadcasting("bool")),
    **dict.fromkeys(("Identity", "Relu", "Sigmoid", "Tanh", "Softmax", "Clip", "LeakyRelu", "Exp", "Neg"), _same),
    **dict.fromkeys(("GroupNormalization", "MeanVarianceNormalization", "Abs", "Sqrt", "Log", "Erf"), _same),
    **dict.fromkeys(("MaxPool", "AveragePool", "LpPool"), _pool),
    **dict.fromkeys(("Resize", "Upsample"), _resize),
    "Where": _broadcasting(1),
    "Conv": lambda op: op.like(convolved(op, op.shape(), op.shape(1))),
    "ConvInteger": lambda op: op.like(convolved(op, op.shape(), op.shape(1)), "int32"),
    "QLinearConv": lambda op: op.like(convolved(op, op.shape(), op.shape(3)), op.dtype(7)),
    "ConvTranspose": _conv_transpose,
    "MatMul": lambda op: op.like(matrix_product(op.shape(), op.shape(1))),
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Concat": lambda op: op.like(
        concatenated(op, [op.shape(index) for index in range(len(op.inputs))], op.attributes.get("axis", 1))
    ),
    "Slice": _slice,
    "Split": _split,
    "Pad": _pad,
    "Expand": lambda op: op.like(broadcast(op.shape(), tuple(_sized(op.dims(1))))),
    "Tile": lambda op: op.like([a * b for a, b in zip(op.shape(), _sized(op.dims(1)), strict=True)]),
    "Range": _range,
    "ConstantOfShape": _constant_of_shape,
    "Shape": lambda op: op.like([len(op.shape()[op.attributes.get("start", 0) : op.attributes.get("end")])], "int64"),
    "Size": lambda op: op.like([], "int64"),
    "Dropout": _dropout,
    "BatchNormalization": _batch_normalization,
    "LayerNormalization": _layer_normalization,
}
