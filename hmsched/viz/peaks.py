"""The highest peaks of a plan, and how far the figure falls as each is removed."""

from dataclasses import dataclass
from itertools import groupby
from math import inf

from hmsched.plans import Plan
from hmsched.plans.buffers import PlacedBuffer, input_bytes, live_buffers

_MOST_EXAMINED = 400  # equal peaks of repeated layers, each of which costs a pass over the buffers


@dataclass(frozen=True)
class Peak:
    """The steps that reach one height, apart from the slopes of higher peaks."""

    bytes: int
    steps: tuple[int, ...]
    largest: PlacedBuffer  # at the first of them
    next_bytes: int | None  # the plan's peak, in this order, once no step is above the next peak
    above_next: tuple[tuple[int, int], ...]  # the runs of steps that must shrink for that, besides higher peaks'


def next_peaks(plan: Plan, most: int = 8) -> list[Peak]:
    """The `most` highest. A peak's slope, which falls away while its largest buffer lives, is no peak of its own."""
    buffers = plan.buffers
    live = dict(enumerate(step.live_bytes for step in plan.steps))
    if plan.peak_step < 0:
        live = {-1: input_bytes(buffers), **live}
    found: list[tuple[int, list[int], PlacedBuffer]] = []
    slopes: set[int] = set()
    for height, equals in groupby(sorted(live, key=lambda step: -live[step]), key=live.__getitem__):
        tops: list[int] = []
        largest: list[PlacedBuffer] = []
        for step in equals:
            if step not in slopes:
                tops.append(step)
                if len(largest) < _MOST_EXAMINED and (held := live_buffers(buffers, step)):
                    largest.append(held[0])
                    slopes.update(_slope(live, step, next((buffer for buffer in held if buffer.tensors), held[0])))
        if largest:
            found.append((height, tops, largest[0]))
        if len(found) > most:
            break
    heights: list[int | None] = [*(height for height, _, _ in found[1:]), None]
    return [
        Peak(height, tuple(tops), buffer, below, () if below is None else runs_above(live, below, height))
        for (height, tops, buffer), below in zip(found[:most], heights, strict=False)
    ]


def _slope(live: dict[int, int], top: int, cause: PlacedBuffer) -> list[int]:
    steps = []
    for direction in (-1, 1):
        step = top + direction
        while step in live and cause.is_live(step) and live[step] <= live[step - direction]:
            steps.append(step)
            step += direction
    return steps


def runs_above(live: dict[int, int], level: int, limit: float = inf) -> tuple[tuple[int, int], ...]:
    """The first and last step of each run at which more than `level` bytes are live, up to `limit`."""
    runs = (list(run) for is_above, run in groupby(live, key=lambda step: level < live[step] <= limit) if is_above)
    return tuple((run[0], run[-1]) for run in runs)
