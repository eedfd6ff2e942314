"""Fusing only where it does not raise the arena."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from hmsched.clock import Clock
from hmsched.graph import Graph
from hmsched.graph.fuse import Group, Pattern, find_groups, fused, whole_groups
from hmsched.memory.state import Conflict
from hmsched.planner.assembly import Assembly

_RETRIES = 6


def assemble_fused(
    graph: Graph, patterns: Sequence[Pattern], assemble: Callable[[Graph, Clock], Assembly], clock: Clock
) -> Assembly:
    """A fused step needs all its inputs at once, which can cost more than it saves; such steps go apart again."""
    found = find_groups(graph, patterns)
    # Most of the time goes to the plain plan, since the result must not be above what that reaches by itself.
    plain = assemble(graph, clock.share(0.8) if found else clock)
    inner = [group for group in found if graph.output_set.isdisjoint(graph.nodes[group.members[-1]].outputs)]
    # A fused step that makes a state may still be reading the old one; apart, its last operator can wait.
    for groups in filter(None, (found, whole_groups(graph, inner))):
        with suppress(Conflict):
            best = attempt = assemble(fused(graph, groups), clock.share(0.7))
            break
    else:
        return plain
    for _ in range(_RETRIES):
        if best.arena_bytes <= plain.arena_bytes or clock.expired():
            break
        fewer = whole_groups(graph, _away_from_peak(attempt, groups, graph, plain.arena_bytes))
        if len(fewer) in (0, len(groups)):
            break
        groups, attempt = fewer, assemble(fused(graph, fewer), clock.share(0.5))
        best = min(best, attempt, key=lambda assembly: assembly.arena_bytes)
    best = min(best, plain, key=lambda assembly: assembly.arena_bytes)
    # The saving is measured against what users have, which is the file as it is.
    return replace(best, arrangement=replace(best.arrangement, baselines=plain.arrangement.baselines))


def _away_from_peak(attempt: Assembly, groups: list[Group], graph: Graph, limit: int) -> list[Group]:
    """The groups less those that run while over `limit`; if there are none, less those whose inputs wait there."""
    timeline, nodes = attempt.arrangement.packed.timeline, attempt.graph.nodes
    model = timeline.model
    high = [place for place, live in enumerate(timeline.during) if live >= min(limit + 1, timeline.peak)]
    suspects = {timeline.order[place] for place in high if nodes[timeline.order[place]].parts}
    if not suspects and high:
        done = set(timeline.order[: high[0] + 1])
        waiting = (s for index, s in enumerate(model.storages) if timeline.death[index] > high[0] and s.maker in done)
        suspects = {reader for storage in waiting for reader in storage.readers if reader not in done}
    outputs = {nodes[step].outputs for step in suspects}
    return [group for group in groups if graph.nodes[group.members[-1]].outputs not in outputs]
