"""Shape rules for sequences and optionals. A sequence's size is the sum of its parts."""

from collections.abc import Sequence
from functools import reduce

from hmsched.errors import Error
from hmsched.graph import limits
from hmsched.graph.onnx.rules import agreed, concatenated
from hmsched.graph.onnx.types import Operator, Rule, Type, Uncertain, dtype_name
from hmsched.graph.ranges import Dim, Shape, between, ceil_div, either, elements, high, low, maximum, minimum


def sequence_of(dtype: str, parts: Sequence[Shape], length: Dim | None = None) -> Type:
    """A sequence of these parts, or of the first `length` of them."""
    _check_length(len(parts))
    total: Dim = sum(map(elements, parts))
    if not isinstance(length, int | None):
        total = between(0, high(total))
    return Type(dtype, (total,), tuple(parts), len(parts) if length is None else length)


def any_of(shapes: Sequence[Shape]) -> Shape:
    """A shape that stands for any one of these."""
    if len({len(shape) for shape in shapes}) != 1:
        raise Uncertain("it is one of several tensors of different ranks")
    return tuple(reduce(either, dims) for dims in zip(*shapes, strict=True))


def _check_length(length: float) -> None:
    if length > limits.SEQUENCE_PARTS:
        raise Uncertain(f"it is a sequence that may have more than the limit of {limits.SEQUENCE_PARTS:,} parts")


def _parts(op: Operator) -> tuple[list[Shape], Dim]:
    value_type = op.type()
    if value_type.length is None:
        raise Error(f"its input {op.input(0).name!r} is not a sequence")
    if value_type.parts is None:
        raise Uncertain(f"the parts of {op.input(0).name!r} differ from run to run")
    return list(value_type.parts), value_type.length


def _position(op: Operator, index: int, length: Dim, default: Dim, extra: int = 0) -> Dim:
    position = op.dims(index)[0] if op.has(index) else default
    position = position + length if high(position) < 0 else position
    if high(position) < 0 or low(position) >= high(length) + extra:
        raise Error(f"its position is outside a sequence of {length}")
    return position


def _split(op: Operator) -> list[Type]:
    shape = op.shape()
    axis = op.axis(op.attributes.get("axis", 0), len(shape))
    before, size, after = shape[:axis], shape[axis], shape[axis + 1 :]
    if op.has(1) and op.shape(1):
        agreed(sum(op.dims(1)), size, "parts' total and its input's dim")
        return [sequence_of(op.dtype(), [(*before, minimum(maximum(0, part), size), *after) for part in op.dims(1)])]
    (chunk,) = op.fixed(1) or [1]
    if chunk < 1:
        raise Error(f"its split of {chunk} is not positive")
    length = ceil_div(size, chunk)
    _check_length(high(length))
    keeps_axis = op.has(1) or op.attributes.get("keepdims", 1)
    sizes = [1 if chunk == 1 else minimum(chunk, maximum(0, size - i * chunk)) for i in range(int(high(length)))]
    return [sequence_of(op.dtype(), [(*before, *([part] if keeps_axis else []), *after) for part in sizes], length)]


def _at(op: Operator) -> list[Type]:
    parts, length = _parts(op)
    position = _position(op, 1, length, 0)
    return op.like(parts[position] if isinstance(position, int) else any_of(parts))


def _insert(op: Operator) -> list[Type]:
    value_type = op.type()
    if value_type.length is not None and value_type.parts is None and value_type.shape:  # only its total is known
        return [value_type._replace(shape=(value_type.shape[0] + elements(op.shape(1)),), length=value_type.length + 1)]
    parts, length = _parts(op)
    position = _position(op, 2, length, length, extra=1)
    if isinstance(position, int):
        parts.insert(position, op.shape(1))
    else:
        parts = [any_of([*parts, op.shape(1)])] * (len(parts) + 1)
    return [sequence_of(op.dtype(1), parts, length + 1)]


def _erase(op: Operator) -> list[Type]:
    parts, length = _parts(op)
    position = _position(op, 1, length, -1)
    parts = parts[:position] + parts[position + 1 :] if isinstance(position, int) else [any_of(parts)] * len(parts[1:])
    return [sequence_of(op.dtype(), parts, maximum(0, length - 1))]


def _concat(op: Operator) -> list[Type]:
    parts, length = _parts(op)
    if not parts:
        raise Error("its sequence is empty")
    stacks = op.attributes.get("new_axis", 0)
    axis = op.axis(op.attributes["axis"], len(parts[0]) + stacks)
    parts = [(*part[:axis], 1, *part[axis:]) for part in parts] if stacks else parts
    if isinstance(length, int):
        return op.like(concatenated(op, parts, axis))
    # Only the first part is sure to be there.
    return op.like([*parts[0][:axis], between(0, sum(high(part[axis]) for part in parts)), *parts[0][axis + 1 :]])


def _optional(op: Operator) -> list[Type]:
    if op.has(0):
        return [op.type()]
    stated = next(attribute.tp for attribute in op.entry.proto.attribute if attribute.name == "type")
    if stated.HasField("sequence_type"):
        return [sequence_of(dtype_name(stated.sequence_type.elem_type.tensor_type.elem_type), [])]
    return [Type(dtype_name(stated.tensor_type.elem_type), (0,), vague=True)]


RULES: dict[str, Rule] = {
    "SequenceEmpty": lambda op: [sequence_of(dtype_name(op.attributes.get("dtype", 1)), [])],
    "SequenceConstruct": lambda op: [sequence_of(op.dtype(), [op.shape(index) for index in range(len(op.inputs))])],
    "SplitToSequence": _split,
    "SequenceAt": _at,
    "SequenceInsert": _insert,
    "SequenceErase": _erase,
    "SequenceLength": lambda op: op.like([], "int64"),
    "ConcatFromSequence": _concat,
    "Optional": _optional,
    "OptionalGetElement": lambda op: [op.type()],
    "OptionalHasElement": lambda op: [Type("bool", ())],
}
