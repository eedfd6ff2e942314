"""Shape rules for operators that select by value, so that only a run tells how much they give."""

from math import inf

import numpy as np

from hmsched.graph.onnx.rules import agreed
from hmsched.graph.onnx.types import Array, Operator, Rule, Type, Uncertain
from hmsched.graph.ranges import Dim, Shape, between, elements, high, is_fixed, maximum, minimum


def _selected(dtype: str, shape: Shape, axis: int, count: Dim, most: Dim) -> Type:
    """`count` items along `axis`, of which the operator can give `most`."""
    before, after = shape[:axis], shape[axis + 1 :]
    return Type(dtype, (*before, count, *after), offer=(*before, most, *after))


def _constant(op: Operator, index: int) -> Array | None:
    """The input's elements, if they are the same in every run and few enough to evaluate."""
    try:
        array = op.evaluate(op.input(index)) if op.input(index).constant else None
    except Uncertain:
        return None
    return array if array is not None and is_fixed(array.flat) else None


def _non_zero(op: Operator) -> list[Type]:
    data = _constant(op, 0)
    count = between(0, inf) if data is None else int(np.count_nonzero(data))
    return [_selected("int64", (max(1, len(op.shape())), 0), 1, count, elements(op.shape()))]


def _along_axis(op: Operator) -> tuple[Shape, int]:
    """The input's shape and the axis to select on; without that attribute the input is flattened."""
    if "axis" not in op.attributes:
        return (elements(op.shape()),), 0
    return op.shape(), op.axis(op.attributes["axis"], len(op.shape()))


def _compress(op: Operator) -> list[Type]:
    (shape, axis), condition = _along_axis(op), _constant(op, 1)
    most = minimum(shape[axis], elements(op.shape(1)))
    count = between(0, inf) if condition is None else minimum(int(np.count_nonzero(condition)), most)
    return [_selected(op.dtype(), shape, axis, count, most)]


def _unique(op: Operator) -> list[Type]:
    (shape, axis), data = _along_axis(op), _constant(op, 0)
    if data is None:
        count = between(0, inf)
    else:
        count = np.unique(data, axis=op.attributes.get("axis"), equal_nan=False).shape[axis]
    each = _selected("int64", (0,), 0, count, shape[axis])
    return [_selected(op.dtype(), shape, axis, count, shape[axis]), each, Type("int64", (shape[axis],)), each]


def _non_max_suppression(op: Operator) -> list[Type]:
    batches, classes, boxes = op.shape(1)
    try:
        limit = maximum(0, op.dims(2)[0]) if op.has(2) else 0
    except Uncertain:
        limit = boxes
    return [_selected("int64", (0, 3), 0, between(0, inf), batches * classes * minimum(boxes, limit))]


def _top_k(op: Operator) -> list[Type]:
    shape, (count,) = op.shape(), op.dims(1, "k")
    axis = op.axis(op.attributes.get("axis", -1), len(shape))
    agreed(count, between(0, high(shape[axis])), "k and the dim that it selects from")
    if not isinstance(count, int) and high(count) < inf:
        count = minimum(count, shape[axis])
    count = maximum(0, count)
    return [_selected(dtype, shape, axis, count, shape[axis]) for dtype in (op.dtype(), "int64")]


RULES: dict[str, Rule] = {
    "NonZero": _non_zero,
    "Compress": _compress,
    "Unique": _unique,
    "NonMaxSuppression": _non_max_suppression,
    "TopK": _top_k,
}
