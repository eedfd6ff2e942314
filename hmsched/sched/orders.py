"""Orders that need no search."""

import heapq
import random
from collections.abc import Sequence

from hmsched.graph.sorting import by_priority
from hmsched.memory import MemoryModel, Timeline


def file_order(model: MemoryModel) -> list[int]:
    """The stored order, but for the steps that a state pair holds back."""
    steps = range(len(model.uses))
    return by_priority(model.predecessors, steps) if model.state else list(steps)


def reverse_post_order(model: MemoryModel) -> list[int]:
    """Depth first from the outputs, producers in input order, each step after its producers; unread steps follow."""
    graph = model.graph
    roots = [*(graph.makers[name] for name in graph.outputs if name in graph.makers), *range(len(graph.nodes))]
    seen = [False] * len(graph.nodes)
    order = []
    path = [(-1, iter(roots))]
    while path:
        step, producers = path[-1]
        for producer in producers:
            if not seen[producer]:
                seen[producer] = True
                path.append((producer, iter(model.predecessors[producer])))
                break
        else:
            order.append(step)
            path.pop()
    return order[:-1]


def eager_order(model: MemoryModel, guide: Sequence[int]) -> list[int]:
    """Follow `guide`, but run a step as soon as it is ready and frees at least as much as it leaves."""
    storages, uses = model.storages, model.uses
    position = {step: index for index, step in enumerate(guide)}
    growth = list(model.left_bytes)
    unread = [set(storage.readers) for storage in storages]
    waiting = [len(earlier) for earlier in model.predecessors]
    ready: list[tuple[bool, int]] = []
    done: dict[int, None] = {}

    def offer(step: int) -> None:
        if not waiting[step]:
            heapq.heappush(ready, (growth[step] > 0, position[step]))

    def credit_last_reader(index: int) -> None:
        if len(unread[index]) == 1 and not storages[index].pinned:
            (step,) = unread[index]
            growth[step] -= storages[index].bytes
            offer(step)

    for index in range(len(storages)):
        credit_last_reader(index)
    for step in guide:
        offer(step)
    while ready:
        step = guide[heapq.heappop(ready)[1]]
        if step in done:
            continue
        done[step] = None
        for index in uses[step].reads:
            unread[index].remove(step)
            credit_last_reader(index)
        for later in model.successors[step]:
            waiting[later] -= 1
            offer(later)
    return list(done)


def shuffled_within(timeline: Timeline, rng: random.Random) -> Timeline:
    """Another order whose peak is no higher, reached by swapping neighbours at random."""
    model, limit = timeline.model, timeline.peak
    result = Timeline(model, timeline.order)
    for _ in range(len(result.order) // 2):
        # One step travels for as long as it can, since a single swap seldom changes which tensors meet.
        position, direction = rng.randrange(len(result.order) - 1), rng.choice((-1, 1))
        for _ in range(rng.randint(1, 16)):
            if not 0 <= position < len(result.order) - 1:
                break
            first, second = result.order[position : position + 2]
            if first in model.predecessors[second]:
                break
            result.reorder(position, (second, first))
            if max(result.during[position : position + 2]) > limit:
                result.reorder(position, (first, second))
                break
            position += direction
    return result
