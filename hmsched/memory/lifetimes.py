"""When each tensor lives in an order, and which tensors share bytes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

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


def tensor_lifetimes(timeline: Timeline) -> dict[str, Lifetime]:
    """Each tensor's own lifetime: from its step to its last reader."""
    graph, end = timeline.model.graph, len(timeline.order)
    first = dict.fromkeys((*graph.inputs, *graph.captured), -1)
    last = dict(first)
    for place, step in enumerate(timeline.order):
        node = graph.nodes[step]
        for name in node.outputs:
            first[name] = place
        for name in node.reads + node.outputs:
            last[name] = place
    outputs = set(graph.outputs)
    kept = [s.tensors[0] for s in timeline.model.storages if s.maker < 0 and s.pinned and outputs.isdisjoint(s.tensors)]
    last.update(dict.fromkeys((*outputs, *kept), end))
    return {name: Lifetime(place, last[name]) for name, place in first.items()}


def shared_bytes(timeline: Timeline, pick: Callable[[Sequence[int]], int] = itemgetter(0)) -> list[SharedBytes]:
    """The buffers of an order. Where a step could overwrite several storages, `pick` chooses."""
    model, death = timeline.model, timeline.death
    buffers = [SharedBytes([i], -1, death[i]) for i, storage in enumerate(model.storages) if storage.maker < 0]
    buffer_of = {buffer.storages[0]: buffer for buffer in buffers}
    for place, step in enumerate(timeline.order):
        use = model.uses[step]
        dying = [index for index in use.overwritable if death[index] == place]
        for index in use.makes:
            if index in model.state:
                buffer = buffer_of[model.state[index]]
                buffer.idle = (buffer.last + 1, place - 1) if buffer.last + 1 < place else None
            elif dying:
                buffer = buffer_of[pick(dying)]
            else:
                buffer = SharedBytes([], place, place)
                buffers.append(buffer)
            buffer.storages.append(index)
            buffer.last = max(place, death[index])
            buffer_of[index] = buffer
    return buffers
