"""Shapes through If, Loop and Scan."""

from collections.abc import Sequence
from functools import reduce
from itertools import zip_longest
from math import inf, prod
from typing import NamedTuple, Protocol

import numpy as np
import onnx

from hmsched.errors import Error
from hmsched.graph.core import Graph
from hmsched.graph.from_onnx.bounds import Bounds, is_complete
from hmsched.graph.from_onnx.facts import Operator, Type, Uncertain, Value
from hmsched.graph.from_onnx.parsing import subgraphs
from hmsched.graph.from_onnx.rules import agreed
from hmsched.graph.from_onnx.sequences import any_of, sequence_of
from hmsched.graph.ranges import Dim, between, choice, either, ends, high, is_fixed, largest, low, maximum

_WIDENINGS = 8  # a state that still changes shape after this many trips is taken to grow without end
_FOLLOWED_TRIPS = 4096


class Body(NamedTuple):
    graph: Graph
    outputs: list[Value]

    @property
    def types(self) -> list[Type]:
        types = [value.type for value in self.outputs if value.type]
        if len(types) < len(self.outputs):
            raise Blocked
        return types


class Blocked(Exception):
    """A body's output waits for a bound that has already been asked for."""


class Walker(Protocol):
    bounds: Bounds

    def body(self, label: str, graph: onnx.GraphProto, inputs: Sequence[Value]) -> Body: ...


class Flow(NamedTuple):
    types: list[Type]
    bodies: list[Body]
    reason: str = ""  # why a type may be incomplete
    forwards: bool = False  # the outputs are those of the only body


def _body_of(op: Operator, name: str) -> onnx.GraphProto:
    for label, graph in subgraphs(op.entry.proto):
        if label == name:
            return graph
    raise Error(f"it has no {name}")


def _scalar(op: Operator, value: Value, least: float, most: float) -> Dim:
    try:
        (number,) = op.evaluate(value).ravel().tolist()
    except Uncertain:
        return between(least, most)
    return int(number) if isinstance(number, bool) else number


def _given(dtype: str, number: Dim) -> Value:
    """A body's input whose value is known to lie in a range."""
    return Value(
        "", Type(dtype, ()), array=np.array(number, dtype if isinstance(number, int) else object), evaluated=True
    )


def _one_of(a: Type, b: Type, takes_a: Dim | None = None) -> Type:
    """A type that stands for both. With `takes_a`, its size is that of the larger and not of a box around the two."""
    if a == b:
        return a
    if a.dtype != b.dtype or (a.length is None) != (b.length is None):
        raise Error(f"a value is {a.dtype} on one path and {b.dtype} on another, or a sequence on only one")
    assert a.shape is not None and b.shape is not None
    if a.parts is not None and b.parts is not None and a.length is not None and b.length is not None:
        parts = [any_of([part for part in pair if part is not None]) for pair in zip_longest(a.parts, b.parts)]
        return sequence_of(a.dtype, parts, either(a.length, b.length))
    if a.vague or b.vague or len(a.shape) != len(b.shape):
        shape = max(largest(a.shape), largest(b.shape), key=prod)
        return Type(a.dtype, tuple(between(0, dim) for dim in shape), length=a.length, vague=True)
    if takes_a is not None and is_fixed(a.shape + b.shape):
        return Type(a.dtype, tuple(y + takes_a * (x - y) for x, y in zip(a.shape, b.shape, strict=True)))
    return Type(a.dtype, any_of([a.shape, b.shape]))


def _if(walker: Walker, op: Operator) -> Flow:
    condition = _scalar(op, op.input(0), 0, 1)
    labels = [label for label, value in (("then_branch", 1), ("else_branch", 0)) if condition != 1 - value]
    bodies = [walker.body(label, _body_of(op, label), []) for label in labels]
    if len(bodies) == 1:
        return Flow(bodies[0].types, bodies, forwards=True)
    taken = choice()
    return Flow([_one_of(a, b, taken) for a, b in zip(bodies[0].types, bodies[1].types, strict=True)], bodies)


