"""If, Loop and Scan, run through their bodies' own plans."""

from collections.abc import Sequence
from itertools import count
from typing import Protocol

import numpy as np

from hmsched.errors import Error
from hmsched.graph import Graph, Node
from hmsched.graph.onnx.types import Array
from hmsched.run.sessions import Value, numpy_type
from hmsched.run.slots import Slot


class Runnable(Protocol):
    graph: Graph

    def value(self, name: str) -> Value: ...

    def call(self, inputs: Sequence[Value]) -> list[Value]:
        """Copy the inputs in and run; the results are views, good until the next call."""


def _scalar(value: Value) -> int:
    return int(np.asarray(value).reshape(()))


def _if(node: Node, outer: Runnable, bodies: Sequence[Runnable], outputs: Sequence[Slot | None]) -> None:
    label = "then_branch" if _scalar(outer.value(node.inputs[0])) else "else_branch"
    _store(outputs, next(body for body in bodies if body.graph.name == label).call([]))


def _loop(node: Node, outer: Runnable, bodies: Sequence[Runnable], outputs: Sequence[Slot | None]) -> None:
    limit, condition, *state = (outer.value(name) if name else None for name in node.inputs)
    going = np.array(True) if condition is None else condition
    stacks = [_Stack(slot) for slot in outputs[len(state) :]]
    for trip in count() if limit is None else range(_scalar(limit)):
        if not _scalar(going):
            break
        result, *results = bodies[0].call([np.array(trip), np.array(True), *state])
        going = np.array(result)
        state = results[: len(state)]
        for stack, row in zip(stacks, results[len(state) :], strict=False):
            stack.append(np.asarray(row))
    _store(outputs, state)


def _scan(node: Node, outer: Runnable, bodies: Sequence[Runnable], outputs: Sequence[Slot | None]) -> None:
    if len(node.inputs) != len(bodies[0].graph.inputs):
        raise Error("the executor does not run the Scan of opset 8; convert the model to a later opset")
    attributes, scanned = node.attributes, node.attributes["num_scan_inputs"]
    values = [outer.value(name) for name in node.inputs]
    state, stacked = values[:-scanned], outputs[len(values) - scanned :]
    axes, backwards = (attributes.get(f"scan_input_{name}", [0] * scanned) for name in ("axes", "directions"))
    rows = [
        np.moveaxis(np.asarray(v), a, 0)[:: -1 if b else 1]
        for v, a, b in zip(values[-scanned:], axes, backwards, strict=True)
    ]
    axes, backwards = (attributes.get(f"scan_output_{name}", [0] * len(stacked)) for name in ("axes", "directions"))
    trips = len(rows[0])
    for trip in range(trips):
        results = bodies[0].call([*state, *(np.asarray(own[trip]) for own in rows)])
        state = results[: len(state)]
        for slot, row, axis, backward in zip(stacked, results[len(state) :], axes, backwards, strict=False):
            if slot:
                shape = list(np.asarray(row).shape)
                shape.insert(axis % (len(shape) + 1), trips)
                slot.shapes = [tuple(shape)]
                np.moveaxis(slot.array(), axis, 0)[trips - 1 - trip if backward else trip] = np.asarray(row)
    _store(outputs, state)


def _sequence_map(node: Node, outer: Runnable, bodies: Sequence[Runnable], outputs: Sequence[Slot | None]) -> None:
    values = [outer.value(name) for name in node.inputs]
    assert isinstance(values[0], list)
    each = [
        [np.array(result) for result in bodies[0].call([v[index] if isinstance(v, list) else v for v in values])]
        for index in range(len(values[0]))
    ]
    _store(outputs, [[results[place] for results in each] for place in range(len(outputs))])


def _store(outputs: Sequence[Slot | None], values: Sequence[Value]) -> None:
    for slot, value in zip(outputs, values, strict=False):
        if slot:
            slot.write(value)


class _Stack:
    """A Loop's output that gains a row on each trip."""

    def __init__(self, slot: Slot | None) -> None:
        self._slot, self._rows = slot, 0
        if slot:
            slot.write(np.empty((0, *slot.tensor.shape[1:]), numpy_type(slot.tensor.dtype)))

    def append(self, row: Array) -> None:
        self._rows += 1
        if slot := self._slot:
            if self._rows * row.nbytes > len(slot.raw):
                slot.write(np.broadcast_to(row, (self._rows, *row.shape)))  # refuses, with the reason
            slot.shapes = [(self._rows, *row.shape)]
            slot.array()[-1] = row


FLOWS = {"If": _if, "Loop": _loop, "Scan": _scan, "SequenceMap": _sequence_map}
