"""Random wirings that depend on nothing but their seed."""

from collections.abc import Sequence
from random import Random
from typing import TypeVar

_Option = TypeVar("_Option")


def pick(rng: Random, options: Sequence[_Option]) -> _Option:
    """Choose an option using `random()` alone, the one method whose results Python keeps across versions."""
    return options[int(rng.random() * len(options))]


def watts_strogatz(rng: Random, nodes: int, neighbours: int = 4, rewiring: float = 0.75) -> list[list[int]]:
    """List each node's predecessors in a Watts-Strogatz graph whose edges point to the higher number."""
    if neighbours % 2 or not 0 < neighbours < nodes:
        raise ValueError(f"neighbours must be even, positive and fewer than the {nodes} nodes, not {neighbours}")
    ring = [(v, (v + hop) % nodes) for hop in range(1, neighbours // 2 + 1) for v in range(nodes)]
    edges = {frozenset(edge) for edge in ring}
    for v, old in ring:
        free = [u for u in range(nodes) if u != v and frozenset((u, v)) not in edges]
        if rng.random() < rewiring and free:
            edges.remove(frozenset((v, old)))
            edges.add(frozenset((v, pick(rng, free))))
    return [[u for u in range(v) if frozenset((u, v)) in edges] for v in range(nodes)]


def sinks(wiring: Sequence[Sequence[int]]) -> list[int]:
    """List the nodes that no other node reads."""
    read = {u for sources in wiring for u in sources}
    return [v for v in range(len(wiring)) if v not in read]
