"""Shape rules for the operators that rearrange, cut, join or repeat tensors."""

from contextlib import suppress
from math import inf

from hmsched.errors import Error
from hmsched.graph.onnx.rules import agreed, broadcast, concatenated, sized
from hmsched.graph.onnx.types import Operator, Rule, Type, Uncertain, check_rank, dtype_name
from hmsched.graph.ranges import (
    Dim,
    Shape,
    between,
    ceil_div,
    either,
    elements,
    high,
    low,
    maximum,
    minimum,
)
from hmsched.units import format_shape

_TO_THE_END = (2**31 - 1, 2**63 - 1)


def _reshape(op: Operator) -> list[Type]:
    source, stated = op.shape(), op.dims(1, "shape")
    check_rank(len(stated))
    count = elements(source)
    copied = {} if op.attributes.get("allowzero") else dict(enumerate(source))  # what a 0 stands for, by axis
    target = [copied.get(axis, 0) if dim == 0 else dim for axis, dim in enumerate(stated)]
    target = [dim if isinstance(dim, int) or low(dim) >= 0 else between(0, inf) for dim in target]  # it may be -1
    surprises = [axis for axis in range(len(target)) if axis in copied and _may_copy(target, axis, source)]
    inferred = _inferred(source, target) if -1 in target else 0
    for axis in surprises:
        target[axis] = either(target[axis], source[axis])
    if target.count(-1) == 1:
        target[target.index(-1)] = either(inferred, _when_copied(source, stated, target)) if surprises else inferred
    result = sized(target)
    if high(elements(result)) < low(count) or high(count) < low(elements(result)):
        raise Error(f"it cannot reshape {format_shape(source)} to {format_shape(stated)}")
    return op.like(result)


def _empties(dim: Dim, source: Shape) -> bool:
    """Whether the source has no elements whenever `dim` is 0."""
    return elements(source) // dim * dim == elements(source)


def _may_copy(target: list[Dim], axis: int, source: Shape) -> bool:
    """Whether a run can work in which a data-dependent dim is 0, and so stands for another size."""
    dim = target[axis]
    if isinstance(dim, int) or low(dim) > 0 or dim == source[axis]:
        return False
    return not _empties(dim, source) or any(low(other) <= 0 for other in target[:axis] + target[axis + 1 :])


def _inferred(source: Shape, target: list[Dim]) -> Dim:
    """What -1 stands for. Runtimes leave empty axes out on both sides."""
    rest = elements(dim for dim in target if dim != -1)
    if rest == 0:
        return elements(dim for dim in source if dim != 0) // elements(dim for dim in target if dim not in (0, -1))
    return elements(source) // rest


def _when_copied(source: Shape, stated: list[Dim], target: list[Dim]) -> Dim:
    """What -1 stands for in the runs where a data-dependent dim is 0."""
    doubtful = [dim for dim in stated if not isinstance(dim, int) and low(dim) <= 0]
    return 0 if all(_empties(dim, source) for dim in doubtful) else _inferred(source, target)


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
    rank = len(shape) + len(op.dims(1, "axes"))
    check_rank(rank)
    for axis in sorted(op.axes(1, rank, 0)):
        shape.insert(axis, 1)
    return op.like(shape)


def _slice_length(size: Dim, start: Dim, stop: Dim, step: int) -> Dim:
    def clamped(index: Dim, least: int, most: Dim) -> Dim:
        if low(index) < 0 <= high(index):
            return between(least, high(most))
        return minimum(maximum(index + size if high(index) < 0 else index, least), most)

    if step < 0:
        span = clamped(start, 0, size - 1) - clamped(stop, -1, size - 1)
        if stop in _TO_THE_END:  # ONNX Runtime then runs to the start, where the standard gives nothing
            span = either(span, clamped(start, 0, size - 1) + 1)
        span = minimum(span, size)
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
    shapes = (sized([*shape[:axis], minimum(size, shape[axis]), *shape[axis + 1 :]]) for size in sizes)
    return [Type(op.dtype(), tuple(part_shape)) for part_shape in shapes]


def _pad(op: Operator) -> list[Type]:
    shape, pads = list(op.shape()), op.dims(1, "pads" if op.version > 1 else "paddings")
    axes = op.axes(3, len(shape), len(shape))
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        shape[axis] = shape[axis] + before + after
    if op.has(2) and op.input(2).constant:
        with suppress(Uncertain):
            op.numbers(2)  # this keeps the fill in the graph's settings, where fusion looks for it
    return op.like(sized(shape))


def _constant_of_shape(op: Operator) -> list[Type]:
    codes = [attribute.t.data_type for attribute in op.entry.proto.attribute if attribute.name == "value"]
    return [Type(dtype_name(codes[0]) if codes else "float32", tuple(sized(op.dims(0))))]


RULES: dict[str, Rule] = {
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
    "Expand": lambda op: op.like(broadcast(op.shape(), tuple(sized(op.dims(1))))),
    "Tile": lambda op: op.like([a * b for a, b in zip(op.shape(), sized(op.dims(1)), strict=True)]),
    "ConstantOfShape": _constant_of_shape,
    "Shape": lambda op: op.like([len(op.shape()[op.attributes.get("start", 0) : op.attributes.get("end")])], "int64"),
    "Size": lambda op: op.like([], "int64"),
}
