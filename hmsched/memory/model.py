"""What each step of a graph allocates, needs and may overwrite, whatever the order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from hmsched.errors import Error
from hmsched.graph import Graph
from hmsched.memory.sharing import Sharing
from hmsched.memory.state import Conflict, check_pairs, order_for_state
from hmsched.memory.storage import IO_MODES, Storage, gather_storages
from hmsched.units import round_up

__all__ = ["IO_MODES", "MemoryModel", "Storage", "build_model"]


class StepUse(NamedTuple):
    """One step's dealings with storages, which are named by index."""

    makes: tuple[int, ...]
    reads: tuple[int, ...]
    overwritable: tuple[int, ...]  # it writes over one of these if it is that one's last reader
    scratch_bytes: int


@dataclass(frozen=True, repr=False)
class MemoryModel:
    """A graph reduced to what decides its memory. Steps are the graph's node indices."""

    graph: Graph
    storages: tuple[Storage, ...]
    uses: tuple[StepUse, ...]
    predecessors: tuple[tuple[int, ...], ...]
    state: Mapping[int, int] = field(default_factory=dict)  # an output's storage -> the input's that it lies on

    @cached_property
    def successors(self) -> list[list[int]]:
        result: list[list[int]] = [[] for _ in self.uses]
        for step, earlier in enumerate(self.predecessors):
            for other in earlier:
                result[other].append(step)
        return result

    @cached_property
    def input_bytes(self) -> int:
        """What is live before the first step."""
        return sum(storage.bytes for storage in self.storages if storage.maker < 0)

    @cached_property
    def start_bytes(self) -> int:
        """The same, less the inputs that nobody needs."""
        return sum(storage.bytes for storage in self.storages if storage.maker < 0 and storage.needed)

    @cached_property
    def claimed_bytes(self) -> list[int]:
        """What each step adds while it runs, unless it overwrites."""
        return [use.scratch_bytes + sum(self.storages[made].bytes for made in use.makes) for use in self.uses]

    @cached_property
    def left_bytes(self) -> list[int]:
        """What each step leaves behind for others."""
        storages = self.storages
        return [sum(storages[made].bytes for made in use.makes if storages[made].needed) for use in self.uses]

    def rounded(self, alignment: int) -> "MemoryModel":
        """The model whose peak bounds an arena: every size rounded up. It is this one if nothing changes."""
        sizes = (*(storage.bytes for storage in self.storages), *(use.scratch_bytes for use in self.uses))
        if not any(size % alignment for size in sizes):
            return self
        return replace(
            self,
            storages=tuple(storage._replace(bytes=round_up(storage.bytes, alignment)) for storage in self.storages),
            uses=tuple(use._replace(scratch_bytes=round_up(use.scratch_bytes, alignment)) for use in self.uses),
        )

    def check_order(self, order: Sequence[int]) -> None:
        """Refuse an order that a caller made, unless the steps can run in it."""
        nodes = self.graph.nodes
        if len(order) != len(nodes) or set(order) != set(range(len(nodes))):
            raise Error(f"an order must list each of the graph's {len(nodes)} nodes once, by its index")
        position = {step: index for index, step in enumerate(order)}
        for step in order:
            for earlier in self.predecessors[step]:
                if position[earlier] > position[step]:
                    raise Error(
                        f"the order runs {nodes[step].name!r} before {nodes[earlier].name!r}, which it must follow"
                    )


def build_model(
    graph: Graph,
    sharing: Sharing,
    io: str = "shared",
    state: Mapping[str, str] | None = None,
    scratch_bytes: Sequence[int] = (),
) -> MemoryModel:
    """Apply a runtime's sharing rules to a graph. `state` maps outputs to the inputs that they must lie on."""
    state = state or {}
    check_pairs(graph, state)
    copied: set[str] = set()
    while True:
        storages, storage_of = gather_storages(graph, sharing, io, state, copied)
        pairs = {storage_of[output]: storage_of[source] for output, source in state.items()}
        pairs = {output: source for output, source in pairs.items() if output != source}
        uses = _uses(graph, sharing, storages, storage_of, pairs, scratch_bytes)
        try:
            predecessors = order_for_state(graph, storages, [use.overwritable for use in uses], pairs)
            return MemoryModel(graph, tuple(storages), uses, predecessors, pairs)
        except Conflict as conflict:
            # As a copy, an output that is a view is made later, and that may be late enough.
            views = set(storages[conflict.output].tensors[1:]) & state.keys()
            if not views:
                raise
            copied |= views


def _uses(
    graph: Graph,
    sharing: Sharing,
    storages: Sequence[Storage],
    storage_of: Mapping[str, int],
    state: Mapping[int, int],
    scratch_bytes: Sequence[int],
) -> tuple[StepUse, ...]:
    reserved = set(state.values())
    uses = []
    for step, node in enumerate(graph.nodes):
        makes = tuple(storage_of[name] for name in node.outputs if storages[storage_of[name]].maker == step)
        candidates: list[int] = []
        if makes and (names := sharing.overwritable(graph, node)):
            late = {storage_of.get(name) for name in sharing.read_late(node)}
            candidates = [index for index in dict.fromkeys(map(storage_of.__getitem__, names)) if index not in late]
            if makes[0] in state:  # its place is fixed, so it can overwrite only what lies there
                candidates = [index for index in candidates if index == state[makes[0]]]
            elif storages[makes[0]].external:
                candidates = []
            else:
                free = (index for index in candidates if index not in reserved)
                candidates = [index for index in free if not (storages[index].pinned or storages[index].external)]
        reads = tuple(dict.fromkeys(storage_of[name] for name in node.reads))
        uses.append(StepUse(makes, reads, tuple(candidates), scratch_bytes[step] if scratch_bytes else 0))
    return tuple(uses)
