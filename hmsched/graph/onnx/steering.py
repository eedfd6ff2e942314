"""Scalar inputs that steer the graph, such as a sample rate: `--input-value`, and the refusal that offers it."""

import json
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from math import isfinite

import numpy as np
import onnx

from hmsched.errors import Error, listing, suggestion
from hmsched.graph.core import Graph, Scalar
from hmsched.graph.onnx.parsing import metadata_object, set_metadata, subgraphs
from hmsched.graph.onnx.scope import LocatedError
from hmsched.graph.onnx.types import Type, Value, numpy_dtype
from hmsched.graph.ranges import largest
from hmsched.units import format_shape, parse_number

VALUES_KEY = "hmsched.input_values"  # in a rewritten model's metadata: the only values that it is right for
_MOST_TRIALS = 4  # each is a walk of the whole model


def bind_values(model: onnx.ModelProto, inputs: Mapping[str, Type], given: Mapping[str, object]) -> dict[str, Scalar]:
    """The values that were given and those that the file records, each as a number of its input's type."""
    values = {name: _checked(name, value, inputs) for name, value in metadata_object(model, VALUES_KEY).items()}
    for name, value in given.items():
        number = _checked(name, value, inputs)
        if values.setdefault(name, number) != number:
            raise Error(
                f"it was rewritten for {name}={json.dumps(values[name])} and holds for no other value; "
                "rewrite the original model for the value that you need"
            )
    return values


def specialise(model: onnx.ModelProto, graph: Graph) -> None:
    """Make `model`, which `graph` was read from, one for the graph's input values alone, and record them in it.

    A rewrite fixes the inputs' sizes, and a runtime then refuses a branch that they do not suit, even if it never
    runs. So a branch that is ruled out becomes a copy of the other.
    """
    if graph.input_values:
        set_metadata(model, VALUES_KEY, json.dumps(dict(graph.input_values)))
        _replace_dead_branches(model.graph, graph)


def _replace_dead_branches(proto: onnx.GraphProto, graph: Graph) -> None:
    for node in (*graph.nodes, *graph.constant_makers.values()):
        bodies = dict(subgraphs(proto.node[node.position]))
        for body in node.bodies:
            _replace_dead_branches(bodies[body.name], body)
        if node.kind == "If" and len(node.bodies) == 1:
            live = bodies.pop(node.bodies[0].name)
            for dead in bodies.values():
                dead.CopyFrom(live)


def input_value(name: str, input_type: Type, number: Scalar | None) -> Value:
    """A graph input for the walk. One with a fixed value is still fed, and still takes its bytes."""
    if number is None:
        return Value(name, input_type)
    array = np.full(largest(input_type.shape or ()), number, numpy_dtype(input_type.dtype))
    return Value(name, input_type, array=array, evaluated=True, determined=True)


def _is_scalar(input_type: Type | None) -> bool:
    return input_type is not None and input_type.shape is not None and all(dim == 1 for dim in input_type.shape)


def _checked(name: str, value: object, inputs: Mapping[str, Type]) -> Scalar:
    if name not in inputs:
        raise Error(f"--input-value names {name!r}, which is not an input; {suggestion(name, list(inputs))}")
    if not _is_scalar(inputs[name]):
        shape = format_shape(inputs[name].shape or ())
        raise Error(f"--input-value fixes only an input of one element, and {name!r} is {shape}; leave it out")
    return _as_scalar(name, value, inputs[name].dtype)


def _as_scalar(name: str, value: object, dtype: str) -> Scalar:
    """A number, text or an array of one element, as a value of `dtype`."""
    number = parse_number(value)
    if dtype == "bool":
        if number in (0, 1):
            return bool(number)
        wanted = "true or false"
    elif "int" in dtype:
        bits = int(dtype.rpartition("int")[2])
        least = 0 if dtype.startswith("u") else -(2 ** (bits - 1))
        if number is not None and least <= number < least + 2**bits and number == int(number):
            return int(number)
        wanted = f"a whole number from {least} to {least + 2**bits - 1}"
    else:
        with np.errstate(over="ignore"), suppress(OverflowError):
            if number is not None and isfinite(float(np.array(float(number)).astype(numpy_dtype(dtype)).real)):
                return float(number)
        wanted = "a finite number"
    raise Error(f"--input-value gives {name!r} the value {str(value)[:40]!r}, and it is {dtype}; give {wanted}")


class BranchRefusal(LocatedError):
    """A branch that cannot be planned, of an If whose condition depends on scalar inputs."""

    def __init__(self, message: str, inputs: Sequence[str] = (), constants: Sequence[Scalar] = ()) -> None:
        super().__init__(message)
        self.inputs, self.constants = inputs, constants

    def with_offer(self, read_with: Callable[[Mapping[str, Scalar]], object]) -> Error:
        """The refusal with the option that avoids it, and with a value if one of the condition's own does."""
        values = ["VALUE"] * len(self.inputs)
        for constant in self.constants[:_MOST_TRIALS] if len(self.inputs) == 1 else ():
            if _gets_further(read_with, {self.inputs[0]: constant}):
                values = [json.dumps(constant)]
                break
        flags = (shlex.quote(f"{name}={value}") for name, value in zip(self.inputs, values, strict=True))
        offer = " ".join(f"--input-value {flag}" for flag in flags)
        return Error(f"{self}\nIf that branch never runs for you, give the value that you will feed: {offer}")


def _gets_further(read_with: Callable[[Mapping[str, Scalar]], object], values: Mapping[str, Scalar]) -> bool:
    try:
        read_with(values)
    except Error as error:
        return isinstance(error, BranchRefusal)  # at another If, which another input decides
    return True


def in_branch(error: Error, branch: str, condition: Value, graph_inputs: Collection[Value]) -> Error:
    """`error`, which arose in `branch`, as a refusal that names the inputs that could rule the branch out."""
    sources = _sources(condition)
    inputs = [value for value in sources if value in graph_inputs and _is_scalar(value.type) and not value.determined]
    if isinstance(error, BranchRefusal) or not inputs:
        return error
    arrays = [value.array for value in sources if value.constant and value.array is not None]
    constants = [array.item() for array in arrays if array.size == 1 and array.dtype != object]
    if inputs[0].type and inputs[0].type.dtype == "bool":
        constants = [True, False]
    names, cause = [value.name for value in inputs], str(error).partition("\n")[0]
    message = f"{cause}\nIt lies in the {branch}, and the value of {listing(names)} decides whether that runs."
    return BranchRefusal(message, names, list(dict.fromkeys(constants)))


def _sources(value: Value) -> list[Value]:
    """The value and all that it is computed from, nearest first, as far as the constants."""
    found, seen = [value], {value}
    for each in found:
        for operand in each.maker.inputs if each.maker and not each.constant else ():
            if operand and operand not in seen:
                seen.add(operand)
                found.append(operand)
    return found
