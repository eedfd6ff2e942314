"""The nodes of a backward pass, written down as formulas are evaluated."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from hmsched.graph.onnx.types import dtype_code, numpy_dtype
from hmsched.rewrite.gradients.forward import Forward, Shape
from hmsched.rewrite.gradients.names import Names

# A number takes the type of the node's float operands, and a list is of int64.
Operand: TypeAlias = "Term | float | list[int] | None"


@dataclass(frozen=True)
class Term:
    """A tensor of the step. Arithmetic on it adds nodes to its tape."""

    tape: "Tape"
    name: str
    dtype: str

    def op(self, kind: str, *others: Operand, **attributes: Any) -> "Term":
        """The operator's result, with this as its first input."""
        return self.tape.op(kind, self, *others, **attributes)

    def __add__(self, other: "Term | float") -> "Term":
        return self.op("Add", other)

    def __sub__(self, other: "Term | float") -> "Term":
        return self.op("Sub", other)

    def __rsub__(self, other: float) -> "Term":
        return self.tape.op("Sub", other, self)

    def __mul__(self, other: "Term | float") -> "Term":
        return self if other == 1 else self.op("Mul", other)

    def __truediv__(self, other: "Term | float") -> "Term":
        return self.op("Div", other)

    def __neg__(self) -> "Term":
        return self.op("Neg")

    def cast(self, dtype: str) -> "Term":
        return self if dtype == self.dtype else self.op("Cast", to=dtype_code(dtype), dtype=dtype)

    def sum(self, axes: Sequence[int], keep: bool = True) -> "Term":
        return self.op("ReduceSum", list(axes), keepdims=int(keep)) if axes else self

    def reshape(self, shape: Shape) -> "Term":
        """One dim may be None."""
        if shape.count(None) > 1:
            self.tape.forward.fixed(shape)
        return self.op("Reshape", [-1 if size is None else size for size in shape])

    def reshape_like(self, other: "Term") -> "Term":
        return self.reshape(other.shape) if other.shape.count(None) < 2 else self.op("Reshape", other.sizes())

    def slice(self, axis: int, start: int, stop: int, step: int = 1) -> "Term":
        if step == 1:
            return self.op("Slice", [start], [stop], [axis])
        return self.op("Slice", [start], [stop], [axis], [step])

    # The rest is known only of the forward model's tensors.

    @property
    def shape(self) -> Shape:
        return self.tape.forward.shape(self.name)

    def sizes(self) -> "Term":
        """Its shape as a tensor, which keeps none of its bytes alive."""
        if None not in self.shape:
            return self.tape.constant(np.array(self.shape, np.int64))
        with self.tape.early(self):
            return self.op("Shape", dtype="int64")

    def share(self, axes: Sequence[int]) -> "Term | float":
        """One over the number of elements along these axes."""
        sizes = tuple(self.shape[axis] for axis in axes)
        if None not in sizes:
            return 1 / max(1, prod(self.tape.forward.fixed(sizes)))
        count = self.sizes().op("Gather", list(axes)).op("ReduceProd", keepdims=0)
        return count.cast("float64" if self.dtype == "float64" else "float32").op("Reciprocal").cast(self.dtype)


class Tape:
    """Collects nodes and constants, and writes each only once."""

    def __init__(self, forward: Forward) -> None:
        self.forward, self.names = forward, Names(forward.model.graph)
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.stand_ins: dict[str, str] = {}  # a mask or the like -> the forward tensor that it is kept instead of
        self.stem = ""  # of the names of new tensors
        self._source = ""
        self._constants: dict[object, Term] = {}
        self._results: dict[object, Term] = {}

    def term(self, name: str) -> Term:
        """A tensor of the forward model."""
        return Term(self, name, self.forward.dtype(name))

    def op(self, kind: str, *operands: Operand, dtype: str = "", **attributes: Any) -> Term:
        """A node's result; unless `dtype` says otherwise, of the type of its first input that is no mask."""
        like = next((item.dtype for item in operands if isinstance(item, Term) and item.dtype != "bool"), dtype)
        inputs = [self._name_of(operand, like) for operand in operands]
        key = (kind, *inputs, repr(attributes))
        if key not in self._results:
            name = self.names.new(f"{self.stem}/{kind}")
            self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
            self._results[key] = Term(self, name, dtype or like)
            if self._source:
                self.stand_ins[name] = self._source
        return self._results[key]

    def constant(self, array: NDArray[Any], dtype: str = "") -> Term:
        array = array.astype(numpy_dtype(dtype)) if dtype else array
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._constants:
            self.initializers.append(numpy_helper.from_array(array, self.names.new("backward/constant")))
            self._constants[key] = Term(self, self.initializers[-1].name, array.dtype.name)
        return self._constants[key]

    def full(self, sizes: Term, value: float, dtype: str) -> Term:
        """A tensor of one value, which the file does not store."""
        key = (sizes.name, value, dtype)
        if key not in self._constants:
            element = helper.make_tensor("value", dtype_code(dtype), [1], [value])
            self._constants[key] = self.op("ConstantOfShape", sizes, value=element, dtype=dtype)
        return self._constants[key]

    def forget(self) -> None:
        """Stop reusing earlier results: one that a later formula reused would stay live until then."""
        self._results = {key: term for key, term in self._results.items() if term.name in self.stand_ins}

    @contextmanager
    def early(self, source: Term) -> Iterator[None]:
        """Nodes written inside make a smaller stand-in for `source`, and run as soon as nothing else needs that."""
        self._source = source.name
        try:
            yield
        finally:
            self._source = ""

    def _name_of(self, operand: Operand, dtype: str) -> str:
        if operand is None or isinstance(operand, Term):
            return operand.name if operand else ""
        return self.constant(np.array(operand), "int64" if isinstance(operand, list) else dtype).name
