"""A planned model as the search sees it: a row of steps, with the bytes live at and between them."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate

import onnx

from hmsched.graph import Graph, Node, Tensor
from hmsched.graph.onnx.parsing import opset_versions
from hmsched.graph.onnx.structure import entries
from hmsched.graph.specs import node_multiplications
from hmsched.memory import Sharing
from hmsched.plans import Plan
from hmsched.rewrite.tiling.operators import quantises, rule_for
from hmsched.rewrite.tiling.rules import Rule


@dataclass(frozen=True)
class Stage:
    """One node in the row."""

    node: Node
    rule: Rule | None  # None: no cut may include it
    output: Tensor
    macs: int
    live_bytes: int
    scratch_bytes: int
    fused: bool  # its output never reaches the arena
    in_place: bool
    remade: bool  # it multiplies nothing, and is better run again than kept
    last_read: int  # the place of its output's last reader; the row's length for a graph output


class Profile:
    """The nodes of `graph` in the order of `plan`. Place `p` is the gap before stage `p`."""

    def __init__(self, model: onnx.ModelProto, graph: Graph, plan: Plan, sharing: Sharing) -> None:
        self.model, self.graph, self.alignment = model, graph, plan.alignment
        self.placed = {tensor.name: tensor for tensor in plan.tensors}
        self._buffers: dict[int, list[str]] = defaultdict(list)
        for tensor in plan.tensors:
            self._buffers[tensor.buffer].append(tensor.name)
        nodes = {node.position: node for node in graph.nodes}
        step_of = {
            part.position: number for number, step in enumerate(plan.steps) if step.node for part in step.node.unfused
        }
        order = [nodes[position] for position in step_of]
        self._steps = [*step_of.values(), len(plan.steps)]
        last_read = {name: place for place, node in enumerate(order) for name in (*node.outputs, *node.reads)}
        last_read |= {name: len(order) for name in graph.makers if name in graph.outputs or not graph.readers[name]}
        opset, sums, fixed = opset_versions(model).get("", 1), not quantises(graph), _fixed(model, nodes)
        self.stages = []
        for node in order:
            step, output = plan.steps[step_of[node.position]], graph.tensors[node.outputs[0]]
            macs, fused = node_multiplications(graph, node), output.name not in self.placed
            widens = node.op == "DequantizeLinear" or (
                node.op == "Cast" and output.bytes > graph.tensor(node.inputs[0]).bytes
            )
            self.stages.append(
                Stage(
                    node,
                    None if output.name in fixed else rule_for(graph, node, opset, sums),
                    output,
                    macs,
                    step.live_bytes,
                    step.scratch.bytes if step.scratch and (macs or not step.fused) else 0,
                    fused,
                    bool(sharing.viewed(graph, node) or sharing.overwritable(graph, node)),
                    not macs and (widens or (fused and node.op == "Pad")),
                    last_read[output.name],
                )
            )
        between = self._between(len(plan.steps))
        self.between = [between[step] for step in self._steps]
        self.closed = self._closed()

    def freed_by(self, name: str, start: int, stop: int) -> int:
        """The bytes that come free when the stages from `start` to `stop` are done with an earlier tensor."""
        tensor = self.placed[name]
        aliases = (self.placed[other] for other in self._buffers[tensor.buffer])
        lasts = any(alias.first < self._steps[start] and alias.last >= self._steps[stop] for alias in aliases)
        return 0 if lasts or tensor.offset is None else tensor.bytes

    def _between(self, steps: int) -> list[int]:
        changes = [0] * (steps + 2)
        for names in self._buffers.values():
            counted = -1  # tensors that share a buffer count once
            for tensor in sorted((self.placed[name] for name in names), key=lambda tensor: tensor.first):
                if tensor.offset is not None and tensor.last > (first := max(tensor.first, counted)):
                    changes[first + 1] += tensor.bytes
                    changes[tensor.last + 1] -= tensor.bytes
                    counted = tensor.last
        return list(accumulate(changes))

    def _closed(self) -> set[int]:
        """The places inside a fused step, or inside a quantised operator that a runtime will want to fuse."""
        closed = {place for place in range(1, len(self.stages)) if self._steps[place] == self._steps[place - 1]}
        for place, stage in enumerate(self.stages):
            readers = [self.graph.nodes[index].op for index in self.graph.readers[stage.output.name]]
            quantised = readers == ["QuantizeLinear"] or (stage.node.op == "DequantizeLinear" and len(readers) == 1)
            if quantised and stage.last_read < len(self.stages):
                closed.update(range(place + 1, stage.last_read + 1))
        return closed


def _fixed(model: onnx.ModelProto, steps: dict[int, Node]) -> set[str]:
    """Tensors that must be made as they are: a node names them that is not seen to read them, or they come second."""
    found: set[str] = set()
    for entry in entries(model.graph):
        step = steps.get(entry.position)
        found.update(
            entry.outputs[1:], set(entry.captured) - set(step.reads) if step else entry.inputs + entry.captured
        )
    return found
