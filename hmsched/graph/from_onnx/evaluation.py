"""The values of the small tensors that shapes depend on. Nothing is evaluated until a shape asks."""

from collections.abc import Mapping
from math import inf, prod
from pathlib import Path

import numpy as np
import onnx

from hmsched.errors import Error
from hmsched.graph import limits
from hmsched.graph.from_onnx.arithmetic import FORMULAS, NEED_NO_VALUES
from hmsched.graph.from_onnx.facts import Array, Operator, Uncertain, Value, dtype_code
from hmsched.graph.from_onnx.stored import read_array
from hmsched.graph.ranges import between, is_fixed, largest

_RANGED_ELEMENTS = 1024  # of a run-time tensor whose elements are followed one by one
_REFERENCE_ELEMENTS = 2**14  # ONNX's reference kernels are slow


class Evaluator:
    """Finds a value's elements: exactly for a constant, as ranges for a run-time tensor."""

    def __init__(self, opsets: Mapping[str, int], folder: Path | None) -> None:
        self._opsets, self._folder = opsets, folder
        self._elements_left = limits.EVALUATED_ELEMENTS

    def __call__(self, wanted: Value) -> Array:
        pending = [wanted]
        while pending:
            value = pending[-1]
            if not value.evaluated and (needed := [v for v in self._operands(value) if not v.evaluated]):
                pending += needed
                continue
            pending.pop()
            if not value.evaluated:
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
        return [operand for operand in inputs if operand] if value.constant or maker.kind in FORMULAS else []

    def _evaluate(self, value: Value) -> None:
        value.evaluated = True
        shape = _shape(value)
        if shape is None or value.type is None:
            if value.constant and not value.obstacle:
                value.obstacle = (
                    f"it depends on {value.name!r}, a constant beyond the limit of "
                    f"{limits.CONSTANT_ELEMENTS:,} elements that are evaluated"
                )
            return
        self._elements_left -= prod(shape)
        if self._elements_left < 0:
            value.obstacle = f"it depends on more than the limit of {limits.EVALUATED_ELEMENTS:,} constant elements"
            return
        operands = self._operands(value)
        try:
            if missing := next((operand for operand in operands if operand.array is None), None):
                raise Uncertain(missing.obstacle)
            with np.errstate(all="ignore"):
                array = np.asarray(self._compute(value, operands)).reshape(shape)
                exact = array.dtype != object or is_fixed(array.flat)
                value.array = (
                    array.astype(onnx.helper.tensor_dtype_to_np_dtype(dtype_code(value.type.dtype))) if exact else array
                )
        except (Uncertain, Error) as error:
            value.obstacle = str(error)
        except Exception as error:  # NumPy and the reference kernels raise anything on a damaged model
            value.obstacle = f"the constant {value.name!r} cannot be evaluated ({str(error)[:100]})"
        if value.array is None and not value.constant:
            least, most = (0, 1) if value.type.dtype == "bool" else (-inf, inf)
            value.array = np.array([between(least, most) for _ in range(prod(shape))], object).reshape(shape)

    def _compute(self, value: Value, operands: list[Value]) -> Array:
        if value.stored is not None:
            return read_array(value.stored, self._folder)
        if value.same_as:
            return self(value.same_as)
        maker = value.maker
        if maker and maker.kind in FORMULAS:
            arrays = [operand.array if operand in operands else None for operand in maker.inputs]
            return FORMULAS[maker.kind](maker, value, *arrays)
        if maker and value.constant and not any(item.HasField("g") for item in maker.entry.proto.attribute):
            return self._reference(maker, value, operands)
        raise Uncertain(f"it depends on the values in {value.name!r}")

    def _reference(self, maker: Operator, value: Value, operands: list[Value]) -> Array:
        from onnx.reference import ReferenceEvaluator

        feeds = {operand.name: self(operand) for operand in operands}
        if max([prod(_shape(value) or ()), *(array.size for array in feeds.values())]) > _REFERENCE_ELEMENTS:
            raise Uncertain(f"it depends on {value.name!r}, a constant that is too large to evaluate")
        inputs = [onnx.ValueInfoProto(name=name) for name in feeds]
        graph = onnx.helper.make_graph([maker.entry.proto], "constant", inputs, [onnx.ValueInfoProto(name=value.name)])
        results = ReferenceEvaluator(graph, opsets=dict(self._opsets)).run(None, feeds)
        return np.asarray(results[0])  # type: ignore[index]


def _shape(value: Value) -> tuple[int, ...] | None:
    """The shape of a value that is a plain tensor, of fixed size and small enough."""
    known = value.type
    if known is None or known.shape is None or known.length is not None or known.vague or not is_fixed(known.shape):
        return None
    shape = largest(known.shape)
    return shape if prod(shape) <= (limits.CONSTANT_ELEMENTS if value.constant else _RANGED_ELEMENTS) else None
