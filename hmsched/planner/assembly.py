"""From a graph to its steps and placed tensors, bodies included."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf

from hmsched.clock import Clock
from hmsched.graph import Graph, Node
from hmsched.memory import MemoryModel, Sharing, build_model, tensor_lifetimes
from hmsched.memory.storage import BODY
from hmsched.planner.arrangement import Arrangement, Arranger
from hmsched.planner.options import Options
from hmsched.planner.target import Kernel, Target
from hmsched.plans.plan import Body, PlacedTensor, Scratch, Step

_PEAK_TOLERANCE = 0.001


@dataclass(frozen=True)
class Assembly:
    """A graph arranged in an arena of its own, which starts at offset 0."""

    graph: Graph
    arrangement: Arrangement
    kernels: Sequence[Kernel]  # by node, as are the bodies
    bodies: Mapping[int, list["Assembly"]]

    @property
    def arena_bytes(self) -> int:
        return self.arrangement.packed.layout.size

    @property
    def slack(self) -> int:
        return slack_of(self.bodies)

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
            kernel, _, tile = self.kernels[index]
            steps.append(
                Step(node.name, node.op, node.reads, node.outputs, live, own, kernel, tile, fused, bodies, node)
            )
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


@dataclass(frozen=True)
class Assembler:
    """A runtime's rules, and the choices that arrange a graph under them."""

    arranger: Arranger
    sharing: Sharing
    kernel_of: Callable[[Graph, Node], Kernel]

    @classmethod
    def of(cls, options: Options, target: Target) -> "Assembler":
        tolerance = inf if target.rounds_sizes else _PEAK_TOLERANCE
        arranger = Arranger(options.scheduler, options.allocator, options.align or target.alignment, tolerance)
        return cls(arranger, target.sharing_under(options.reuse), partial(target.kernel, algorithm=options.conv))

    def assemble(self, graph: Graph, clock: Clock, io: str, state: Mapping[str, str] | None = None) -> Assembly:
        model, kernels, bodies = self.prepare(graph, clock, io, state)
        return Assembly(graph, self.arranger.arrange(model, clock), kernels, bodies)

    def prepare(
        self, graph: Graph, clock: Clock, io: str, state: Mapping[str, str] | None
    ) -> tuple[MemoryModel, list[Kernel], dict[int, list[Assembly]]]:
        """The memory model, in which a node's scratch is its kernel's or the arena of the largest of its bodies."""
        inner = replace(self, arranger=replace(self.arranger, peak_tolerance=inf))  # only a body's arena counts
        bodies = {
            index: [inner.assemble(body, clock.share(0.5), BODY) for body in node.bodies]
            for index, node in enumerate(graph.nodes)
            if node.bodies
        }
        kernels = [self.kernel_of(graph, node) for node in graph.nodes]
        scratch = [kernel.scratch_bytes for kernel in kernels]
        for index, own in bodies.items():
            scratch[index] = max(scratch[index], *(body.arena_bytes for body in own))
        return build_model(graph, self.sharing, io, state, scratch), kernels, bodies


def slack_of(bodies: Mapping[int, list[Assembly]]) -> int:
    """How much smaller a step's scratch might be, had its bodies been planned perfectly."""
    return max((body.arena_bytes - body.arena_bound for own in bodies.values() for body in own), default=0)
