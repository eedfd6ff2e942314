"""The head of the arena, as TFLite Micro's own planner lays it out."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from hmsched.arena.buffers import Buffer, compressed
from hmsched.arena.occupancy import occupancy_for
from hmsched.arena.simple import first_fit
from hmsched.graph import Graph, Node, Tensor
from hmsched.targets.tflm.kernels import ALIGNMENT, KERNELS
from hmsched.targets.tflm.scratch import scratch_requests
from hmsched.targets.tflm.sharing import SHARING
from hmsched.units import round_up

_NEVER = (-1, -1)  # the interpreter makes room even for a tensor that nothing uses, at a time before all others


class Slot(NamedTuple):
    """A tensor or a scratch buffer in the head."""

    name: str  # "" for scratch
    offset: int
    end: int
    first: int
    last: int

    def meets(self, other: "Slot") -> bool:
        """Whether the two have a byte in common, at whatever time."""
        return self.offset < other.end and other.offset < self.end


@dataclass(frozen=True)
class Head:
    """Where everything lies, and when each node runs."""

    slots: Sequence[Slot]
    times: Mapping[str, int]  # by node
    reshaped: Mapping[str, str]  # from an output to the input that it is a plain copy of
    overwritable: Mapping[str, Sequence[str]]  # from an output to the inputs that its kernel can write it over

    @property
    def bytes(self) -> int:
        return max((slot.end for slot in self.slots), default=0)

    def live_at(self, time: int) -> list[Slot]:
        return [slot for slot in self.slots if slot.first <= time <= slot.last]

    def keeps(self, name: str) -> bool:
        """Whether an input is still whole after a run."""
        others = [slot for slot in self.slots if self._origin(slot.name) != name and slot.first > 0]
        return not any(own.meets(other) for own in self.slots if own.name == name for other in others)

    def clashes(self) -> Iterator[tuple[str, str]]:
        """Each tensor that is written over another one which is still needed, with that one."""
        live: list[Slot] = []
        for new in sorted((slot for slot in self.slots if slot.name and slot.last >= 0), key=lambda slot: slot.first):
            live = [slot for slot in live if slot.last >= new.first]
            yield from ((new.name, old.name) for old in live if new.meets(old) and not self._may_share(new, old))
            live.append(new)

    def _may_share(self, new: Slot, old: Slot) -> bool:
        origin = self._origin(old.name)
        if self._origin(new.name) == origin:
            return True
        is_read = origin in map(self._origin, self.overwritable.get(new.name, ()))
        return is_read and old.last == new.first and old.offset == new.offset

    def _origin(self, name: str) -> str:
        """The tensor whose very bytes this one is."""
        return self._origins.get(name, name)

    @cached_property
    def _origins(self) -> dict[str, str]:
        offsets, origins = {slot.name: slot.offset for slot in self.slots}, dict[str, str]()
        for view, source in self.reshaped.items():  # in running order
            if offsets.get(view) == offsets.get(source):
                origins[view] = origins.get(source, source)
        return origins


@dataclass
class _Walk:
    """Gives each node a time, with a body's nodes inside their caller's."""

    target: str
    order: Callable[[Graph], Sequence[Node]]
    now: int = 0
    spans: dict[str, tuple[int, int]] = field(default_factory=dict)  # by tensor
    node_spans: dict[str, tuple[int, int]] = field(default_factory=dict)
    requests: dict[str, list[int]] = field(default_factory=dict)  # by node
    reshaped: dict[str, str] = field(default_factory=dict)
    overwritable: dict[str, list[str]] = field(default_factory=dict)

    def graph(self, graph: Graph) -> None:
        self._use(self.spans, graph.inputs)
        for node in self.order(graph):
            self.now += 1
            self._use(self.spans, node.outputs)
            self._use(self.node_spans, [node.name])
            for body in node.bodies:
                self.graph(body)
            self._use(self.spans, node.reads + node.outputs)
            self._use(self.node_spans, [node.name])
            self.requests[node.name] = [size for size in scratch_requests(KERNELS[self.target], graph, node) if size]
            if source := SHARING.viewed(graph, node):
                self.reshaped[node.outputs[0]] = source
            elif inputs := SHARING.overwritable(graph, node):
                self.overwritable[node.outputs[0]] = inputs
        self._use(self.spans, graph.outputs)

    def _use(self, spans: dict[str, tuple[int, int]], names: Iterable[str]) -> None:
        for name in names:
            spans[name] = (spans[name][0] if name in spans else self.now, self.now)


def interpreter_head(
    graph: Graph,
    target: str,
    tensors: Iterable[Tensor],
    offsets: Mapping[str, int],
    order: Callable[[Graph], Sequence[Node]] = lambda graph: graph.nodes,
) -> Head:
    """Place `tensors`, given in the file's order, and all scratch: first those with `offsets`, then largest first."""
    walk = _Walk(target, order)
    walk.graph(graph)
    wanted = [
        (t.name, Buffer(round_up(t.bytes, ALIGNMENT), *walk.spans.get(t.name, _NEVER))) for t in tensors if t.bytes
    ]
    wanted += [("", Buffer(size, *walk.node_spans[node])) for node, own in walk.requests.items() for size in own]
    buffers = [buffer for _, buffer in wanted]
    spans, occupancy, slots = compressed(buffers), occupancy_for(buffers, 1), []
    # Of two equal sizes, the later one is placed first.
    for index in sorted(range(len(wanted)), key=lambda i: (wanted[i][0] not in offsets, -wanted[i][1].size, -i)):
        name, buffer = wanted[index]
        offset = offsets[name] if name in offsets else first_fit(occupancy, spans[index], buffer.size, 1)
        occupancy.take(spans[index], offset, offset + buffer.size)
        slots.append(Slot(name, offset, offset + buffer.size, buffer.first, buffer.last))
    times = {node: first for node, (first, _) in walk.node_spans.items()}
    return Head(slots, times, walk.reshaped, walk.overwritable)
