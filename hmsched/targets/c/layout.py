"""Offsets for buffers that fill and drain row by row.

Two buffers may overlap wherever their live bytes never meet. So each pair has two gaps: how far the one must start
above the other, and the other way round. That one rule lets a result trail its source, lets rings lie in rows that
are already used up, and lets rows that are never live together share their bytes.
"""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hmsched.targets.c.rows import Counts, Extent, Flow, Stage
from hmsched.units import round_up

Key = str | int  # a tensor by its name, or a step's scratch by the step's number
Neighbour = tuple[int, int, int]  # a buffer, and how far to start below or above its offset to keep clear of it

_FAR = 2**40  # stands for the start of a buffer that has no live bytes


class Demand:
    """The buffers that a cutting needs, and how they may lie to each other."""

    def __init__(self, flow: Flow, cutting: Sequence[range]) -> None:
        self.flow, self.cutting = flow, tuple(cutting)
        self.rings: dict[str, int] = {}  # how many rows each has
        self.sizes: dict[Key, int] = {name: flow.sizes[name] for name in flow.network.given}
        self.stages = [Stage(flow, steps) for steps in cutting]
        self.extents = [self._extents(stage) for stage in self.stages]
        self.sizes = {key: size for key, size in self.sizes.items() if key not in flow.outside}

    def _extents(self, stage: Stage) -> dict[Key, Extent]:
        flow = self.flow
        extents: dict[Key, Extent] = {name: stage.source(name) for name in flow.held_across(stage.steps.start)}
        for number in stage.steps:
            step = flow.network.steps[number]
            if step.output not in flow.outside:
                extents[step.output], rows = stage.made(number)
                self.sizes[step.output] = flow.sizes[step.output]
                if rows is not None:
                    self.rings[step.output] = rows
                    self.sizes[step.output] = rows * step.layer.result.row_bytes
            if step.layer.scratch_bytes:
                extents[number] = stage.scratch(number)
                self.sizes[number] = step.layer.scratch_bytes
        return extents

    @cached_property
    def gaps(self) -> Mapping[tuple[Key, Key], int]:
        """For two buffers that are live together, how far above the first the second must start, if it is above."""
        network = self.flow.network
        gaps: dict[tuple[Key, Key], int] = {}
        for together in (network.given, network.results):
            present = [name for name in together if name in self.sizes]
            gaps |= {(low, high): self.sizes[low] for low in present for high in present if low != high}
        for extents in self.extents:
            keys = list(extents)
            if not keys:
                continue
            starts, stops = (np.array(edges) for edges in zip(*extents.values(), strict=True))
            starts = np.where(stops > starts, starts, _FAR)
            for low, start, stop in zip(keys, starts, stops, strict=True):
                live = start < _FAR
                distances = np.max(stop[live] - starts[:, live], axis=1, initial=-_FAR)
                for high, distance in zip(keys, distances.tolist(), strict=True):
                    if high != low and distance > -_FAR // 2:
                        gaps[low, high] = max(distance, gaps.get((low, high), distance))
        return gaps

    def live_bytes(self, keys: Iterable[Key]) -> list[Counts]:
        """For each stage, how much of these buffers is live at each turn."""
        counted = set(keys)
        return [
            sum((own.live_bytes for key, own in extents.items() if key in counted), np.zeros_like(stage.order))
            for stage, extents in zip(self.stages, self.extents, strict=True)
        ]

    def peak_bytes(self, keys: Iterable[Key]) -> int:
        """The most of these buffers that is live at once: no layout of them needs less."""
        counted, network = set(keys), self.flow.network
        ends = [sum(self.sizes[name] for name in own if name in counted) for own in (network.given, network.results)]
        return max(*ends, *(int(live.max()) for live in self.live_bytes(counted)))


@dataclass(frozen=True)
class Layout:
    offsets: Mapping[Key, int]
    size: int


