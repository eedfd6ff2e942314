"""The operators that models compute shapes with, on arrays whose elements may be ranges."""

import operator
from collections.abc import Callable
from functools import reduce
from itertools import product
from math import inf, isfinite
from typing import Any

import numpy as np
import onnx

from hmsched.graph.onnx.types import Array, Operator, Uncertain, Value, numpy_dtype
from hmsched.graph.ranges import Dim, Ranged, between, either, elements, ends, high, low, maximum, minimum

Formula = Callable[..., Any]  # (operator, output, *input arrays) -> the output's elements
NEED_NO_VALUES = frozenset({"Shape", "Size", "SequenceLength", "ConstantOfShape"})


def _dtype(value: Value) -> np.dtype[Any]:
    assert value.type is not None
    return numpy_dtype(value.type.dtype)


def _each(function: Callable[..., Any], *arrays: Array) -> Array:
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*(array.astype(object) for array in arrays)), object)


def _by_corners(exact: Callable[..., Any], dtype: np.dtype[Any]) -> Callable[..., Dim]:
    """A function that is monotonic in each argument takes its extremes at the ends of their ranges."""

    def ranged(*arguments: Dim) -> Dim:
        corners = [float(exact(*map(dtype.type, corner))) for corner in product(*map(ends, arguments))]
        return between(-inf, inf) if np.isnan(corners).any() else between(min(corners), max(corners))

    return ranged


def _pointwise(exact: Callable[..., Any], whole: Callable[..., Any] | None = None, monotonic: bool = True) -> Formula:
    """`exact` serves known arrays; `whole` serves ranges of whole numbers, and corners those of real ones."""

    def formula(op: Operator, output: Value, *arrays: Array) -> Any:
        dtype = _dtype(op.input(0))
        if all(array.dtype != object for array in arrays):
            return exact(*arrays)
        if dtype.kind in "iub" and whole:
            return _each(whole, *arrays)
        if dtype.kind == "f" and monotonic:
            return _each(_by_corners(exact, dtype), *arrays)
        raise Uncertain

    return formula


def _variadic(formula: Formula) -> Formula:
    return lambda op, output, *arrays: reduce(lambda a, b: np.asarray(formula(op, output, a, b)), arrays)


def _reduction(formula: Formula, exact: Callable[..., Any]) -> Formula:
    def reduced(op: Operator, output: Value, data: Array, axes: Array | None = None) -> Any:
        if data.dtype != object:
            given = op.axes(1, data.ndim, 0)
            return exact(data, tuple(given) if given or op.attributes.get("noop_with_empty_axes") else None)
        if elements(_fixed_shape(output)) != 1:
            raise Uncertain
        items = [data.reshape(-1)[index : index + 1] for index in range(data.size)]
        return _variadic(formula)(op, output, *items)

    return reduced


