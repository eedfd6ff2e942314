"""If, Loop and Scan, run through their bodies' own plans."""

from collections.abc import Sequence
from itertools import count
from typing import Protocol

import numpy as np

from hmsched.errors import Error
from hmsched.graph import Graph, Node
from hmsched.graph.onnx.types import Array, numpy_dtype
from hmsched.run.sessions import Value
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
    values = [outer.value(name) for name in node.inputs]
    state_count = len(values) - node.attributes["num_scan_inputs"]
    state, stacks = values[:state_count], outputs[state_count:]
    scanned = [_rows(node, "input", index, np.asarray(value)) for index, value in enumerate(values[state_count:])]
    trips = len(scanned[0])
    for trip in range(trips):
        results = bodies[0].call([*state, *(np.asarray(rows[trip]) for rows in scanned)])
        state = results[:state_count]
        for index, (slot, row) in enumerate(zip(stacks, results[state_count:], strict=False)):
            if slot:
                shape = list(np.asarray(row).shape)
                shape.insert(_setting(node, "scan_output_axes", index) % (len(shape) + 1), trips)
                slot.shapes = [tuple(shape)]
                _rows(node, "output", index, slot.array())[trip] = np.asarray(row)
    _store(outputs, state)


def _rows(node: Node, side: str, index: int, array: Array) -> Array:
    """A view of one of a Scan's inputs or outputs, whose first axis counts the trips."""
    rows = np.moveaxis(array, _setting(node, f"scan_{side}_axes", index), 0)
    return rows[::-1] if _setting(node, f"scan_{side}_directions", index) else rows


def _setting(node: Node, name: str, index: int) -> int:
    return int(node.attributes[name][index]) if name in node.attributes else 0


def _sequence_map(node: Node, outer: Runnable, bodies: Sequence[Runnable], outputs: Sequence[Slot | None]) -> None:
    values = [outer.value(name) for name in node.inputs]
    assert isinstance(values[0], list)
    sequences: list[list[Array]] = [[] for _ in outputs]
    for index in range(len(values[0])):
        results = bodies[0].call([value[index] if isinstance(value, list) else value for value in values])
        for sequence, result in zip(sequences, results, strict=False):
            sequence.append(np.array(result))
    _store(outputs, sequences)


def _store(outputs: Sequence[Slot | None], values: Sequence[Value]) -> None:
    for slot, value in zip(outputs, values, strict=False):
        if slot:
            slot.write(value)


class _Stack:
    """A Loop's output that gains a row on each trip."""

    def __init__(self, slot: Slot | None) -> None:
        self._slot, self._rows = slot, 0
        if slot:
            slot.write(np.empty((0, *slot.tensor.shape[1:]), numpy_dtype(slot.tensor.dtype)))

    def append(self, row: Array) -> None:
        self._rows += 1
        if slot := self._slot:
            if self._rows * row.nbytes > len(slot.raw):
                slot.write(np.broadcast_to(row, (self._rows, *row.shape)))  # refuses, with the reason
            slot.shapes = [(self._rows, *row.shape)]
            slot.array()[-1] = row


FLOWS = {"If": _if, "Loop": _loop, "Scan": _scan, "SequenceMap": _sequence_map}