def lay_out(demand: Demand, keys: Sequence[Key], alignment: int, goal: int = 0, effort: int = 0) -> Layout:
    """Place these buffers in one memory. The search ends at `goal` bytes, or once it has made `effort` comparisons."""
    # The two tensors of a state are one buffer.
    twins: dict[Key, Key] = {state.new: state.old for state in demand.flow.network.states}
    buffers = list(dict.fromkeys(twins.get(key, key) for key in keys))
    numbers = {key: number for number, key in enumerate(buffers)}
    numbers |= {new: numbers[old] for new, old in twins.items() if old in numbers}
    gaps: dict[tuple[int, int], int] = {}
    for (low, high), gap in demand.gaps.items():
        if low in numbers and high in numbers and numbers[low] != numbers[high]:
            pair = numbers[low], numbers[high]
            gaps[pair] = max(round_up(gap, alignment), gaps.get(pair, -_FAR))
    sizes = [round_up(demand.sizes[key], alignment) for key in buffers]
    is_whole = [isinstance(key, str) and key not in demand.rings for key in buffers]
    goal = max(goal, round_up(demand.peak_bytes(keys), alignment))
    offsets = _Packer(sizes, gaps).search(is_whole, goal, effort)
    size = max((offset + own for offset, own in zip(offsets, sizes, strict=True)), default=0)
    return Layout({key: offsets[numbers[key]] for key in keys}, size)


class _Packer:
    """Puts the buffers, in some order, each at the lowest offset that is clear; and searches for a good order."""

    def __init__(self, sizes: list[int], gaps: Mapping[tuple[int, int], int]) -> None:
        self.sizes = sizes
        self.neighbours: list[list[Neighbour]] = [[] for _ in sizes]
        for (buffer, other), gap in gaps.items():
            self.neighbours[buffer].append((other, gap, gaps[other, buffer]))
        self.comparisons = 0

    def search(self, is_whole: list[bool], goal: int, effort: int) -> list[int]:
        if not self.sizes:
            return []
        buffers, sizes = range(len(self.sizes)), self.sizes
        # A result can only trail its source if it is placed first, so the later buffers lead.
        starts = [
            sorted(buffers, key=lambda own: (not is_whole[own], -own if is_whole[own] else -sizes[own])),
            sorted(buffers, key=lambda own: -sizes[own]),
            sorted(buffers, key=lambda own: -own),
        ]
        order, offsets = min(((own, self.placed(own)) for own in starts), key=lambda own: self.score(own[1], goal))
        score, shuffler = self.score(offsets, goal), random.Random(0)
        best = offsets
        while self.top(best) > goal and self.comparisons < effort:
            changed = self._changed(order, offsets, goal, shuffler)
            trial = self.placed(changed)
            if self.score(trial, goal) <= score * (1 + 0.02 * shuffler.random() ** 4):
                order, offsets, score = changed, trial, self.score(trial, goal)
            best = min(best, trial, key=self.top)
        return best

    def top(self, offsets: list[int]) -> int:
        return max(offset + size for offset, size in zip(offsets, self.sizes, strict=True))

    def score(self, offsets: list[int], goal: int) -> float:
        """How far the top is above the goal, and a little of how far the other buffers are."""
        excess = [offset + size - goal for offset, size in zip(offsets, self.sizes, strict=True)]
        return max(excess) + 0.05 * sum(own for own in excess if own > 0)

    def _changed(self, order: list[int], offsets: list[int], goal: int, shuffler: random.Random) -> list[int]:
        """The order with one buffer moved: one that sticks out, or one near it in the graph of neighbours."""
        high = [own for own in order if offsets[own] + self.sizes[own] > goal]
        buffer = shuffler.choices(high, [(offsets[own] + self.sizes[own] - goal) ** 2 for own in high])[0]
        while shuffler.random() < 0.6 and self.neighbours[buffer]:
            buffer = self._large_neighbour(buffer, shuffler)
        changed = [own for own in order if own != buffer]
        if shuffler.random() < 0.5 and self.neighbours[buffer]:
            position = changed.index(self._large_neighbour(buffer, shuffler)) + shuffler.randrange(2)
        else:
            position = shuffler.randrange(len(order))
        changed.insert(position, buffer)
        return changed

    def _large_neighbour(self, buffer: int, shuffler: random.Random) -> int:
        others = [other for other, _, _ in self.neighbours[buffer]]
        return shuffler.choices(others, [self.sizes[other] for other in others])[0]

    def placed(self, order: list[int]) -> list[int]:
        offsets = [-1] * len(order)
        for buffer in order:
            neighbours = self.neighbours[buffer]
            barred = [(at - below, at + above) for other, below, above in neighbours if (at := offsets[other]) >= 0]
            offset = 0
            for start, stop in sorted(barred):
                if start >= offset:
                    break
                if stop > offset:
                    offset = stop
            offsets[buffer] = offset
            self.comparisons += len(neighbours) + 10
        return offsets