def _ends_of(state: Sequence[Type]) -> list[object]:
    return [[[ends(dim) for dim in shape] for shape in (known.shape or (), *(known.parts or ()))] for known in state]


def _merged(states: Sequence[Sequence[Type]]) -> list[Type]:
    return [reduce(_one_of, versions) for versions in zip(*states, strict=True)]


class _Iteration:
    """A body that takes its own results as its next state."""

    def __init__(self, walker: Walker, op: Operator, initial: list[Type], rows: list[Type]) -> None:
        self._walker, self._op, self._initial, self._rows = walker, op, initial, rows
        self._skipped = int(op.kind == "Loop")  # a Loop's body gives its condition first

    def settle(self, trips: Dim) -> tuple[Body, list[Type]]:
        """A body that serves for every trip, and the types of the final state."""
        state = self._initial
        for attempt in range(_WIDENINGS):
            body, result = self._trip(state, between(0, max(0, high(trips) - 1)))
            wider = _merged([state, result])
            if result == state or (attempt and _ends_of(wider) == _ends_of(state)):
                return body, wider
            if high(trips) <= _FOLLOWED_TRIPS:
                return self._follow(trips)
            previous, state = state, wider
        growing = [_ends_of([a]) != _ends_of([b]) for a, b in zip(previous, state, strict=True)]
        return self._ask(state, growing, trips)

    def _trip(self, state: Sequence[Type], number: Dim) -> tuple[Body, list[Type]]:
        counters = [_given("int64", number), _given("bool", 1 if self._op.has(1) else between(0, 1))] * self._skipped
        inputs = [*counters, *(Value("", known) for known in (*state, *self._rows))]
        body = self._walker.body("body", _body_of(self._op, "body"), inputs)
        result = body.types[self._skipped : self._skipped + len(state)]
        if len(result) < len(state):
            raise Error("its body gives fewer outputs than it has states")
        return body, result

    def _follow(self, trips: Dim) -> tuple[Body, list[Type]]:
        states, count = [self._initial], int(high(trips))
        for number in range(count):
            states.append(self._trip(states[-1], number)[1])
        body, _ = self._trip(_merged(states[: max(1, count)]), between(0, max(0, count - 1)))
        return body, _merged(states[0 if self.may_stop(body) else int(low(trips)) :])

    def _ask(self, state: list[Type], growing: list[bool], trips: Dim) -> tuple[Body, list[Type]]:
        """The bound on the final state must then hold on every trip."""
        op, bounded = self._op, []
        reason = "it changes shape from trip to trip, so bound the largest that it is on any trip"
        for name, known, before, grows in zip(op.entry.outputs, state, self._initial, growing, strict=False):
            if grows:
                dims = zip_longest(known.shape or (), before.shape or ())
                shape = tuple(dim if isinstance(dim, int) and dim == old else between(0, inf) for dim, old in dims)
                length = None if known.length is None else between(0, inf)
                unbounded = Type(known.dtype, shape, length=length, vague=known.vague or length is not None)
                limited = self._walker.bounds.apply(name, unbounded, op.entry.label, reason, False)
                if limited is None or length is not None:
                    raise Error(
                        "it grows a sequence on each of an unknown number of trips; give it a constant trip count"
                    )
                known = _one_of(limited, before)
            bounded.append(known)
        body, result = self._trip(bounded, between(0, high(trips)))
        # States that looked settled may have done so only while the others were small.
        for index, (old, new) in enumerate(zip(bounded, result, strict=True)):
            if not growing[index] and _ends_of([_one_of(old, new)]) != _ends_of([old]):
                state = [_one_of(old, new) if place == index else known for place, known in enumerate(state)]
                return self._ask(state, [grows or place == index for place, grows in enumerate(growing)], trips)
        return body, bounded

    def may_stop(self, body: Body) -> bool:
        """Whether a Loop's condition can end it before its trip count does."""
        op = self._op
        if op.kind != "Loop" or not op.has(1):
            # The standard then ignores the body's condition, but ONNX Runtime obeys it.
            return op.kind == "Loop" and _may_be_false(op, body)
        return _scalar(op, op.input(1), 0, 1) != 1 or _scalar(op, body.outputs[0], 0, 1) != 1


