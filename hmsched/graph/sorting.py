"""Topological sorting."""

import heapq
from collections.abc import Collection, Sequence


def by_priority(predecessors: Sequence[Collection[int]], priority: Sequence[float]) -> list[int]:
    """An order that always takes the ready item of least priority. What lies on or behind a cycle is left out."""
    successors: list[list[int]] = [[] for _ in predecessors]
    for item, earlier in enumerate(predecessors):
        for other in earlier:
            successors[other].append(item)
    waiting = [len(earlier) for earlier in predecessors]
    ready = sorted((priority[item], item) for item, count in enumerate(waiting) if not count)
    order = []
    while ready:
        _, item = heapq.heappop(ready)
        order.append(item)
        for later in successors[item]:
            waiting[later] -= 1
            if not waiting[later]:
                heapq.heappush(ready, (priority[later], later))
    return order
