"""The ways to drop a tensor that lives across the peak, and to make it again before its next reader."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hmsched.memory.repeats import Block
from hmsched.rewrite.recompute.trace import Trace

_LONGEST_CHAIN = 48  # steps repeated for one tensor
_MOST_POSITIONS = 3  # that are tried for one repeat


class Move(NamedTuple):
    """Steps to run again in front of a position."""

    worth: float  # the excess over the target that it removes, summed over the steps, for each multiplication
    position: int
    steps: tuple[int, ...]


class _Chain(NamedTuple):
    steps: tuple[int, ...]
    held: frozenset[Block]  # what they read that would otherwise be gone by then
    multiplications: int
    cost: float


def idle_blocks(trace: Trace) -> list[Block]:
    """What is made before the peak and read after it, and could be made again."""
    tasks, peak = trace.tasks, trace.peak_position
    across = (block for block in trace.blocks if 0 <= block.uses[0] < peak < block.death and block.bytes)
    return [block for block in across if peak not in block.uses and tasks.steps[tasks.makers[block.name]].repeatable]


def best_move(trace: Trace, block: Block, target: int, spare_multiplications: int) -> Move | None:
    """The most worthwhile way to be rid of an idle block during the peak."""
    tasks, peak = trace.tasks, trace.peak_position
    index = bisect_left(block.uses, peak)
    read_later = {name for position in block.uses[index:] for name in tasks.steps[trace.order[position]].reads}
    if block.death == len(trace.order):
        read_later.update(tasks.outputs.intersection(tasks.steps[trace.order[block.uses[-1]]].makes))
    needed = block.uses[index] if index < len(block.uses) else len(trace.order)
    dropped, best, positions = block.uses[index - 1], Move(0, 0, ()), [needed]
    for position in positions:
        wanted = {name for name in read_later if _lies_in(trace, name, block, position)}
        most_relief = (trace.during[dropped + 1 : position] - target).clip(0, block.bytes).sum()
        for chain in _chains(trace, block, wanted, position):
            if chain.multiplications > spare_multiplications or most_relief <= best.worth * chain.cost:
                break  # later chains only cost more
            # It may be better made earlier, while its sources are still there.
            if position == needed and len(positions) < _MOST_POSITIONS:
                positions += sorted({held.death for held in chain.held if held.death > peak}.difference(positions))
            if sum(held.bytes for held in chain.held if held.death < peak) < block.bytes:
                worth = _relief(trace, block, chain, dropped, position, target) / chain.cost
                if worth > best.worth:
                    best = Move(worth, position, chain.steps)
    return best if best.steps else None


def _lies_in(trace: Trace, name: str, block: Block, position: int) -> bool:
    """Whether the latest copy of the tensor before `position` has the block's bytes."""
    maker = trace.tasks.makers.get(name)
    if maker is None or trace.first_position[maker] >= position:
        return False
    return trace.copy_before(name, position).block is block


def _chains(trace: Trace, block: Block, wanted: set[str], position: int) -> Iterator[_Chain]:
    """Ever longer runs of steps that make `wanted` again, each reaching one step further back."""
    tasks = trace.tasks
    chosen: list[int] = []
    missing = dict.fromkeys(wanted, block)
    multiplications, cost = 0, 1.0
    moved: set[int] = set()  # positions of the runs that only the chain needed, and that it therefore replaces
    while len(chosen) < _LONGEST_CHAIN:
        options = [tasks.makers[name] for name in missing if name in tasks.makers]
        step = max((step for step in options if tasks.steps[step].repeatable), default=None)
        if step is None:
            return
        chosen.append(step)
        task = tasks.steps[step]
        for name in task.makes:
            missing.pop(name, None)
        copy = trace.copy_before(task.makes[0], position)
        readers = (use for use in copy.block.uses if copy.position < use < position)
        if len(task.makes) == 1 and not task.essential and all(use in moved for use in readers):
            moved.add(copy.position)
        else:
            multiplications, cost = multiplications + task.multiplications, cost + task.cost
        for name in task.reads:
            if name in tasks.replaced_by and trace.first_position[tasks.replaced_by[name]] < position:
                return  # the state has been overwritten by then
            source = trace.copy_before(name, position).block
            if source is block or source.death < position:
                missing[name] = source
        if block not in missing.values():
            yield _Chain(tuple(reversed(chosen)), frozenset(missing.values()), multiplications, cost)


def _relief(trace: Trace, block: Block, chain: _Chain, dropped: int, position: int, target: int) -> float:
    """An estimate of how much the excess over the target shrinks."""
    start = min([dropped, *(held.death for held in chain.held)]) + 1
    before = trace.during[start:position] - target
    after = before.copy()
    after[dropped + 1 - start :] -= block.bytes
    for held in chain.held:
        after[held.death + 1 - start :] += held.bytes
    relief = float(np.maximum(before, 0).sum() - np.maximum(after, 0).sum())
    if relief <= 0 or after.max() + target > trace.peak:
        return 0
    neighbours = trace.during[position - 1 : position + 1].tolist()
    height = min(neighbours) - block.bytes + _chain_peak(trace, chain)
    return 0 if height > trace.peak else relief - float(max(0, height - max(target, neighbours[-1])))


def _chain_peak(trace: Trace, chain: _Chain) -> int:
    """The most that a chain's own tensors and those held for it take at once, but for views."""
    model = trace.model
    last_reader = {name: step for step in chain.steps for name in model.uses[step].reads}
    live = {held.name: held.bytes for held in chain.held}
    most, total = 0, sum(live.values())
    for step in chain.steps:
        use, dying, shared = model.uses[step], 0, 0
        for name in use.reads:
            if name in live and last_reader[name] == step:
                size = live.pop(name)
                dying += size
                if name == use.viewed or name in use.overwritable:
                    shared = size
        if dying or not use.viewed:
            for name in use.makes:
                live[name] = model.bytes[name]
                total += live[name]
        most = max(most, total - shared + use.scratch_bytes)
        total -= dying
    return most
