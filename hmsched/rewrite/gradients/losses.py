"""The losses, each with the gradient that the backward pass starts from."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import onnx

from hmsched.errors import Error
from hmsched.graph.onnx.stored import plain_attributes
from hmsched.graph.onnx.structure import Entry
from hmsched.rewrite.gradients.tape import Tape, Term

LABELS = "labels"


class Loss(NamedTuple):
    """A mean over the batch, and its gradient at one tensor of the model."""

    labels: onnx.ValueInfoProto
    value: Term
    start: str
    gradient: Term


def _mean_squared_error(tape: Tape, entries: Sequence[Entry], output: str) -> Loss:
    y = tape.term(output)
    error, share = y - Term(tape, LABELS, y.dtype), y.share(range(len(y.shape)))
    value = error.op("ReduceSumSquare", keepdims=0) * share
    return Loss(tape.forward.value_info(LABELS, output), value, output, error * (share * 2))


def _cross_entropy(tape: Tape, entries: Sequence[Entry], output: str) -> Loss:
    logits, axis = _logits(tape, entries, output)
    declared = tape.forward.value_info(LABELS, logits.name)
    declared.type.tensor_type.elem_type = onnx.TensorProto.INT64
    del declared.type.tensor_type.shape.dim[axis]
    labels = Term(tape, LABELS, "int64").op("Unsqueeze", [axis])
    share = logits.share([other for other in range(len(logits.shape)) if other != axis])
    logarithms = logits.op("LogSoftmax", axis=axis)
    picked = logarithms.op("GatherElements", labels, axis=axis)
    value = (picked * (share * -1)).op("ReduceSum", keepdims=0)
    gradient = logarithms.op("Exp").op("ScatterElements", labels, picked.op("Exp") - 1, axis=axis)
    return Loss(declared, value, logits.name, gradient * share)


def _logits(tape: Tape, entries: Sequence[Entry], output: str) -> tuple[Term, int]:
    """The scores and their class axis. A model that ends in a softmax is taken before it, or it would count twice."""
    makers = {name: entry for entry in entries for name in entry.outputs}
    last = makers.get(output)
    while last and last.proto.op_type in ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"):
        last = makers.get(last.inputs[0])
    if last and last.proto.op_type in ("Softmax", "LogSoftmax"):
        logits = tape.term(last.inputs[0])
        return logits, plain_attributes(last.proto).get("axis", -1) % len(logits.shape)
    logits = tape.term(output)
    axis = min(1, len(logits.shape) - 1)
    if axis < 0 or logits.shape[axis] in (1, None):
        raise Error(f"cross-entropy needs two or more classes along axis 1 of {output!r}; use --loss mse, or no loss")
    return logits, axis


LOSSES: dict[str, Callable[[Tape, Sequence[Entry], str], Loss]] = {
    "cross-entropy": _cross_entropy,
    "mse": _mean_squared_error,
}
