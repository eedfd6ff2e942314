"""Stored shapes that are not the true ones: some kernels work theirs out, and others would overrun them."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from math import prod
from operator import eq, ge, le
from typing import Any

from hmsched.errors import Error
from hmsched.graph.core import Tensor
from hmsched.graph.tflite.model import Operator
from hmsched.graph.tflite.operators import SAME

Shape = tuple[int, ...]
_Options = Mapping[str, Any]


def _gathered(options: _Options, data: Shape, indices: Shape) -> Shape:
    axis, batch_dims = options.get("axis", 0) % len(data), options.get("batch_dims", 0)
    return (*data[:axis], *indices[batch_dims:], *data[axis + 1 :])


def _pooled(options: _Options, x: Shape) -> Shape:
    windows = (options["filter_height"], options["stride_h"]), (options["filter_width"], options["stride_w"])
    rooms = (
        (size - (1 if options["padding"] == SAME else kernel), stride)
        for size, (kernel, stride) in zip(x[1:3], windows, strict=True)
    )
    return (x[0], *(room // stride + 1 for room, stride in rooms), x[3])


def _rearranged(options: _Options, x: Shape, *rest: Shape) -> Shape:
    return (prod(x),)


_RULES: dict[str, Callable[..., Shape]] = {
    "DEPTH_TO_SPACE": _rearranged,
    "EMBEDDING_LOOKUP": lambda options, indices, table: (indices[0], *table[1:]),
    "GATHER": _gathered,
    "GATHER_ND": lambda options, data, indices: (*indices[:-1], *data[indices[-1] :]),
    "L2_POOL_2D": _pooled,
    "SPACE_TO_DEPTH": _rearranged,
}
# How the number of elements made must compare with the number given.
_COUNTS = {"RESHAPE": eq, "SPACE_TO_BATCH_ND": ge, "BATCH_TO_SPACE_ND": le}


def resized(operator: Operator, tensors: Sequence[Tensor]) -> Iterator[tuple[int, Shape]]:
    """The output's index and true shape, if the stored shape has another number of elements."""
    if operator.op not in _RULES and operator.op != "RESHAPE":
        return
    try:
        shapes, stored = [tensors[index].shape for index in operator.inputs], tensors[operator.outputs[0]].shape
        if operator.op == "RESHAPE":
            shape = tuple(prod(shapes[0]) // -prod(stored) if dim == -1 else dim for dim in stored)
        else:
            shape = _RULES[operator.op](operator.options, *shapes)
    except (LookupError, TypeError, ArithmeticError, ValueError):
        raise Error(
            f"{operator.op} {operator.name!r} lacks an input, a dim or an option; convert the model again"
        ) from None
    if prod(shape) != prod(stored):
        yield operator.outputs[0], shape


def check_output(
    operator: Operator, tensors: Sequence[Tensor], constants: Container[int], open_dims: Callable[[int], int]
) -> None:
    """Refuse an output whose stored shape is a stand-in: the converter writes 1 for each dim that it does not know."""
    if not operator.inputs or not operator.outputs:
        return
    source, output = operator.inputs[0], operator.outputs[0]
    given, made = tensors[source].shape, tensors[output].shape
    if operator.op in _COUNTS and min(given + made, default=0) >= 0:
        is_false = not _COUNTS[operator.op](prod(made), prod(given))
        cure = "convert the model with a fixed batch size, and a recurrent layer with unroll=True"
    elif operator.op in ("SLICE", "STRIDED_SLICE") and not all(index in constants for index in operator.inputs[1:]):
        # It copies as much as its operands say at run time.
        is_false = open_dims(output) > open_dims(source) or (operator.op == "SLICE" and len(made) != len(given))
        cure = "the slice's bounds must be constants, so convert the model with fixed ones"
    else:
        return
    if is_false:
        raise Error(
            f"the size of {operator.op} {operator.name!r} is known only at run time, and TFLite Micro would go by a "
            f"stand-in; {cure}"
        )
