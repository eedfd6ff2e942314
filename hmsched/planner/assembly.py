"""From a graph to its steps and placed tensors, bodies included."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from hmsched.clock import Clock
from hmsched.graph import Graph, Node
from hmsched.memory import Sharing, build_model, tensor_lifetimes
from hmsched.memory.storage import BODY
from hmsched.planner.arrangement import Arrangement, Arranger
from hmsched.planner.result import Body, PlacedTensor, Scratch, Step


@dataclass(frozen=True)
class Assembly:
    """A graph arranged in an arena of its own, which starts at offset 0."""

    graph: Graph
    arrangement: Arrangement
    bodies: Mapping[int, list["Assembly"]]  # by node

    @property
    def arena_bytes(self) -> int:
        return self.arrangement.packed.layout.size

    @property
    def slack(self) -> int:
        """How much smaller a step's scratch might be, had its bodies been planned perfectly."""
        gaps = (body.arena_bytes - body.arena_bound for bodies in self.bodies.values() for body in bodies)
        return max(gaps, default=0)

    @property
    def arena_bound(self) -> int:
        return max(0, self.arrangement.arena_bound - self.slack)

    def steps(self, base: int = 0) -> tuple[Step, ...]:
        packed = self.arrangement.packed
        scratch = {
            place: Scratch(base + packed.layout.offsets[index], packed.buffers[index].size)
            for index, place in enumerate(packed.scratch_places, len(packed.shared))
        }
        steps = []
        for place, (index, live) in enumerate(zip(packed.timeline.order, packed.timeline.during, strict=True)):
            node, own = self.graph.nodes[index], scratch.get(place)
            bodies = tuple(body.as_body(own.offset if own else base) for body in self.bodies.get(index, ()))
            fused = tuple(name for part in node.parts for name in part.outputs if name not in node.outputs)
            steps.append(Step(node.name, node.op, node.reads, node.outputs, live, own, None, fused, bodies, node))
        return tuple(steps)

    def tensors(self, base: int = 0) -> tuple[PlacedTensor, ...]:
        packed = self.arrangement.packed
        storages = packed.timeline.model.storages
        places = {
            name: (None if storages[index].external else base + offset, number)
            for number, (shared, offset) in enumerate(zip(packed.shared, packed.layout.offsets, strict=False))
            for index in shared.storages
            for name in storages[index].tensors
        }
        captured = set(self.graph.captured)
        return tuple(
            PlacedTensor(name, tensor.shape, tensor.dtype, tensor.bytes, *places[name], *lifetime, tensor.bounded)
            for name, lifetime in tensor_lifetimes(packed.timeline).items()
            if name not in captured and (tensor := self.graph.tensors[name])
        )

    def as_body(self, base: int) -> Body:
        return Body(self.graph.name, self.graph.inputs, self.graph.outputs, self.steps(base), self.tensors(base))


def assemble(
    graph: Graph,
    arranger: Arranger,
    sharing: Sharing,
    kernel_scratch: Callable[[Graph, Node], int],
    clock: Clock,
    io: str,
    state: Mapping[str, str] | None = None,
) -> Assembly:
    """Arrange a graph, after its bodies."""
    scratch, bodies = scratch_and_bodies(graph, arranger, sharing, kernel_scratch, clock)
    return Assembly(graph, arranger.arrange(build_model(graph, sharing, io, state, scratch), clock), bodies)


def scratch_and_bodies(
    graph: Graph, arranger: Arranger, sharing: Sharing, kernel_scratch: Callable[[Graph, Node], int], clock: Clock
) -> tuple[list[int], dict[int, list[Assembly]]]:
    """Each node's scratch: its kernel's, or the arena of the largest of its bodies."""
    inner = replace(arranger, peak_tolerance=1e9)  # only a body's arena counts
    bodies = {
        index: [assemble(body, inner, sharing, kernel_scratch, clock.share(0.5), BODY) for body in node.bodies]
        for index, node in enumerate(graph.nodes)
        if node.bodies
    }
    scratch = [kernel_scratch(graph, node) for node in graph.nodes]
    for index, own in bodies.items():
        scratch[index] = max(scratch[index], *(body.arena_bytes for body in own))
    return scratch, bodies
