"""Input shapes: from the file, `--dim` and `--input-shape`."""

import ast
import math
import operator
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from typing import Any

import onnx

from hmsched.errors import Error, suggestion
from hmsched.graph.onnx.parsing import all_graphs
from hmsched.graph.onnx.structure import stored_names
from hmsched.graph.onnx.types import TEXT, Type, check_rank, dtype_name
from hmsched.units import format_shape

StoredDim = int | str | None

_BATCH = re.compile(r"(dynamic|input|n)?batch(size|dim|sz)?|bsz?")
_MADE_UP = re.compile(r"unk__\d+|\?|-\d+|None")  # what exporters write for a dim without a name
_DIVISIBLE = 840  # by every number up to 8, so that a formula such as h/4 gives a whole number
_LONGEST_FORMULA = 200
_ARITHMETIC: dict[object, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: Fraction,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    "floor": math.floor,
    "ceil": math.ceil,
    "ceiling": math.ceil,
    "min": min,
    "max": max,
}


def stored_dims(proto: onnx.TypeProto) -> list[StoredDim] | None:
    """Each dim as a number, a name or None; None for all if not even the rank is stored."""
    tensor = proto.optional_type.elem_type.tensor_type if proto.HasField("optional_type") else proto.tensor_type
    if not tensor.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else _name_of(dim) for dim in tensor.shape.dim
    ]


def dim_value(dim: StoredDim, dims: Mapping[str, int]) -> int | None:
    """A stored dim as a number, if it is one or follows from `dims`: `past+seq` does."""
    if not isinstance(dim, str):
        return dim
    if dim in dims or len(dim) > _LONGEST_FORMULA:
        return dims.get(dim)
    try:
        value = _calculate(ast.parse(dim.strip(), mode="eval").body, dims)
    except (KeyError, SyntaxError, TypeError, ValueError, ArithmeticError):
        return None
    return int(value) if value >= 0 and value == int(value) else None


def named_dims(shapes: Iterable[list[StoredDim] | None]) -> list[str]:
    """The names that `--dim` can bind in these shapes: each dim's text, and the names in a formula."""
    texts = dict.fromkeys(axis for axes in shapes for axis in axes or () if isinstance(axis, str))
    return list(dict.fromkeys(name for text in texts for name in (*_names_in(text), text)))


def bind_inputs(
    graph: onnx.GraphProto, given: Mapping[str, int], shapes: Mapping[str, tuple[int, ...]], notes: list[str]
) -> tuple[dict[str, Type], dict[str, int]]:
    """Each run-time input's type, and the values of the named dims. Assumptions are added to `notes`."""
    weights = set(stored_names(graph))
    inputs = {value.name: value.type for value in graph.input if value.name not in weights}
    stored = {name: stored_dims(proto) for name, proto in inputs.items()}
    _check_names(graph, stored, given, shapes)
    dims = dict(given)
    for name, shape in shapes.items():
        axes = stored[name]
        if axes is not None and len(axes) != len(shape):
            raise Error(f"the input {name!r} has {len(axes)} axes, and --input-shape gives {len(shape)}")
        for axis, size in zip(axes or (), shape, strict=False):
            if isinstance(axis, str) and dim_value(axis, dims) is None:
                dims[axis] = size
    free = {name: axes for name, axes in stored.items() if name not in shapes}
    for name, axes in free.items():
        _assume_batch(name, axes or [], dims, notes)
    found = {name: None if axes is None else [dim_value(axis, dims) for axis in axes] for name, axes in free.items()}
    types = {name: _input_type(name, proto, shapes.get(name, found.get(name))) for name, proto in inputs.items()}
    if missing := {name: free[name] for name, shape in found.items() if shape is None or None in shape}:
        raise Error(_ask(missing, dims))
    return types, dims


def _name_of(dim: onnx.TensorShapeProto.Dimension) -> str | None:
    name = str(dim.dim_param)
    return name if name and (name.startswith("unk__") or not _MADE_UP.fullmatch(name)) else None


def _calculate(node: ast.expr, dims: Mapping[str, int]) -> Any:
    match node:
        case ast.Constant(int() as value):
            return value
        case ast.Name(name):
            return dims[name]
        case ast.UnaryOp(op, operand):
            return _ARITHMETIC[type(op)](_calculate(operand, dims))
        case ast.BinOp(left, op, right):
            return _ARITHMETIC[type(op)](_calculate(left, dims), _calculate(right, dims))
        case ast.Call(ast.Name(name), arguments):
            return _ARITHMETIC[name.lower()](*(_calculate(argument, dims) for argument in arguments))
    raise ValueError


