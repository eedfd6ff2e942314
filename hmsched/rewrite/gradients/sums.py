"""Sums that undo broadcasting and picking, without a product of the full size in between."""

from collections.abc import Sequence
from string import ascii_letters

from hmsched.errors import Error
from hmsched.rewrite.gradients.forward import Shape
from hmsched.rewrite.gradients.tape import Term

Labels = Sequence[object]  # one for each axis; None where the axis is of size 1 and broadcast


def unbroadcast(gradient: Term, full: Shape, target: Term) -> Term:
    """A gradient of the shape `full`, summed to the shape of `target`."""
    added = len(full) - len(target.shape)
    axes = [axis for axis, size in enumerate((1,) * added + target.shape) if size == 1 and full[axis] != 1]
    if not added:
        return gradient.sum(axes)
    if all(axis < added for axis in axes):
        return gradient.sum(range(added), keep=False) if axes else gradient.reshape_like(target)
    return gradient.sum(axes).reshape_like(target)


def summed_product(gradient: Term, factor: Term, full: Shape, target: Term) -> Term:
    """`unbroadcast` of `gradient * factor`, where `factor` is of the forward model."""
    if (1,) * (len(full) - len(target.shape)) + target.shape == full:
        return unbroadcast(gradient * factor, full, target)
    return contract(
        (gradient, labels(full, full)), (factor, labels(factor.shape, full)), (target, labels(target.shape, full))
    )


def scatter(values: Term, indices: Term, sizes: Term, axis: int, collide: bool = True) -> Term:
    """Zeros of `sizes`, plus the values at their indices. ONNX Runtime cannot add them in 16 bits."""
    dtype = "float32" if collide and values.dtype.endswith("16") else values.dtype
    zeros, reduction = values.tape.full(sizes, 0, dtype), "add" if collide else None
    return zeros.op("ScatterElements", indices, values.cast(dtype), axis=axis, reduction=reduction).cast(values.dtype)


def labels(shape: Shape, full: Shape) -> list[object]:
    """The axes of `shape` by their position in `full`, to which it is broadcast."""
    return [axis if shape[axis] == full[axis] else None for axis in range(-len(shape), 0)]


def contract(first: tuple[Term, Labels], second: tuple[Term, Labels], result: tuple[Term, Labels]) -> Term:
    """The product of two tensors, summed over the axes that the result lacks, in the shape of the result's term."""
    target, kept = result[0], [label for label in result[1] if label is not None]
    axes = [[object() if label is None else label for label in term] for term in (first[1], second[1], kept)]
    letters = dict.fromkeys(label for term in axes for label in term)
    if len(letters) > len(ascii_letters):
        raise Error("its tensors have too many axes")
    letter = dict(zip(letters, ascii_letters, strict=False))
    left, right, out = ("".join(letter[label] for label in term) for term in axes)
    product = first[0].op("Einsum", second[0], equation=f"{left},{right}->{out}")
    return product if len(kept) == len(target.shape) else product.reshape_like(target)
