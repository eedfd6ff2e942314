"""The cheapest set that is closed under requirements, as a minimum cut."""

from collections.abc import Sequence

from hmsched.clock import Clock

_FREE_MOVES = 20_000  # along an arc, between looks at the clock; so a small cut is made even when the time is over


def cheapest_closure(costs: Sequence[int], requires: Sequence[Sequence[int]], clock: Clock) -> list[int]:
    """The smallest set of least total cost in which each item has all that it requires.

    Gains flow to the costs that they require (Dinic's method); what gain is left over marks the set.
    """
    count, unlimited = len(costs), 1 + sum(map(abs, costs))
    excess = [-cost for cost in costs]
    arcs: list[list[int]] = [[] for _ in range(count)]  # arc ^ 1 is the way back
    head: list[int] = []  # the item that each arc leads to
    for item, needed in enumerate(requires):
        for other in needed:
            arcs[item].append(len(head))
            arcs[other].append(len(head) + 1)
            head += (other, item)
    room = [unlimited, 0] * (len(head) // 2)
    moves = 0
    while True:
        moves += count
        sources = [item for item in range(count) if excess[item] > 0]
        reached, level = _breadth_first(sources, arcs, head, room)
        if not any(excess[item] < 0 for item in reached):
            return reached
        tried = [0] * count  # of each item's arcs, how many lead to no cost any more
        for source in sources:
            path: list[int] = []
            item = source
            while excess[source] > 0:
                moves += 1
                if moves > _FREE_MOVES:
                    moves = 0
                    clock.check()
                if excess[item] < 0:
                    amount = min(excess[source], -excess[item], *(room[arc] for arc in path))
                    for arc in path:
                        room[arc] -= amount
                        room[arc ^ 1] += amount
                    excess[source] -= amount
                    excess[item] += amount
                    if not all(room[arc] for arc in path):
                        path, item = [], source
                elif tried[item] < len(arcs[item]):
                    arc = arcs[item][tried[item]]
                    if room[arc] and level[head[arc]] == level[item] + 1:
                        path.append(arc)
                        item = head[arc]
                    else:
                        tried[item] += 1
                elif path:
                    item = head[path.pop() ^ 1]
                    tried[item] += 1
                else:
                    break


def _breadth_first(
    sources: list[int], arcs: Sequence[Sequence[int]], head: Sequence[int], room: Sequence[int]
) -> tuple[list[int], list[int]]:
    """The items that arcs with room lead to from the sources, and each item's distance from those, or -1."""
    reached, level = list(sources), [-1] * len(arcs)
    for item in sources:
        level[item] = 0
    for item in reached:
        for arc in arcs[item]:
            if room[arc] and level[head[arc]] < 0:
                level[head[arc]] = level[item] + 1
                reached.append(head[arc])
    return reached, level