def _names_in(dim: str) -> list[str]:
    """The names that must be bound for a dim to have a value."""
    words = [word for word in re.findall(r"[^\W\d]\w*", dim) if word.lower() not in _ARITHMETIC]
    # A formula has a value for some choice of its names. Rising and falling choices cover a-b as well as b-a.
    rising = [_DIVISIBLE * (index + 1) for index in range(len(words))]
    choices = (dict(zip(words, values, strict=True)) for values in (rising, rising[::-1]))
    return words if any(dim_value(dim, choice) is not None for choice in choices) else [dim]


def _check_names(
    graph: onnx.GraphProto,
    stored: Mapping[str, list[StoredDim] | None],
    dims: Mapping[str, int],
    shapes: Mapping[str, tuple[int, ...]],
) -> None:
    """A mistyped name must not pass: the plan would be for another size than the user believes."""
    for name in shapes:
        if name not in stored:
            raise Error(f"--input-shape names {name!r}, which is not an input; {suggestion(name, list(stored))}")

    known = named_dims(stored.values())
    if unknown := [name for name in dims if name not in known]:
        stated = (value for body in all_graphs(graph) for value in (*body.value_info, *body.output))
        inner = named_dims(stored_dims(value.type) for value in stated)
        for name in unknown:
            if name not in inner:
                cure = suggestion(name, known) if known else "the inputs have no named dims, so use --input-shape"
                raise Error(f"--dim names {name!r}, which is not a dim of this model; {cure}")


def _assume_batch(name: str, axes: list[StoredDim], dims: dict[str, int], notes: list[str]) -> None:
    for index, axis in enumerate(axes):
        leads_image = index == 0 and len(axes) == 4
        if axis is None and leads_image:
            axes[0] = 1
            notes.append(f"The first axis of {name!r} is taken as a batch of 1; --input-shape sets another.")
        elif isinstance(axis, str) and dim_value(axis, dims) is None:
            named_so = _BATCH.fullmatch(re.sub(r"[\W_]", "", axis.lower()))
            if named_so or (leads_image and (axis == "N" or _MADE_UP.fullmatch(axis))):
                dims[axis] = 1
                notes.append(f"The dim {axis!r} is taken as 1; --dim {shlex.quote(axis + '=N')} sets another.")


def _input_type(name: str, proto: onnx.TypeProto, shape: Any) -> Type:
    proto = proto.optional_type.elem_type if proto.HasField("optional_type") else proto
    dtype = dtype_name(proto.tensor_type.elem_type)
    if not dtype:
        kind = (proto.WhichOneof("value") or "").removesuffix("_type").replace("_", " ")
        what = f"a {kind}, whose size the file cannot tell" if kind not in ("", "tensor") else "of no known type"
        raise Error(f"the input {name!r} is {what}; export the model with plain tensors as inputs")
    if dtype == TEXT:
        raise Error(
            f"the input {name!r} holds strings, which have no fixed size; turn text into numbers outside the model"
        )
    check_rank(len(shape or ()), f"the input {name!r}")
    return Type(dtype, tuple(shape or ()))


def _ask(missing: Mapping[str, list[StoredDim] | None], dims: Mapping[str, int]) -> str:
    lines, flags = ["the size of an input is not fixed:"], []
    for name, axes in missing.items():
        shown = [axis if (size := dim_value(axis, dims)) is None else size for axis in axes or ()]
        shape = "AxBx..." if axes is None else format_shape(["?" if axis is None else axis for axis in shown])
        lines.append(f"  {name!r} is {'of unknown rank' if axes is None else shape}")
        unbound = [word for axis in shown if isinstance(axis, str) for word in _names_in(axis) if word not in dims]
        if axes is None or None in shown or not unbound:
            blanks = (
                "AxBx..." if axes is None else format_shape([axis if isinstance(axis, int) else "N" for axis in shown])
            )
            flags.append(f"--input-shape {shlex.quote(f'{name}={blanks}')}")
        else:
            flags += [f"--dim {shlex.quote(f'{word}=N')}" for word in unbound]
    lines = lines if len(lines) <= 6 else [*lines[:5], f"  and {len(lines) - 5} more"]
    cure = f"Give the sizes that you will run, in place of the capitals: {' '.join(dict.fromkeys(flags))}"
    return "\n".join([*lines, cure])
