"""What the shape walk knows about a value and about the operator at hand."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt
import onnx

from hmsched.errors import Error
from hmsched.graph import limits
from hmsched.graph.onnx.structure import Entry
from hmsched.graph.ranges import Dim, Shape, is_fixed

Array: TypeAlias = npt.NDArray[Any]  # of objects where some elements are `Ranged`

_DTYPES = {code: onnx.helper.tensor_dtype_to_np_dtype(code).name for code in onnx.helper.get_all_tensor_dtypes()}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
TEXT = _DTYPES[onnx.TensorProto.STRING]


def dtype_name(code: int) -> str:
    """NumPy's name for an ONNX element type, or "" if it has none."""
    return _DTYPES.get(code, "")


def dtype_code(dtype: str) -> int:
    return _CODES.get(dtype, onnx.TensorProto.UNDEFINED)


def numpy_dtype(dtype: str) -> np.dtype[Any]:
    return onnx.helper.tensor_dtype_to_np_dtype(dtype_code(dtype))


def check_rank(rank: int, what: str = "its result") -> None:
    if rank > limits.RANK:
        raise Error(f"{what} has {rank:,} axes, more than the limit of {limits.RANK}")


class Type(NamedTuple):
    """A value's element type and shape. For a sequence, `shape` is the total element count."""

    dtype: str  # "" if unknown
    shape: Shape | None  # None if even the rank is unknown
    parts: tuple[Shape, ...] | None = None  # of a sequence: its tensors, or at most these
    length: Dim | None = None  # of a sequence
    vague: bool = False  # `shape` bounds the bytes but says nothing of the axes
    offer: Shape | None = None  # a bound that the operator guarantees, which the refusal offers as --max-shape


class Uncertain(Exception):
    """A shape that cannot be told before the run; the message says why."""


@dataclass(slots=True, eq=False)
class Value:
    """A named value during the walk."""

    name: str
    type: Type | None  # None: it follows from a value whose size is still to be given
    constant: bool = False
    maker: "Operator | None" = None
    anchors: frozenset[str] = frozenset()  # of a constant: the run-time tensors whose shapes it was made from
    stored: onnx.TensorProto | onnx.SparseTensorProto | None = None
    same_as: "Value | None" = None  # of an If's output: the result of the only branch that runs
    array: Array | None = None
    evaluated: bool = False
    determined: bool = False  # its elements follow from the constants and the fixed inputs alone
    obstacle: str = ""  # why its elements are not known


@dataclass(slots=True, eq=False)
class Operator:
    """A node as the shape rules see it."""

    entry: Entry
    kind: str
    version: int
    attributes: Mapping[str, Any]
    inputs: list[Value | None]
    evaluator: Callable[[Value], Array]
    outputs: list[Value] = field(default_factory=list)
    used_values: bool = False  # its types follow from more than its inputs' types
    dispute: str = ""  # why runtimes disagree on its result, if they do

    @property
    def doubt(self) -> str:
        """Why the values that set its shape are not known, if some are not."""
        return next((value.obstacle for value in self.inputs if value and value.obstacle), "")

    def evaluate(self, value: Value) -> Array:
        self.used_values = True
        return self.evaluator(value)

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def input(self, index: int) -> Value:
        value = self.inputs[index] if index < len(self.inputs) else None
        if value is None:
            raise Error(f"its input {index} is missing")
        return value

    def type(self, index: int = 0) -> Type:
        value = self.input(index)
        assert value.type is not None
        return value.type

    def dtype(self, index: int = 0) -> str:
        return self.type(index).dtype

    def shape(self, index: int = 0) -> Shape:
        value_type = self.type(index)
        if value_type.shape is None or value_type.vague:
            raise Uncertain(f"the axes of {self.input(index).name!r} differ from run to run")
        if value_type.length is not None:
            raise Error(f"its input {self.input(index).name!r} is a sequence where a tensor is needed")
        return value_type.shape

    def like(self, shape: Shape | list[Dim], dtype: str = "") -> list[Type]:
        """One output of this shape, by default of the first input's element type."""
        return [Type(dtype or self.dtype(), tuple(shape))]

    def numbers(self, index: int, attribute: str = "") -> list[Any] | None:
        """An input's elements, which may be ranges; or the attribute that older opsets have in its place."""
        if self.has(index):
            return list(self.evaluate(self.input(index)).ravel().tolist())
        given = self.attributes.get(attribute)
        if given is None:
            return None
        return list(given) if isinstance(given, tuple) else [given]

    def dims(self, index: int, attribute: str = "") -> list[Dim]:
        """As `numbers`, for whole numbers that the node must have."""
        numbers = self.numbers(index, attribute)
        if numbers is None:
            raise Error(f"its {attribute or f'input {index}'} is missing")
        if any(isinstance(number, float) for number in numbers):
            raise Error(f"its {attribute or f'input {index}'} must hold whole numbers")
        return numbers

    def fixed(self, index: int, attribute: str = "") -> list[Any] | None:
        """As `numbers`, for those that must be the same in every run, such as axes."""
        numbers = self.numbers(index, attribute)
        if numbers is not None and not is_fixed(numbers):
            raise Uncertain(f"it depends on the values in {self.input(index).name!r}")
        return numbers

    def axis(self, axis: int, rank: int) -> int:
        if not -rank <= axis < rank:
            raise Error(f"its axis {axis} is outside a tensor of rank {rank}")
        return axis % rank

    def axes(self, index: int, rank: int, default: int) -> list[int]:
        """The `axes` input or attribute, made positive; without it, the first `default` axes."""
        given = self.fixed(index, "axes")
        axes = [self.axis(axis, rank) for axis in (range(default) if given is None else given)]
        if len(set(axes)) < len(axes):
            raise Error(f"its axes {given} repeat")
        return axes


Rule: TypeAlias = Callable[[Operator], list[Type]]
