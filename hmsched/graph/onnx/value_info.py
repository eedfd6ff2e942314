"""Types from stored `value_info`, which counts only for an operator that nothing else describes."""

from collections.abc import Container, Mapping
from math import inf

import onnx

from hmsched.graph.onnx.inputs import dim_value, stored_dims
from hmsched.graph.onnx.scope import Scope
from hmsched.graph.onnx.types import Operator, Type, Value, dtype_name
from hmsched.graph.ranges import between, high, low


class ValueInfo:
    """Gives the stated types, unless something shows that they were written for other shapes."""

    def __init__(self, graph: onnx.GraphProto, inputs: Mapping[str, Type], dims: Mapping[str, int]) -> None:
        self._dims = dims
        self._inputs_changed = any(self._contradicts(value.type, inputs.get(value.name)) for value in graph.input)

    def are_stale(self, scope: Scope, op: Operator) -> bool:
        """Whether the model's inputs, or this operator's, are not as the file states."""
        return self._inputs_changed or any(self._is_misstated(scope, value) for value in op.inputs if value)

    def output_types(self, scope: Scope, op: Operator, overruled: Container[str]) -> list[Type]:
        """The outputs as stated; only the element type is kept of those that are stale or `overruled`."""
        stale = self.are_stale(scope, op)
        types = [(name, self._type(scope.value_info.get(name, onnx.TypeProto()))) for name in op.entry.outputs]
        return [
            Type(value_type.dtype, None) if stale or name in overruled else value_type for name, value_type in types
        ]

    def _is_misstated(self, scope: Scope, value: Value) -> bool:
        return value.name in scope.value_info and self._contradicts(scope.value_info[value.name], value.type)

    def _contradicts(self, stated: onnx.TypeProto, found: Type | None) -> bool:
        old, new = self._type(stated).shape, found.shape if found else None
        if old is None or new is None:
            return False
        return len(old) != len(new) or any(not low(a) <= high(b) <= high(a) for a, b in zip(old, new, strict=True))

    def _type(self, proto: onnx.TypeProto) -> Type:
        dtype, dims = dtype_name(proto.tensor_type.elem_type), stored_dims(proto)
        if dims is None:
            return Type(dtype, None)
        sizes = [dim_value(dim, self._dims) for dim in dims]
        return Type(dtype, tuple(between(0, inf) if size is None else size for size in sizes))
