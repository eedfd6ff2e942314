"""Offsets for buffers that may overlap: first fit, and a local search over the order of placing.

An output that trails its input lies below it, so a chain of such steps drifts through the arena and must jump back
where there is room. First fit finds that room by itself, once the buffers take their turns in the right order.
"""

import heapq
import random
from collections.abc import Iterator, Sequence

from hmsched.arena import best
from hmsched.arena.buffers import Buffer, Layout, layout_of, loads, most_live
from hmsched.arena.groups import Groups, count_live_together
from hmsched.clock import Clock

_MOST_PAIRS = 300_000  # of buffers that are live together; with more, groups are packed only as boxes
_WORK_A_MOVE = 400  # clashes that a move may look at, on average


def pack_groups(groups: Groups, goal: int, moves: int, clock: Clock, seed: int = 0) -> Layout:
    """The smallest layout that `moves` moves of the search find; it stops at `goal`. No moves make it a quick guess."""
    boxes, alignment = groups.boxes(), groups.alignment
    layouts = []
    if count_live_together(groups.buffers) <= _MOST_PAIRS:
        layouts.append(_search(groups, boxes, goal, moves, clock, random.Random(seed)))
    # Where the groups are plain boxes, the exact solver does better than the local search.
    reachable = max(goal, most_live(boxes))
    if not layouts or (moves and reachable < layouts[0].size):
        layout = best.quick(boxes, alignment, reachable, clock=clock)
        layouts.append(
            best.tighten(boxes, alignment, layout, [reachable], best.QUICK_EFFORT, clock) if moves else layout
        )
    least = min(layouts, key=lambda layout: layout.size)
    return layout_of(groups.buffers, groups.offsets(least.offsets), alignment)


def _search(groups: Groups, boxes: list[Buffer], goal: int, moves: int, clock: Clock, rng: random.Random) -> Layout:
    placer = _Placer([box.size for box in boxes], groups.clashes())
    starts = []
    for ranks in _rankings(boxes):
        placer.place_all(ranks)
        starts.append((placer.top, ranks))
        if placer.top <= goal:
            break
        if clock.expired():
            clock.give_up()
            break
    placer.place_all(min(starts)[1])
    layout = Layout(tuple(placer.offsets), placer.top)
    # Aim at the goal first. If that is out of reach, aim ever closer to the best so far.
    aim = goal
    for share in (0.4, 0.2, 0.2, 0.2):
        if layout.size <= goal or not moves:
            break
        clock.report("arena", layout.size, goal)
        layout = min(layout, placer.lower_to(aim, int(moves * share), rng, clock), key=lambda layout: layout.size)
        failed = aim if layout.size > aim else goal
        aim = (failed + layout.size) // 2 // groups.alignment * groups.alignment
    return layout


def _rankings(boxes: Sequence[Buffer]) -> Iterator[list[int]]:
    """Orders of placing to start from, each as every box's turn."""
    load = loads(boxes)
    keys = (
        [(-box.size, -box.first) for box in boxes],
        [(-box.first, -box.size) for box in boxes],  # backwards in time, so that each input rests on its output
        [(-load[index], -box.first) for index, box in enumerate(boxes)],
        [(-box.size * (box.last - box.first + 1), -box.first) for box in boxes],
        [(-box.last, box.first) for box in boxes],
        [(box.first, -box.size) for box in boxes],
    )
    for key in keys:
        order = sorted(range(len(boxes)), key=key.__getitem__)
        yield sorted(range(len(boxes)), key=order.__getitem__)


class _Placer:
    """Each group lies at the lowest offset that the groups with an earlier turn leave it."""

    def __init__(self, sizes: list[int], clashes: list[list[tuple[int, int, int]]]) -> None:
        self._sizes, self._clashes = sizes, clashes
        self._neighbours = [list(dict.fromkeys(other for other, _, _ in rows)) for rows in clashes]
        self._turns: list[float] = []
        self._work = 0
        self.offsets = [0] * len(sizes)

    @property
    def top(self) -> int:
        return max(map(int.__add__, self.offsets, self._sizes), default=0)

    def place_all(self, turns: Sequence[int]) -> None:
        self._turns = list(turns)
        for group in sorted(range(len(turns)), key=turns.__getitem__):
            self.offsets[group] = self._lowest(group)

    def lower_to(self, aim: int, moves: int, rng: random.Random, clock: Clock) -> Layout:
        """Change turns near the groups that end above `aim`, and keep what does not add to the bytes above it."""
        offsets, sizes = self.offsets, self._sizes
        least = Layout(tuple(offsets), self.top)
        high = {group for group, size in enumerate(sizes) if offsets[group] + size > aim}
        self._work = 0
        for _ in range(moves):
            if not high or self._work > moves * _WORK_A_MOVE:
                break
            if clock.expired():
                clock.give_up()
                break
            old_turns = self._shuffle_near(rng.choice(sorted(high)), rng)
            old_offsets = self._settle(old_turns)
            before = sum(max(0, offset + sizes[group] - aim) for group, offset in old_offsets.items())
            after = sum(max(0, offsets[group] + sizes[group] - aim) for group in old_offsets)
            # A small loss is sometimes kept, to leave a dead end.
            if after - before > rng.expovariate(1) * 0.05 * (least.size - aim):
                for group, turn in old_turns.items():
                    self._turns[group] = turn
                for group, offset in old_offsets.items():
                    offsets[group] = offset
                continue
            high = {group for group in (*high, *old_offsets) if offsets[group] + sizes[group] > aim}
            if all(offsets[group] + sizes[group] < least.size for group in high):
                least = Layout(tuple(offsets), self.top)
        return least

    def _shuffle_near(self, group: int, rng: random.Random) -> dict[int, float]:
        """Give one to three groups near `group` a turn next to a neighbour's, and return their old turns."""
        old_turns: dict[int, float] = {}
        for _ in range(rng.randint(1, 3)):
            for _ in range(rng.choice((0, 0, 1, 1, 2, 4))):
                group = rng.choice(self._neighbours[group] or [group])
            old_turns.setdefault(group, self._turns[group])
            beside = self._turns[rng.choice(self._neighbours[group] or [group])]
            self._turns[group] = beside + rng.uniform(-1, 1)
        return old_turns

    def _settle(self, changed: dict[int, float]) -> dict[int, int]:
        """Place again only what the changed turns can move, and return the old offsets of what did move."""
        turns, offsets = self._turns, self.offsets
        queued = {*changed, *(other for group in changed for other in self._neighbours[group])}
        queue = sorted((turns[group], group) for group in queued)
        old_offsets = {}
        while queue:
            turn, group = heapq.heappop(queue)
            offset = self._lowest(group)
            if offset != offsets[group]:
                old_offsets[group], offsets[group] = offsets[group], offset
                for other in self._neighbours[group]:
                    if turns[other] > turn and other not in queued:
                        queued.add(other)
                        heapq.heappush(queue, (turns[other], other))
        return old_offsets

    def _lowest(self, group: int) -> int:
        turns, offsets, rows = self._turns, self.offsets, self._clashes[group]
        turn = turns[group]
        self._work += len(rows)
        taken = [(offsets[other] + low, offsets[other] + high) for other, low, high in rows if turns[other] < turn]
        taken.sort()
        offset = 0
        for low, high in taken:
            if low >= offset:
                break
            if high > offset:
                offset = high
        return offset