def _divide(op: Operator, output: Value, a: Array, b: Array) -> Any:
    def truncated(x: Dim, y: Dim) -> Dim:
        """ONNX rounds a quotient of integers towards zero."""
        if low(y) < 0:
            return -truncated(x, -y) if high(y) < 0 else between(-inf, inf)
        if low(x) >= 0:
            return x // y
        return -(-x // y) if high(x) <= 0 else either(x // y, -(-x // y))

    if _dtype(output).kind in "iu":
        if object not in (a.dtype, b.dtype) and b.all():
            return (a - np.fmod(a, b)) // b
        return _each(truncated, a, b)
    if b.dtype == object and any(low(y) <= 0 <= high(y) for y in b.flat):
        raise Uncertain
    return _pointwise(np.divide)(op, output, a, b)


def _modulo(op: Operator, output: Value, a: Array, b: Array) -> Any:
    def ranged(x: Dim, y: Dim) -> Dim:
        if low(y) < 0 or (low(x) < 0 and op.attributes.get("fmod")):
            return between(-inf, inf)
        return 0 if x // y * y == x else between(0, high(y) - 1)

    return _pointwise(np.fmod if op.attributes.get("fmod") else np.mod, ranged, monotonic=False)(op, output, a, b)


def _cast(op: Operator, output: Value, data: Array, *_: object) -> Any:
    dtype = _dtype(output)

    def ranged(x: Dim) -> Dim:
        least, most = ends(x)
        if dtype.kind == "b":
            if least > 0 or most < 0:
                return 1
            return 0 if least == most else between(0, 1)
        if dtype.kind == "f":
            return _by_corners(lambda y: y, dtype)(x)
        if _dtype(op.input(0)).kind in "iub":
            return x
        return between(int(least) if isfinite(least) else least, int(most) if isfinite(most) else most)

    return _each(ranged, data) if data.dtype == object else data


def _comparison(exact: Callable[..., Any]) -> Formula:
    def ranged(a: Dim, b: Dim) -> Dim:
        least, most = ends(a - b)
        results = {int(exact(difference, 0)) for difference in (least, most, min(max(0, least), most))}
        return between(min(results), max(results))

    def formula(op: Operator, output: Value, a: Array, b: Array) -> Any:
        if object not in (a.dtype, b.dtype):
            return exact(a, b)
        if _dtype(op.input(0)).kind not in "iub":
            raise Uncertain  # either side may be NaN, which no range holds
        return _each(ranged, a, b)

    return formula


def _where(op: Operator, output: Value, *arrays: Array) -> Any:
    def chosen(condition: Dim, a: Dim, b: Dim) -> Dim:
        if isinstance(condition, Ranged):
            return either(a, b)
        return a if condition else b

    if all(array.dtype != object for array in arrays):
        return np.where(arrays[0], arrays[1], arrays[2])
    return _each(chosen, *arrays)


def _clip(op: Operator, output: Value, data: Array, least: Array | None = None, most: Array | None = None) -> Any:
    for kind, limit in (("Max", op.attributes.get("min", least)), ("Min", op.attributes.get("max", most))):
        if limit is not None:
            data = np.asarray(FORMULAS[kind](op, output, data, np.asarray(limit)))
    return data


def _shape(op: Operator, *_: object) -> Any:
    return np.array(op.shape()[op.attributes.get("start", 0) : op.attributes.get("end")], object)


def _slice(op: Operator, output: Value, data: Array, *_: object) -> Any:
    starts, stops = op.fixed(1, "starts") or [], op.fixed(2, "ends") or []
    index = [slice(None)] * data.ndim
    steps = op.fixed(4) or [1] * len(starts)
    for axis, start, stop, step in zip(op.axes(3, data.ndim, len(starts)), starts, stops, steps, strict=True):
        index[axis] = slice(max(start, -data.shape[axis]), stop, step)
    return data[tuple(index)]


def _split(op: Operator, output: Value, data: Array, *_: object) -> Any:
    axis = op.attributes.get("axis", 0)
    sizes = [value.type.shape[axis] for value in op.outputs if value.type and value.type.shape]
    return np.split(data, np.cumsum(np.array(sizes[:-1], np.int64)), axis)[op.outputs.index(output)]


def _filled(op: Operator, output: Value, *_: object) -> Any:
    stated = [attribute.t for attribute in op.entry.proto.attribute if attribute.name == "value"]
    fill = onnx.numpy_helper.to_array(stated[0]) if stated else np.zeros(1)
    return np.full(_fixed_shape(output), fill.reshape(()))


def _range(op: Operator, output: Value, start: Array, limit: Array, delta: Array) -> Any:
    return start.reshape(()) + np.arange(_fixed_shape(output)[0]).astype(delta.dtype) * delta.reshape(())


def _fixed_shape(value: Value) -> Any:
    assert value.type is not None
    return value.type.shape


_ADD, _MUL = _pointwise(np.add, operator.add), _pointwise(np.multiply, operator.mul)
_MAX, _MIN = _pointwise(np.maximum, maximum), _pointwise(np.minimum, minimum)

FORMULAS: dict[str, Formula] = {
    # The evaluator gives each result its inferred shape, so reshapes have nothing left to do.
    **dict.fromkeys(("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"), lambda op, output, data, *_: data),
    "Shape": _shape,
    "Size": lambda op, *_: np.array(elements(op.shape()), object),
    "SequenceLength": lambda op, *_: np.array(op.type().length, object),
    "ConstantOfShape": _filled,
    "Range": _range,
    "NonZero": lambda op, output, data: np.array(np.nonzero(np.atleast_1d(data))),
    "Gather": lambda op, output, data, indices: np.take(data, indices, op.attributes.get("axis", 0)),
    "Concat": lambda op, output, *arrays: np.concatenate(arrays, op.attributes.get("axis", 1)),
    "Slice": _slice,
    "Split": _split,
    "Transpose": lambda op, output, data: data.transpose(op.attributes.get("perm")),
    "Expand": lambda op, output, data, _: np.broadcast_to(data, _fixed_shape(output)),
    "Tile": lambda op, output, data, repeats: np.tile(data, repeats),
    "Cast": _cast,
    "CastLike": _cast,
    "Add": _ADD,
    "Sub": _pointwise(np.subtract, operator.sub),
    "Mul": _MUL,
    "Div": _divide,
    "Mod": _modulo,
    "Neg": _pointwise(np.negative, operator.neg),
    "Abs": _pointwise(np.abs, lambda x: maximum(0, maximum(x, -x)), monotonic=False),
    "Relu": _pointwise(lambda x: np.maximum(x, 0), lambda x: maximum(x, 0)),
    "Floor": _pointwise(np.floor),
    "Ceil": _pointwise(np.ceil),
    "Round": _pointwise(np.rint),
    "Sqrt": _pointwise(np.sqrt),
    "Sum": _variadic(_ADD),
    "Max": _variadic(_MAX),
    "Min": _variadic(_MIN),
    "Clip": _clip,
    "Not": _pointwise(np.logical_not, lambda x: 1 - x),
    "And": _pointwise(np.logical_and, minimum),
    "Or": _pointwise(np.logical_or, maximum),
    "Equal": _comparison(operator.eq),
    "Less": _comparison(operator.lt),
    "LessOrEqual": _comparison(operator.le),
    "Greater": _comparison(operator.gt),
    "GreaterOrEqual": _comparison(operator.ge),
    "Where": _where,
    "ReduceSum": _reduction(_ADD, np.sum),
    "ReduceProd": _reduction(_MUL, np.prod),
    "ReduceMax": _reduction(_MAX, np.max),
    "ReduceMin": _reduction(_MIN, np.min),
}
