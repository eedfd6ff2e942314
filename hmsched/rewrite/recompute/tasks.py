"""What the search needs to know of each step."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

from hmsched.graph import Graph, Node, ops
from hmsched.graph.specs import node_multiplications, spec_of
from hmsched.graph.traits import Trait, having
from hmsched.memory import MemoryModel, Storage
from hmsched.memory.repeats import NamedModel

_RANDOM = having(Trait.RANDOM)
_ELEMENT_COST = 0.5  # in multiplications, so that a step that does none is still not free


@dataclass(frozen=True, slots=True)
class Task:
    """A step, with what it costs to run it again."""

    reads: tuple[str, ...]
    makes: tuple[str, ...]
    multiplications: int
    cost: float
    repeatable: bool
    essential: bool  # its first run stays, even if nothing reads the result


@dataclass(frozen=True)
class Tasks:
    """A graph's steps."""

    model: NamedModel
    steps: tuple[Task, ...]
    makers: Mapping[str, int]
    outputs: frozenset[str]
    replaced_by: Mapping[str, int]  # a state and its views -> the step that writes the next state over them

    @classmethod
    def of(cls, model: MemoryModel) -> "Tasks":
        graph, storages, named = model.graph, model.storages, NamedModel.of(model)
        followed = {step for node in graph.nodes for step in node.after}
        # An output that nothing reads can be made later instead, which is a repeat whose first run is dropped.
        movable = {
            name
            for index, storage in enumerate(storages)
            if index not in model.state and _is_unread_output(graph, storage)
            if followed.isdisjoint((storage.maker, *storage.readers))
            for name in storage.tensors
        }
        steps = []
        for step, (node, use) in enumerate(zip(graph.nodes, model.uses, strict=True)):
            multiplications = node_multiplications(graph, node)
            elements = sum(prod(graph.tensors[name].shape) for name in node.outputs) if use.makes else 0
            is_pure = not node.after and all(_gives_the_same_again(graph, part) for part in node.unfused)
            repeatable = is_pure and movable.issuperset(named.pinned.intersection(node.outputs))
            is_read = any(graph.readers[name] or name in graph.output_set for name in node.outputs)
            cost = multiplications + _ELEMENT_COST * elements + 1
            essential = not (repeatable and is_read) or step in followed
            steps.append(Task(node.reads, node.outputs, multiplications, cost, repeatable, essential))
        replaced = {name: storages[new].maker for new, old in model.state.items() for name in storages[old].tensors}
        return cls(named, tuple(steps), graph.makers, graph.output_set, replaced)


def _is_unread_output(graph: Graph, storage: Storage) -> bool:
    """Whether it is an output and nothing else: the last of a row of views of its maker's only result."""
    *earlier, last = storage.tensors
    is_alone = storage.maker >= 0 and len(graph.nodes[storage.maker].outputs) == 1
    in_a_row = all(len(graph.readers[name]) == 1 and name not in graph.output_set for name in earlier)
    return storage.pinned and is_alone and in_a_row and len(storage.readers) == len(earlier) and not graph.readers[last]


def _gives_the_same_again(graph: Graph, node: Node) -> bool:
    if node.bodies or node.kind in _RANDOM or not node.outputs:
        return False
    # A bound is given for a tensor's name, and a copy would have none.
    tensors = (graph.tensor(name) for name in (*node.inputs, *node.outputs) if name)
    if any(tensor.variable or (tensor.bounded and tensor.name in node.outputs) for tensor in tensors):
        return False
    if not isinstance(spec_of(graph, node), ops.Opaque):
        return True
    # Of ONNX's own operators without a spec, only a Dropout that trains draws anything. Any other may keep state.
    return not node.domain and not (node.op == "Dropout" and any(node.inputs[2:]))
