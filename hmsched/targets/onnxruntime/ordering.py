"""Putting the nodes that the optimiser leaves into the order of the steps that they came from."""

import heapq
from collections.abc import Container, Mapping, Sequence
from math import inf

import onnx

from hmsched.graph.onnx.parsing import subgraphs
from hmsched.graph.onnx.structure import ANY_OUTER_NAME, Entry, sorted_entries
from hmsched.graph.traits import VIEWS
from hmsched.plans import Step

# A node that stands for several steps is not placed by one of these, which a plan may run long before the others.
_PREPARING = VIEWS | {"Cast", "DequantizeLinear", "Dropout", "Pad", "Transpose"}


def follow_plan(graph: onnx.GraphProto, steps: Sequence[Step]) -> None:
    """Each node runs where its first step did, or as soon after as its inputs are there."""
    nodes = sorted_entries(graph, ANY_OUTER_NAME)
    step_of = {name: number for number, step in enumerate(steps) for name in step.outputs}
    maker = {name: index for index, node in enumerate(nodes) for name in node.outputs if name}
    makers = [{maker[name] for name in node.inputs + node.captured if name in maker} for node in nodes]
    readers: list[list[int]] = [[] for _ in nodes]
    for index, earlier in enumerate(makers):
        for other in earlier:
            readers[other].append(index)

    step_named = {step.name: number for number, step in enumerate(steps)}
    ranks: list[float] = [inf] * len(nodes)
    for index, node in reversed(list(enumerate(nodes))):
        rank = _first_step(node, steps, step_of, maker, step_named)
        # One that is new, such as a Cast, runs just before its first reader.
        ranks[index] = min((ranks[reader] for reader in readers[index]), default=inf) if rank is None else rank
        _follow_in_bodies(node, [steps[step_of[name]] for name in node.outputs if name in step_of])

    ready = sorted((ranks[index], index) for index, earlier in enumerate(makers) if not earlier)
    ordered = []
    while ready:
        _, index = heapq.heappop(ready)
        ordered.append(onnx.NodeProto.FromString(nodes[index].proto.SerializeToString()))
        for reader in readers[index]:
            makers[reader].remove(index)
            if not makers[reader]:
                heapq.heappush(ready, (ranks[reader], reader))
    del graph.node[:]
    graph.node.extend(ordered)


def _first_step(
    node: Entry, steps: Sequence[Step], step_of: Mapping[str, int], kept: Container[str], step_named: Mapping[str, int]
) -> int | None:
    """The first of the steps that a node stands for: those that made its outputs, and the tensors that are gone."""
    pending = [step_of[name] for name in node.outputs if name in step_of]
    if not pending:
        return step_named.get(node.proto.name)
    last, covered = min(pending), set(pending)
    while pending:
        for name in steps[pending.pop()].inputs:
            if name in step_of and name not in kept and step_of[name] not in covered:
                covered.add(step_of[name])
                pending.append(step_of[name])
    if step_named.get(node.proto.name) in covered:
        return step_named[node.proto.name]
    return min((number for number in covered if steps[number].op not in _PREPARING), default=last)


def _follow_in_bodies(node: Entry, steps: Sequence[Step]) -> None:
    planned = {body.name: body for step in steps for body in step.bodies}
    for name, body in subgraphs(node.proto):
        if name in planned:
            follow_plan(body, planned[name].steps)