def _may_be_false(op: Operator, body: Body) -> bool:
    value = body.outputs[0]
    while value.maker and value.maker.kind == "Identity":
        value = value.maker.input(0)
    return value.name not in body.graph.inputs[1:2] and _scalar(op, value, 0, 1) != 1


def _stacked(op: Operator, row: Type, count: Dim, axis: int = 0) -> Type:
    if row.shape is None or row.vague or row.length is not None or not is_complete(row):
        return Type(row.dtype, None)
    axis = op.axis(axis, len(row.shape) + 1)
    return Type(row.dtype, (*row.shape[:axis], count, *row.shape[axis:]))


def _loop(walker: Walker, op: Operator) -> Flow:
    trips = maximum(0, _scalar(op, op.input(0), 0, inf)) if op.has(0) else between(0, inf)
    if high(trips) >= 2**31 - 1:  # exporters write the largest integer for "no limit"
        trips = between(0, inf)
    iteration = _Iteration(walker, op, [op.type(index) for index in range(2, len(op.inputs))], [])
    body, state = iteration.settle(trips)
    trips = between(0, high(trips)) if iteration.may_stop(body) else trips
    stacks = [_stacked(op, row, trips) for row in body.types[1 + len(state) :]]
    return Flow([*state, *stacks], [body], "it gains a row on each trip, and the trip count is not constant")


def _scan(walker: Walker, op: Operator) -> Flow:
    batched = op.version < 9  # the first Scan took sequence lengths first, and a batch axis on everything
    shapes = [(op.dtype(index), op.shape(index)) for index in range(batched, len(op.inputs))]
    batch = shapes[0][1][:batched]
    shapes = [(dtype, shape[batched:]) for dtype, shape in shapes]
    scanned = op.attributes["num_scan_inputs"]
    if not 0 < scanned <= len(shapes):
        raise Error(f"it scans {scanned} of its {len(shapes)} inputs")
    rows, lengths = [], []
    for (dtype, shape), axis in zip(
        shapes[-scanned:], op.attributes.get("scan_input_axes", [0] * scanned), strict=True
    ):
        axis = op.axis(axis, len(shape))
        lengths.append(shape[axis])
        rows.append(Type(dtype, shape[:axis] + shape[axis + 1 :]))
    trips = reduce(lambda a, b: agreed(a, b, "scanned inputs' lengths"), lengths)
    body, state = _Iteration(walker, op, [Type(*known) for known in shapes[:-scanned]], rows).settle(trips)
    results = body.types[len(state) :]
    axes = op.attributes.get("scan_output_axes", [0] * len(results))
    types = [*state, *(_stacked(op, row, trips, axis) for row, axis in zip(results, axes, strict=True))]
    return Flow(
        [known._replace(shape=batch + known.shape) if known.shape is not None else known for known in types], [body]
    )


def _sequence_map(walker: Walker, op: Operator) -> Flow:
    types = [op.type(index) for index in range(len(op.inputs))]
    if not types[0].parts or any(known.length is not None and not known.parts for known in types):
        raise Error("the parts of its sequence are not known; export the model without SequenceMap")

    def mapped(shapes: list[tuple[Dim, ...] | None]) -> Body:
        inputs = [
            Value("", known if shape is None else Type(known.dtype, shape))
            for known, shape in zip(types, shapes, strict=True)
        ]
        return walker.body("body", _body_of(op, "body"), inputs)

    each = [
        mapped([known.parts and known.parts[index] for known in types]).types for index in range(len(types[0].parts))
    ]  # type: ignore[misc]
    results = [
        sequence_of(parts[0].dtype, [part.shape for part in parts], types[0].length)
        for parts in zip(*each, strict=True)
    ]
    return Flow(results, [mapped([known.parts and any_of(known.parts) for known in types])])  # type: ignore[misc]


FLOWS = {"If": _if, "Loop": _loop, "Scan": _scan, "SequenceMap": _sequence_map}
