"""When each tensor lives in an order, and which tensors share bytes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

from hmsched.graph import Graph, Node
from hmsched.memory.timeline import Timeline


class Lifetime(NamedTuple):
    """Step numbers, both included. Inputs start at -1, and outputs end at the number of steps."""

    first: int
    last: int


@dataclass(slots=True)
class SharedBytes:
    """Storages that follow one another in the same bytes, which makes them one buffer."""

    storages: list[int]
    first: int
    last: int
    idle: tuple[int, int] | None = None  # steps between a state's last reader and its next maker


def lifetimes_in_order(graph: Graph, nodes: Sequence[Node]) -> dict[str, Lifetime]:
    """Each tensor's own lifetime when the nodes run in this order: from its step to its last reader."""
    first = dict.fromkeys((*graph.inputs, *graph.captured), -1)
    last = dict(first)
    for position, node in enumerate(nodes):
        for name in node.outputs:
            first[name] = position
        for name in node.reads + node.outputs:
            last[name] = position
    last.update(dict.fromkeys(graph.outputs, len(nodes)))
    return {name: Lifetime(first[name], last[name]) for name in first}


def tensor_lifetimes(timeline: Timeline) -> dict[str, Lifetime]:
    """The same for a timeline, in which an input may be kept to the end."""
    graph = timeline.model.graph
    lifetimes = lifetimes_in_order(graph, [graph.nodes[step] for step in timeline.order])
    for storage in timeline.model.storages:
        is_kept_input = storage.maker < 0 and storage.pinned and graph.output_set.isdisjoint(storage.tensors)
        if is_kept_input and storage.tensors:
            name = storage.tensors[0]
            lifetimes[name] = Lifetime(lifetimes[name].first, len(timeline.order))
    return lifetimes


def storage_lifetimes(timeline: Timeline) -> list[Lifetime]:
    """Each storage's lifetime: from its maker to the last reader of any of its tensors."""
    position_of = {step: position for position, step in enumerate(timeline.order)}
    births = (position_of.get(storage.maker, -1) for storage in timeline.model.storages)
    return [Lifetime(birth, max(birth, death)) for birth, death in zip(births, timeline.death, strict=True)]


def shared_bytes(timeline: Timeline, pick: Callable[[Sequence[int]], int] = itemgetter(0)) -> list[SharedBytes]:
    """The buffers of an order. Where a step could overwrite several storages, `pick` chooses."""
    model, death = timeline.model, timeline.death
    buffers = [SharedBytes([index], -1, death[index]) for index, given in enumerate(model.storages) if given.maker < 0]
    buffer_of = {buffer.storages[0]: buffer for buffer in buffers}
    for position, step in enumerate(timeline.order):
        use = model.uses[step]
        dying = [index for index in use.overwritable if death[index] == position]
        for index in use.makes:
            if index in model.state:
                buffer = buffer_of[model.state[index]]
                buffer.idle = (buffer.last + 1, position - 1) if buffer.last + 1 < position else None
            elif dying:
                buffer = buffer_of[pick(dying)]
            else:
                buffer = SharedBytes([], position, position)
                buffers.append(buffer)
            buffer.storages.append(index)
            buffer.last = max(position, death[index])
            buffer_of[index] = buffer
    return buffers
