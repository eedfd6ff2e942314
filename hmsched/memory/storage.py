"""Tensors grouped with their views."""

from collections.abc import Container, Mapping
from typing import NamedTuple

from hmsched.graph import Graph
from hmsched.memory.sharing import Sharing


class IoMode(NamedTuple):
    """Who owns a graph's inputs and outputs."""

    keeps_inputs: bool = False
    external: bool = False
    distinct: bool = False  # no output shares bytes with an input or with another output


IO_MODES = {
    "shared": IoMode(),
    "kept": IoMode(keeps_inputs=True),
    "external": IoMode(keeps_inputs=True, external=True, distinct=True),
}
BODY = "body"  # of an If, Loop or Scan: the old state stays whole until the new one is
_MODES = {**IO_MODES, BODY: IoMode(keeps_inputs=True, distinct=True)}


class Storage(NamedTuple):
    """A tensor and its views: bytes that one step makes, and that die with the last reader of any of them."""

    tensors: tuple[str, ...]
    bytes: int  # in the arena, so none if external
    maker: int  # -1 for an input
    readers: tuple[int, ...]
    pinned: bool  # lives to the end and is never overwritten
    external: bool

    @property
    def needed(self) -> bool:
        return self.pinned or bool(self.readers)


def gather_storages(
    graph: Graph, sharing: Sharing, io: str, state: Mapping[str, str], copied: Container[str]
) -> tuple[list[Storage], dict[str, int]]:
    """The storages, and each tensor's index among them. Tensors in `copied` are never views."""
    mode, outputs = _MODES[io], set(graph.outputs)
    groups = [[name] for name in (*graph.inputs, *graph.captured)]
    storage_of = {names[0]: index for index, names in enumerate(groups)}
    given = len(groups)
    # An edge is a storage with an input or an output in it; `fixed` ones have a place that a state pair decides.
    edges, fixed = set(range(given)), {storage_of[name] for name in state.values()}
    for node in graph.nodes:
        source = sharing.viewed(graph, node)
        for name in node.outputs:
            index = None if source is None or name in copied else storage_of[source]
            if index is not None and name in outputs:
                stays = name in state and index == storage_of[state[name]]
                if not stays and (index in fixed or (index in edges and (mode.distinct or name in state))):
                    index = None
            if index is None:
                index = len(groups)
                groups.append([])
            groups[index].append(name)
            storage_of[name] = index
            if name in outputs:
                edges.add(index)
            if name in state:
                fixed.add(index)

    storages = []
    for index, names in enumerate(groups):
        captured = len(graph.inputs) <= index < given
        external = captured or (mode.external and index in edges)
        readers = graph.readers[names[0]]
        if len(names) > 1:
            readers = tuple(sorted({reader for name in names for reader in graph.readers[name]}))
        pinned = not outputs.isdisjoint(names) or (index < given and mode.keeps_inputs and index not in fixed)
        size = 0 if external else graph.tensors[names[0]].bytes
        storages.append(Storage(tuple(names), size, graph.makers.get(names[0], -1), readers, pinned, external))
    return storages, storage_of
