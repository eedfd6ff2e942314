"""Live bytes along an order with repeats. A step reads the latest copy of each tensor."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from hmsched.rewrite.repeats.tasks import Tasks


@dataclass(slots=True, eq=False)
class Block:
    """The bytes of one copy of a tensor, and of its views."""

    name: str
    bytes: int
    uses: list[int]  # the place where it is made, and those where it is read
    death: int


@dataclass(slots=True)
class Copy:
    """One making of a tensor."""

    place: int
    block: Block


class Trace:
    """An order, less the runs whose results are replaced before they are read, with its memory and its cost."""

    def __init__(self, tasks: Tasks, order: Sequence[int]) -> None:
        self.tasks = tasks
        self.order, self.first_place = _without_unread(tasks, order)
        self.blocks = [Block(name, tasks.bytes[name], [-1], -1) for name in tasks.inputs]
        self._copies = {block.name: [Copy(-1, block)] for block in self.blocks}
        self.macs, self.cost = 0, 0.0
        extra, overwrites = self._follow()
        change = [0] * (len(self.order) + 2)
        for block in self.blocks:
            block.death = len(self.order) if block.name in tasks.pinned else block.uses[-1]
            change[max(0, block.uses[0])] += block.bytes
            change[block.death + 1] -= block.bytes
        for place, block in overwrites:
            if block.death == place:
                extra[place] = tasks.steps[self.order[place]].scratch_bytes - block.bytes
        self.during = np.cumsum(change[:-2], dtype=float) + extra
        self.peak_place = int(self.during.argmax())
        self.peak = int(self.during[self.peak_place])

    @property
    def final_bytes(self) -> int:
        """What is live after the last step, which no repeat can lower."""
        return sum(block.bytes for block in self.blocks if block.death == len(self.order))

    def copy_before(self, name: str, place: int) -> Copy:
        """The copy that a step would read if it were put in front of `place`."""
        copies = self._copies[name]
        return copies[bisect_left(copies, place, key=attrgetter("place")) - 1]

    def _follow(self) -> tuple[list[int], list[tuple[int, Block]]]:
        """Find the blocks and their uses; gives each place's scratch, and what it may overwrite."""
        steps, sizes, copies = self.tasks.steps, self.tasks.bytes, self._copies
        latest = {block.name: block for block in self.blocks}
        scratch, overwrites = [], []
        for place, step in enumerate(self.order):
            task = steps[step]
            self.macs += task.macs
            self.cost += task.cost
            scratch.append(task.scratch_bytes)
            for name in task.reads:
                latest[name].uses.append(place)
            for name in task.overwritable:
                overwrites.append((place, latest[name]))
            for name in task.makes:
                if task.viewed:
                    block = latest[task.viewed]
                else:
                    block = Block(name, sizes[name], [place], place)
                    self.blocks.append(block)
                latest[name] = block
                copies.setdefault(name, []).append(Copy(place, block))
        return scratch, overwrites


def _without_unread(tasks: Tasks, order: Sequence[int]) -> tuple[list[int], dict[int, int]]:
    first = _first_places(order)
    wanted = set(tasks.outputs)
    kept = []
    for place in reversed(range(len(order))):
        step = order[place]
        task = tasks.steps[step]
        if not wanted.isdisjoint(task.makes) or (task.essential and first[step] == place):
            wanted.difference_update(task.makes)
            wanted.update(task.reads)
            kept.append(step)
    kept.reverse()
    return kept, first if len(kept) == len(order) else _first_places(kept)


def _first_places(order: Sequence[int]) -> dict[int, int]:
    return dict(zip(reversed(order), reversed(range(len(order))), strict=True))
