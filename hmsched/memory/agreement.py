"""Whether an operator's tensors are what the operator makes of one another.

A TFLite file states every shape and type itself, and a damaged one may contradict its operators. Where it does, nobody
knows which bytes the kernel touches, so nothing may overlap.
"""

from math import prod

from hmsched.graph import ops
from hmsched.graph.core import element_bits


def has_plain_bytes(spec: ops.Spec) -> bool:
    """Whether every element has bytes of its own, at the same place in every run."""
    tensors = (operand.tensor for operand in (*spec.inputs, *spec.outputs))
    return not any(tensor.bounded or element_bits(tensor.dtype) % 8 for tensor in tensors)


def tensors_agree(spec: ops.Spec) -> bool:
    """False also for a kind of operator that never trails or nests."""
    if isinstance(spec, ops.Opaque) or not spec.inputs or not has_plain_bytes(spec):
        return False
    x, y = spec.x.shape, spec.y.shape
    if isinstance(spec, ops.Quantise):
        return x == y
    if len({operand.dtype for operand in (*spec.inputs, *spec.outputs)}) > 1:
        return False
    match spec:
        case ops.Sliding():
            return len(x) == len(y) and x[0] == y[0] and (isinstance(spec, ops.Conv) or x[-1] == y[-1])
        case ops.Resize():
            return len(x) == len(y) == 4 and (x[0], x[3]) == (y[0], y[3])
        case ops.Dense():
            return bool(y and spec.depth) and prod(x) == prod(y[:-1]) * spec.depth
        case ops.Elementwise():
            return all(_broadcasts(operand.shape, y) for operand in spec.inputs)
        case ops.Reduce():
            return prod(y) == prod(size for axis, size in enumerate(x) if axis not in spec.axes) and _broadcasts(y, x)
        case ops.Pad():
            return y == tuple(size + sum(amounts) for size, amounts in zip(x, spec.amounts, strict=True))
        case ops.Concat():
            return _are_parts(spec.inputs, y, spec.axis)
        case ops.Split():
            return _are_parts(spec.outputs, x, spec.axis)
        case ops.Slice():
            return prod(map(len, spec.ranges)) == prod(y)
    return False


def _broadcasts(shape: tuple[int, ...], result: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(result), strict=False)
    return len(shape) <= len(result) and all(size in (1, whole) for size, whole in pairs)


def _are_parts(parts: tuple[ops.Operand, ...], whole: tuple[int, ...], axis: int) -> bool:
    def others(shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[:axis] + shape[axis + 1 :]

    if any(len(part.shape) != len(whole) or others(part.shape) != others(whole) for part in parts):
        return False
    return sum(part.shape[axis] for part in parts) == whole[axis]
