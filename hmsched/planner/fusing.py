"""Fusing only where it does not raise the arena."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from hmsched.clock import Clock
from hmsched.graph import Graph
from hmsched.graph.fuse import Group, Pattern, fused, groupings
from hmsched.memory.state import Conflict
from hmsched.planner.problem import Problem, Solution, solve
from hmsched.plans import Baseline

_RETRIES = 6


def solve_fused(problem: Problem, patterns: Sequence[Pattern], clock: Clock) -> Solution:
    """The best plan with fused steps. Its baseline "unfused" is the best without, so the saving is told apart."""
    choices = [groups for groups in groupings(problem.graph, patterns) if groups]
    if not choices:
        return solve(problem, clock)
    # Most of the time goes to the unfused plan, since the result must not be above what that reaches by itself.
    unfused = solve(problem, clock.share(0.8))
    attempts = [attempt for groups in choices for attempt in _attempts(problem, groups, unfused.arena_bytes, clock)]
    best = min([*attempts, unfused], key=lambda attempt: attempt.arena_bytes)
    timeline = unfused.found.placement.timeline
    baseline = Baseline(timeline.peak, unfused.arena_bytes, tuple(timeline.during))
    baselines = {**best.found.baselines, "unfused": baseline}
    return replace(best, found=replace(best.found, baselines=baselines))


def _attempts(problem: Problem, groups: list[Group], limit: int, clock: Clock) -> list[Solution]:
    """A fused step needs all its inputs at once, which can cost more than it saves; such steps go apart again."""
    graph, attempts = problem.graph, []
    try:
        attempts.append(solve(replace(problem, graph=fused(graph, groups)), clock.share(0.7)))
    except Conflict:  # A fused step that makes a state may still read the old one. Apart, its last operator can wait.
        groups = [group for group in groups if graph.output_set.isdisjoint(group.outputs(graph))]
        with suppress(Conflict):
            attempts.append(solve(replace(problem, graph=fused(graph, groups)), clock.share(0.7)))
    while 0 < len(attempts) <= _RETRIES and attempts[-1].arena_bytes > limit:
        fewer = _away_from_peak(attempts[-1], groups, graph, limit)
        if len(fewer) in (0, len(groups)):
            break
        if clock.give_up_if_expired():
            break
        groups = fewer
        attempts.append(solve(replace(problem, graph=fused(graph, groups)), clock.share(0.5)))
    return attempts


def _away_from_peak(attempt: Solution, groups: list[Group], graph: Graph, limit: int) -> list[Group]:
    """The groups less those that run while over `limit`; if there are none, less those whose inputs wait there."""
    timeline, nodes = attempt.found.placement.timeline, attempt.graph.nodes
    too_high = [position for position, live in enumerate(timeline.during) if live >= min(limit + 1, timeline.peak)]
    suspects = {timeline.order[position] for position in too_high if nodes[timeline.order[position]].parts}
    if too_high and not suspects:
        done = set(timeline.order[: too_high[0] + 1])
        for index, storage in enumerate(timeline.model.storages):
            if storage.maker in done and timeline.death[index] > too_high[0]:
                suspects.update(reader for reader in storage.readers if reader not in done)
    outputs = {nodes[step].outputs for step in suspects}
    return [group for group in groups if group.outputs(graph) not in outputs]
