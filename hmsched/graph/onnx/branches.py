"""Shapes through If and SequenceMap, whose bodies carry nothing from one run to the next."""

from collections.abc import Callable, Sequence
from operator import itemgetter

from hmsched.errors import Error
from hmsched.graph.onnx.control import Body, Flow, FlowRule, Walker, one_of, scalar
from hmsched.graph.onnx.scope import LocatedError
from hmsched.graph.onnx.sequences import any_of, sequence_of
from hmsched.graph.onnx.steering import in_branch
from hmsched.graph.onnx.types import Operator, Type, Uncertain, Value
from hmsched.graph.ranges import Shape, choice


def _if(walker: Walker, op: Operator) -> Flow:
    condition = scalar(op, op.input(0), 0, 1)
    if isinstance(condition, int):
        body = walker.body(op, "then_branch" if condition else "else_branch", [])
        return Flow(body.types, [body], forwards=True)
    then, otherwise = (_possible_branch(walker, op, label) for label in ("then_branch", "else_branch"))
    taken = choice()
    return Flow([one_of(a, b, taken) for a, b in zip(then.types, otherwise.types, strict=True)], [then, otherwise])


def _possible_branch(walker: Walker, op: Operator, label: str) -> Body:
    try:
        return walker.body(op, label, [])
    except LocatedError as error:
        if walker.bounds.incomplete:  # the error asks for bounds, and is no fault of this branch
            raise
        raise in_branch(error, f"{label} of {op.entry.label}", op.input(0), walker.graph_inputs) from None


def _sequence_map(walker: Walker, op: Operator) -> Flow:
    types = [op.type(index) for index in range(len(op.inputs))]
    if not types[0].parts or any(value_type.length is not None and not value_type.parts for value_type in types):
        raise Error("the parts of its sequence are not known\nExport the model without SequenceMap.")

    def mapped(pick: Callable[[Sequence[Shape]], Shape]) -> Body:
        inputs = [
            Value("", Type(value_type.dtype, pick(value_type.parts)) if value_type.parts else value_type)
            for value_type in types
        ]
        return walker.body(op, "body", inputs)

    def collected(parts: Sequence[Type]) -> Type:
        if any(part.vague for part in parts):
            raise Uncertain("the axes of its body's results differ from run to run")
        return sequence_of(parts[0].dtype, [part.shape or () for part in parts], types[0].length)

    count = min(len(value_type.parts) for value_type in types if value_type.parts)
    each = [mapped(itemgetter(index)).types for index in range(count)]
    return Flow([collected(parts) for parts in zip(*each, strict=True)], [mapped(any_of)])


FLOWS: dict[str, FlowRule] = {"If": _if, "SequenceMap": _sequence_map}
