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

    @property
    def can_die(self) -> bool:
        """Whether its last reader frees its bytes for others."""
        return not (self.pinned or self.external)


def gather_storages(
    graph: Graph, sharing: Sharing, io: str, state: Mapping[str, str], copied: Container[str]
) -> tuple[list[Storage], dict[str, int]]:
    """The storages, and each tensor's index among them. Tensors in `copied` are never views."""
    mode = _MODES[io]
    groups, storage_of = _group_views(graph, sharing, mode, state, copied)
    captured, old_states = set(graph.captured), set(state.values())
    storages = []
    for names in groups:
        maker = graph.makers.get(names[0], -1)
        has_output = not graph.output_set.isdisjoint(names)
        external = names[0] in captured or (mode.external and (maker < 0 or has_output))
        is_kept_input = maker < 0 and mode.keeps_inputs and names[0] not in old_states
        readers = graph.readers[names[0]]
        if len(names) > 1:
            readers = tuple(sorted({reader for name in names for reader in graph.readers[name]}))
        size = 0 if external else graph.tensors[names[0]].bytes
        storages.append(Storage(tuple(names), size, maker, readers, has_output or is_kept_input, external))
    return storages, storage_of


def _group_views(
    graph: Graph, sharing: Sharing, mode: IoMode, state: Mapping[str, str], copied: Container[str]
) -> tuple[list[list[str]], dict[str, int]]:
    """Each tensor that has bytes of its own, followed by its views; and each tensor's group."""
    groups = [[name] for name in (*graph.inputs, *graph.captured)]
    group_of = {names[0]: index for index, names in enumerate(groups)}
    with_io = set(range(len(groups)))  # the groups with an input or an output in them
    with_state = {group_of[name] for name in state.values()}  # those whose place a state pair decides

    def may_join(name: str, group: int) -> bool:
        if name in copied:
            return False
        if name not in graph.output_set:
            return True
        if name in state:
            return group == group_of[state[name]] or group not in with_io
        return group not in with_state and not (mode.distinct and group in with_io)

    for node in graph.nodes:
        source = sharing.viewed(graph, node)
        for name in node.outputs:
            if source is not None and may_join(name, group_of[source]):
                group = group_of[source]
            else:
                group = len(groups)
                groups.append([])
            groups[group].append(name)
            group_of[name] = group
            if name in graph.output_set:
                with_io.add(group)
            if name in state:
                with_state.add(group)
    return groups, group_of
