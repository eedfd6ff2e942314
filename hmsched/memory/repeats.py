"""Live bytes along an order in which a step may run more than once. A step reads the latest copy of each tensor."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from hmsched.memory.model import MemoryModel


class NamedUse(NamedTuple):
    """A `StepUse` by the names of tensors, since each run of a step makes storages of its own."""

    reads: tuple[str, ...]
    makes: tuple[str, ...]
    viewed: str | None  # the tensor whose bytes its output is
    overwritable: tuple[str, ...]
    scratch_bytes: int


@dataclass(frozen=True)
class NamedModel:
    """A memory model by the names of tensors."""

    uses: tuple[NamedUse, ...]
    inputs: tuple[str, ...]
    bytes: Mapping[str, int]
    pinned: frozenset[str]  # live to the end

    @classmethod
    def of(cls, model: MemoryModel) -> "NamedModel":
        storages, storage_of = model.storages, model.storage_of
        uses = tuple(
            NamedUse(
                reads=node.reads,
                makes=node.outputs,
                viewed=node.inputs[0] if node.outputs and not use.makes else None,
                overwritable=tuple(name for name in node.reads if storage_of[name] in use.overwritable),
                scratch_bytes=use.scratch_bytes,
            )
            for node, use in zip(model.graph.nodes, model.uses, strict=True)
        )
        sizes = {name: storages[index].bytes for name, index in storage_of.items()}
        pinned = frozenset(name for storage in storages if storage.pinned for name in storage.tensors)
        return cls(uses, model.graph.inputs, sizes, pinned)


@dataclass(slots=True, eq=False)
class Block:
    """The bytes of one copy of a tensor, and of its views."""

    name: str
    bytes: int
    uses: list[int]  # the position at which it is made, and those at which it is read
    death: int


class Copy(NamedTuple):
    """One making of a tensor."""

    position: int
    block: Block


class RepeatTimeline:
    """What `Timeline` gives for the graph in which each repeat is a node of its own, without building that graph."""

    def __init__(self, model: NamedModel, order: Sequence[int]) -> None:
        self.model, self.order = model, list(order)
        self.blocks = [Block(name, model.bytes[name], [-1], -1) for name in model.inputs]
        self._copies = {block.name: [Copy(-1, block)] for block in self.blocks}
        overwrites = self._find_blocks()
        changes = [0] * (len(order) + 2)
        for block in self.blocks:
            block.death = len(order) if block.name in model.pinned else block.uses[-1]
            changes[max(0, block.uses[0])] += block.bytes
            changes[block.death + 1] -= block.bytes
        extra_bytes = [model.uses[step].scratch_bytes for step in order]
        for position, block in overwrites:
            if block.death == position:
                extra_bytes[position] = model.uses[order[position]].scratch_bytes - block.bytes
        self.during = np.cumsum(changes[:-2], dtype=float) + extra_bytes
        self.peak_position = int(self.during.argmax())
        self.peak = int(self.during[self.peak_position])

    @property
    def final_bytes(self) -> int:
        """What is live after the last step, which no repeat can lower."""
        return sum(block.bytes for block in self.blocks if block.death == len(self.order))

    def copy_before(self, name: str, position: int) -> Copy:
        """The copy that a step would read if it were put in front of `position`."""
        copies = self._copies[name]
        return copies[bisect_left(copies, position, key=attrgetter("position")) - 1]

    def _find_blocks(self) -> list[tuple[int, Block]]:
        """Find the blocks and their uses. Gives each position at which a block may be overwritten."""
        uses, sizes, copies = self.model.uses, self.model.bytes, self._copies
        latest = {block.name: block for block in self.blocks}
        overwrites = []
        for position, step in enumerate(self.order):
            reads, makes, viewed, overwritable, _ = uses[step]
            for name in reads:
                latest[name].uses.append(position)
            for name in overwritable:
                overwrites.append((position, latest[name]))
            for name in makes:
                if viewed:
                    block = latest[viewed]
                else:
                    block = Block(name, sizes[name], [position], position)
                    self.blocks.append(block)
                latest[name] = block
                copies.setdefault(name, []).append(Copy(position, block))
        return overwrites
