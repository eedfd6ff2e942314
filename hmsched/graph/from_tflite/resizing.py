"""The kernels that work their output's shape out themselves, whatever the file says."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import prod
from typing import Any

from hmsched.errors import Error
from hmsched.graph.core import Tensor
from hmsched.graph.from_tflite.model import Operator
from hmsched.graph.from_tflite.operators import SAME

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
    "RESHAPE": _rearranged,
    "SPACE_TO_DEPTH": _rearranged,
}


def resized(operator: Operator, tensors: Sequence[Tensor]) -> Iterator[tuple[int, Shape]]:
    """The output's index and true shape, if the stored shape has another number of elements."""
    if operator.op not in _RULES:
        return
    try:
        shape = _RULES[operator.op](operator.options, *(tensors[index].shape for index in operator.inputs))
        stored = tensors[operator.outputs[0]].shape
        if operator.op == "RESHAPE" and stored.count(-1) == 1:
            shape = tuple(shape[0] // -prod(stored) if dim == -1 else dim for dim in stored)
    except (LookupError, TypeError, ArithmeticError, ValueError):
        raise Error(
            f"{operator.op} {operator.name!r} lacks an input, a dim or an option; convert the model again"
        ) from None
    if prod(shape) != prod(stored):
        yield operator.outputs[0], shape
