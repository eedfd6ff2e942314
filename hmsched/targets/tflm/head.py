"""The head of the arena, as TFLite Micro's own planner lays it out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from hmsched.arena.buffers import Buffer, compressed
from hmsched.arena.occupancy import occupancy_for
from hmsched.arena.simple import first_fit
from hmsched.graph import Graph, Node, Tensor
from hmsched.memory.lifetimes import lifetimes_in_order
from hmsched.targets.tflm.kernels import ALIGNMENT
from hmsched.targets.tflm.scratch import Requests
from hmsched.targets.tflm.sharing import SHARING
from hmsched.targets.tflm.tail import Order, in_file_order
from hmsched.units import round_up

_Span = tuple[int, int]  # the first and the last time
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
        held = [slot for slot in self.slots if slot.name == name]
        intruders = (other for slot in held for other in self.slots if other.first > 0 and slot.meets(other))
        return all(self._origin(other.name) == name for other in intruders)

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


class _Walk:
    """Gives each node a time, with a body's nodes inside their caller's, and each tensor its span of time."""

    def __init__(self, order: Order) -> None:
        self.order = order
        self.now = 0
        self.tensor_spans: dict[str, _Span] = {}
        self.node_spans: dict[str, _Span] = {}
        self.reshaped: dict[str, str] = {}
        self.overwritable: dict[str, list[str]] = {}

    def graph(self, graph: Graph) -> None:
        nodes, entry = self.order(graph), self.now
        spans = [self._node(graph, node) for node in nodes]
        spans += [(self.now, self.now), (entry, entry)]  # where lifetimes put the outputs and, at -1, the inputs
        for name, (first, last) in lifetimes_in_order(graph, nodes).items():
            _extend(self.tensor_spans, name, (spans[first][0], spans[last][1]))

    def _node(self, graph: Graph, node: Node) -> _Span:
        self.now += 1
        start = self.now
        for body in node.bodies:
            self.graph(body)
        _extend(self.node_spans, node.name, (start, self.now))
        if source := SHARING.viewed(graph, node):
            self.reshaped[node.outputs[0]] = source
        elif inputs := SHARING.overwritable(graph, node):
            self.overwritable[node.outputs[0]] = inputs
        elif (data := SHARING.updated(graph, node)) and data not in node.inputs[1:]:
            self.overwritable[node.outputs[0]] = [data]
        return start, self.now


def _extend(spans: dict[str, _Span], name: str, span: _Span) -> None:
    """What belongs to a subgraph with several callers lives from the first call to the last."""
    spans[name] = (spans.get(name, span)[0], span[1])


def interpreter_head(
    graph: Graph,
    requests: Requests,
    tensors: Iterable[Tensor],
    offsets: Mapping[str, int],
    order: Order = in_file_order,
) -> Head:
    """Place `tensors`, given in the file's order, and all scratch: first those with `offsets`, then largest first."""
    walk = _Walk(order)
    walk.graph(graph)
    names: list[str] = []
    buffers: list[Buffer] = []
    for tensor in tensors:
        if tensor.bytes:
            names.append(tensor.name)
            buffers.append(Buffer(round_up(tensor.bytes, ALIGNMENT), *walk.tensor_spans.get(tensor.name, _NEVER)))
    # Scratch is requested subgraph by subgraph, whoever calls which.
    for subgraph in (graph, *graph.other_subgraphs):
        for node in order(subgraph):
            for size in filter(None, requests[node.name] if node.name in walk.node_spans else ()):
                names.append("")
                buffers.append(Buffer(size, *walk.node_spans[node.name]))

    def precedence(index: int) -> tuple[bool, int, int]:
        """Of two equal sizes, the later one is placed first."""
        return names[index] not in offsets, -buffers[index].size, -index

    spans, occupancy, slots = compressed(buffers), occupancy_for(buffers, 1), []
    for index in sorted(range(len(buffers)), key=precedence):
        name, buffer = names[index], buffers[index]
        offset = offsets[name] if name in offsets else first_fit(occupancy, spans[index], buffer.size, 1)
        occupancy.take(spans[index], offset, offset + buffer.size)
        slots.append(Slot(name, offset, offset + buffer.size, buffer.first, buffer.last))
    times = {node: first for node, (first, _) in walk.node_spans.items()}
    return Head(slots, times, walk.reshaped, walk.overwritable)
