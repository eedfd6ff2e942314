"""What each step of a graph allocates, needs and may overwrite, whatever the order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from hmsched.errors import Error
from hmsched.graph import Graph, Node
from hmsched.memory.sharing import Sharing
from hmsched.memory.state import Conflict, check_pairs, order_for_state
from hmsched.memory.storage import IO_MODES, Storage, gather_storages
from hmsched.units import round_up

__all__ = ["IO_MODES", "MemoryModel", "Storage", "build_model"]


class StepUse(NamedTuple):
    """One step's dealings with storages, which are named by index."""

    makes: tuple[int, ...]
    reads: tuple[int, ...]
    # It writes over one of these if it is that one's last reader, and saves so many bytes; the most come first.
    overwritable: Mapping[int, int]
    scratch_bytes: int


@dataclass(frozen=True, repr=False)
class MemoryModel:
    """A graph reduced to what decides its memory. Steps are the graph's node indices."""

    graph: Graph
    storages: tuple[Storage, ...]
    uses: tuple[StepUse, ...]
    predecessors: tuple[tuple[int, ...], ...]
    state: Mapping[int, int] = field(default_factory=dict)  # an output's storage -> the input's that it lies on
    sharing: Sharing = field(default_factory=Sharing)

    @cached_property
    def successors(self) -> list[list[int]]:
        successors: list[list[int]] = [[] for _ in self.uses]
        for step, predecessors in enumerate(self.predecessors):
            for predecessor in predecessors:
                successors[predecessor].append(step)
        return successors

    @cached_property
    def storage_of(self) -> dict[str, int]:
        """Each tensor's storage."""
        return {name: index for index, storage in enumerate(self.storages) for name in storage.tensors}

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
        storages = tuple(storage._replace(bytes=round_up(storage.bytes, alignment)) for storage in self.storages)
        uses = tuple(
            StepUse(
                use.makes,
                use.reads,
                {index: round_up(saved_bytes, alignment) for index, saved_bytes in use.overwritable.items()},
                round_up(use.scratch_bytes, alignment),
            )
            for use in self.uses
        )
        return replace(self, storages=storages, uses=uses)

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
    """Apply a runtime's views and overwriters to a graph. `state` maps outputs to the inputs that they must lie on.

    What the runtime allows beyond those is left to `Overlaps`, which starts from this model.
    """
    state = state or {}
    check_pairs(graph, state)
    copied: set[str] = set()
    while True:
        storages, storage_of = gather_storages(graph, sharing, io, state, copied)
        pairs = {storage_of[output]: storage_of[source] for output, source in state.items()}
        pairs = {output: source for output, source in pairs.items() if output != source}
        uses = _uses(graph, sharing, storages, storage_of, state, scratch_bytes)
        try:
            predecessors = order_for_state(graph, storages, [use.overwritable for use in uses], pairs)
            return MemoryModel(graph, tuple(storages), uses, predecessors, pairs, sharing)
        except Conflict as conflict:
            # As a copy, an output that is a view is made later, and that may be late enough.
            views = set(storages[conflict.output].tensors[1:]) & state.keys()
            if not views:
                raise
            copied |= views


def in_place_storages(
    graph: Graph, node: Node, sharing: Sharing, storage_of: Mapping[str, int], may_update: bool
) -> list[int]:
    """The storages on which the node's kernel can make its output, at the same start."""
    names = sharing.overwritable(graph, node)
    if may_update and (data := sharing.updated(graph, node)):
        names = [data]
    if not names:
        return []
    late = {storage_of.get(name) for name in sharing.read_late(node)}
    return [index for index in dict.fromkeys(storage_of[name] for name in names) if index not in late]


def _uses(
    graph: Graph,
    sharing: Sharing,
    storages: Sequence[Storage],
    storage_of: Mapping[str, int],
    state: Mapping[str, str],
    scratch_bytes: Sequence[int],
) -> tuple[StepUse, ...]:
    old_state_of = {storage_of[output]: storage_of[source] for output, source in state.items()}
    reserved = {old for new, old in old_state_of.items() if new != old}
    uses = []
    for step, node in enumerate(graph.nodes):
        makes = tuple(storage_of[name] for name in node.outputs if storages[storage_of[name]].maker == step)
        if makes and makes[0] in old_state_of:  # its place is fixed, so it can overwrite only what lies there
            may_update = node.outputs[0] in state or sharing.overlap is not None
            candidates = in_place_storages(graph, node, sharing, storage_of, may_update)
            candidates = [index for index in candidates if index == old_state_of[makes[0]]]
        elif makes and not storages[makes[0]].external:
            candidates = in_place_storages(graph, node, sharing, storage_of, may_update=False)
            candidates = [index for index in candidates if storages[index].can_die and index not in reserved]
        else:
            candidates = []
        reads = tuple(dict.fromkeys(storage_of[name] for name in node.reads))
        overwritable = {index: storages[index].bytes for index in candidates}
        uses.append(StepUse(makes, reads, overwritable, scratch_bytes[step] if scratch_bytes else 0))
    return tuple(uses)
