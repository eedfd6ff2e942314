"""Where to cut a network into stages: an estimate of what each stage needs, and shortest paths over the cuts."""

from collections.abc import Callable, Iterator
from math import inf
from typing import NamedTuple

import numpy as np

from hmsched.targets.c.rows import Flow, Stage

MOST_STEPS = 100  # of a cascade: each step takes three bytes of stack
_MOST_TURNS = 1_200_000  # that are played to estimate the cascades: a few seconds


class Candidate(NamedTuple):
    """A stage, with the most that is live during one of its turns. No layout of it needs less."""

    steps: range
    live_bytes: int
    inner_bytes: int  # the same without the tensors that are there before it or after it


def candidates(flow: Flow) -> list[Candidate]:
    """Every single step, and every cascade that ends at a narrow cut, in the order of their ends."""
    count = len(flow.network.steps)
    held = [sum(flow.sizes[name] for name in flow.held_across(cut)) for cut in range(count + 1)]
    found = [next(_ending_at(flow, range(number, number + 1), held)) for number in range(count)]
    turns_left = _MOST_TURNS
    for stop in sorted(range(2, count + 1), key=held.__getitem__):
        steps = range(max(0, stop - MOST_STEPS), stop)
        while not flow.can_cascade(steps):
            steps = steps[1:]
        turns_left -= sum(flow.turns[number] for number in steps)
        found += [own for own in _ending_at(flow, steps, held) if len(own.steps) > 1]
        if turns_left < 0:
            break
    return sorted(found, key=lambda own: (own.steps.stop, own.steps.start))


def _ending_at(flow: Flow, steps: range, held: list[int]) -> Iterator[Candidate]:
    """A cascade's later steps run in the same order with or without the earlier ones, so one play serves all starts."""
    stage = Stage(flow, steps)
    inner = np.zeros(len(stage.order), np.int64)
    edges = np.zeros(len(stage.order), np.int64)  # of the results, and of the sources that the stage uses up
    sources: dict[str, np.ndarray[tuple[int, ...], np.dtype[np.int64]]] = {}
    waiting_bytes = held[steps.stop]  # of what is made before the stage and outlasts it
    for start in reversed(steps):
        step = flow.network.steps[start]
        if step.layer.scratch_bytes:
            inner += stage.scratch(start).live_bytes
        if step.output not in flow.outside:
            live = stage.made(start)[0].live_bytes
            if start in stage.sinks:
                waiting_bytes -= flow.sizes[step.output]
                edges += live
            else:
                inner += live
                edges -= sources.pop(step.output)
        for name in dict.fromkeys(step.inputs):
            if name not in flow.outside and flow.last_use[name] < steps.stop:
                edges -= sources.get(name, 0)
                sources[name] = stage.source(name, start).live_bytes
                edges += sources[name]
        yield Candidate(range(start, steps.stop), waiting_bytes + int(np.max(inner + edges)), int(np.max(inner)))


def least_bytes(found: list[Candidate]) -> int:
    """The least that the fullest stage of any cutting needs."""
    least = {0: 0}
    for own in found:
        through = max(least[own.steps.start], own.live_bytes)
        least[own.steps.stop] = min(through, least.get(own.steps.stop, through))
    return least[max(least)]


def cheapest(found: list[Candidate], limit: int, cost: Callable[[Candidate], float]) -> tuple[range, ...]:
    """The cutting of the least total cost in which no stage needs more than `limit`. There must be one."""
    best: dict[int, tuple[float, tuple[range, ...]]] = {0: (0, ())}
    for own in found:
        if own.live_bytes <= limit and own.steps.start in best:
            so_far, stages = best[own.steps.start]
            if so_far + cost(own) < best.get(own.steps.stop, (inf,))[0]:
                best[own.steps.stop] = (so_far + cost(own), (*stages, own.steps))
    return best[found[-1].steps.stop][1]


def cascade_cost(own: Candidate) -> float:
    """Fewer cascades first, and then fewer steps in them."""
    return 0 if len(own.steps) == 1 else 1 + len(own.steps) / 2**16
