"""The values of the small tensors that shapes depend on. Nothing is evaluated until a shape asks."""

import warnings
from collections.abc import Mapping, Sequence
from math import inf, prod
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from hmsched.errors import Error
from hmsched.graph import limits
from hmsched.graph.onnx.arithmetic import FORMULAS, NEED_NO_VALUES
from hmsched.graph.onnx.stored import read_array
from hmsched.graph.onnx.types import Array, Operator, Uncertain, Value, numpy_dtype
from hmsched.graph.ranges import between, ends, is_fixed, largest
from hmsched.graph.traits import Trait, having

_RANGED_ELEMENTS = 1024  # of a run-time tensor whose elements are followed one by one
_REFERENCE_ELEMENTS = 2**14  # ONNX's reference kernels are slow
_RANGED_COST = 64  # an element that is a range takes about this much longer than a number
# Beyond our own formulas: the operators whose work, whatever their attributes, is bounded by their tensors' sizes.
_LISTED = """
    ArgMax ArgMin Compress CumProd CumSum EyeLike GatherElements GatherND Gemm MatMul OneHot OptionalHasElement Pad
    ReduceL1 ReduceL2 ReduceMean ReduceSumSquare ReverseSequence ScatterElements ScatterND TopK Trilu Unique"""
_REFERENCE_KINDS = having(Trait.POINTWISE) | frozenset(_LISTED.split())


class Evaluator:
    """Finds a value's elements: exactly for a constant, as ranges for a run-time tensor."""

    def __init__(self, opsets: Mapping[str, int], folder: Path | None) -> None:
        self._opsets, self._folder = opsets, folder
        self._elements_left = limits.EVALUATED_ELEMENTS

    def __call__(self, wanted: Value) -> Array:
        pending = [wanted]
        while pending:
            value = pending[-1]
            if value.evaluated:
                pending.pop()
            elif needed := [operand for operand in self._operands(value) if not operand.evaluated]:
                pending += needed
            else:
                self._evaluate(value)
        if wanted.array is None:
            raise Uncertain(wanted.obstacle or f"it depends on the values in {wanted.name!r}")
        return wanted.array

    def _operands(self, value: Value) -> list[Value]:
        maker = value.maker
        if value.same_as:
            return [value.same_as]
        if maker is None or value.stored is not None or maker.kind in NEED_NO_VALUES or _shape(value) is None:
            return []
        inputs = maker.inputs[:1] if maker.kind == "CastLike" else maker.inputs
        return [operand for operand in inputs if operand] if value.determined or maker.kind in FORMULAS else []

    def _evaluate(self, value: Value) -> None:
        value.evaluated = True
        shape = _shape(value)
        if shape is None or value.type is None:
            if value.constant:
                value.obstacle = (
                    f"it depends on {value.name!r}, a constant of no fixed shape or beyond the limit of "
                    f"{limits.CONSTANT_ELEMENTS:,} elements that are evaluated"
                )
            return
        dtype = numpy_dtype(value.type.dtype)
        self._elements_left -= prod(shape) * (1 if value.constant else _RANGED_COST)
        if self._elements_left < 0:
            value.obstacle = f"it depends on more than the limit of {limits.EVALUATED_ELEMENTS:,} evaluated elements"
            return
        operands = self._operands(value)
        try:
            if missing := next((operand for operand in operands if operand.array is None), None):
                raise Uncertain(missing.obstacle)
            value.array = _as_type(self._compute(value, operands).reshape(shape), dtype)
        except (Uncertain, Error) as error:
            value.obstacle = str(error)
        except Exception as error:  # NumPy and the reference kernels raise anything on a damaged model
            value.obstacle = f"it depends on {value.name!r}, which cannot be evaluated ({str(error)[:100]})"
        if value.array is None and not value.constant:
            anything = np.array([between(*_span(dtype)) for _ in range(prod(shape))], object)
            value.array = _as_type(anything.reshape(shape), dtype)
        elif not value.obstacle:
            value.obstacle = next((operand.obstacle for operand in operands if operand.obstacle), "")

    def _compute(self, value: Value, operands: list[Value]) -> Array:
        if value.stored is not None:
            return read_array(value.stored, self._folder)
        if value.same_as:
            return self(value.same_as)
        maker = value.maker
        if maker and maker.kind in FORMULAS:
            needed = set(operands)
            arrays = [operand.array if operand and operand in needed else None for operand in maker.inputs]
            return np.asarray(FORMULAS[maker.kind](maker, value, *arrays))
        if maker and value.determined and maker.kind in _REFERENCE_KINDS:
            return self._reference(maker, value, operands)
        if maker and value.determined:
            raise Uncertain(f"it depends on {value.name!r}, from {maker.kind}, which hmsched does not evaluate")
        raise Uncertain(f"it depends on the values in {value.name!r}")

    def _reference(self, maker: Operator, value: Value, operands: list[Value]) -> Array:
        feeds = {operand.name: self(operand) for operand in operands}
        if not all(is_fixed(array.flat) for array in feeds.values() if array.dtype == object):
            raise Uncertain(f"it depends on {value.name!r}, on which runtimes differ")
        if max([prod(_shape(value) or ()), *(array.size for array in feeds.values())]) > _REFERENCE_ELEMENTS:
            raise Uncertain(f"it depends on {value.name!r}, a constant that is too large to evaluate")
        (result,) = run_reference_kernel(maker.entry.proto, feeds, [value.name], self._opsets)
        return np.asarray(result)


def run_reference_kernel(
    node: onnx.NodeProto, feeds: Mapping[str, Any], wanted: Sequence[str], opsets: Mapping[str, int]
) -> list[Any]:
    """The `wanted` outputs of one node, by ONNX's own kernel in NumPy. That may raise anything."""
    from onnx.reference import ReferenceEvaluator

    inputs, outputs = ([onnx.ValueInfoProto(name=name) for name in names] for names in (feeds, wanted))
    graph = onnx.helper.make_graph([node], "constant", inputs, outputs)
    if node.op_type in ("DequantizeLinear", "QuantizeLinear"):
        # The reference kernels of these begin at opset 19, which computes all that the earlier ones do.
        graph.node[0].domain, opsets = "", {**opsets, "": max(opsets.get("", 0), 19)}
    with warnings.catch_warnings(action="ignore"):
        return list(ReferenceEvaluator(graph, opsets=dict(opsets)).run(None, dict(feeds)))


def _span(dtype: np.dtype[Any]) -> tuple[float, float]:
    """What an element can be. The wide integers count as unlimited, since no real size comes near their ends."""
    if dtype.kind == "b":
        return 0, 1
    if dtype.kind in "iu" and dtype.itemsize < 4:
        return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    return 0 if dtype.kind == "u" else -inf, inf


def _as_type(array: Array, dtype: np.dtype[Any]) -> Array:
    """The elements as numbers if all are known, and otherwise as ranges that allow for wrapping around."""
    if array.dtype != object or is_fixed(array.flat):
        return array.astype(dtype)
    least, most = _span(dtype)
    items = [item if least <= ends(item)[0] and ends(item)[1] <= most else between(least, most) for item in array.flat]
    return np.array(items, object).reshape(array.shape)


def _shape(value: Value) -> tuple[int, ...] | None:
    """The shape of a value that is a plain tensor, of fixed size and small enough."""
    value_type = value.type
    if value_type is None or value_type.shape is None:
        return None
    if value_type.length is not None or value_type.vague or not is_fixed(value_type.shape):
        return None
    shape = largest(value_type.shape)
    return shape if prod(shape) <= (limits.CONSTANT_ELEMENTS if value.constant else _RANGED_ELEMENTS) else None
