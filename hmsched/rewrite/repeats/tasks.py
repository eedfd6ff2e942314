"""What the search needs to know of each step."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

from hmsched.graph import Graph, Node
from hmsched.graph.specs import node_multiplications
from hmsched.graph.traits import Trait, having
from hmsched.memory import MemoryModel, Storage

_RANDOM = having(Trait.RANDOM)
# Another domain's operator may be random or keep state, unless it is known not to.
_PURE_CONTRIB = frozenset(
    f"com.microsoft.{op}"
    for op in """BiasGelu DequantizeLinear FastGelu FusedConv FusedGemm FusedMatMul Gelu MatMulNBits QGemm QLinearAdd
    QLinearConcat QLinearMul QuantizeLinear QuickGelu SkipLayerNormalization""".split()  # noqa: SIM905
)
_ELEMENT_COST = 0.5  # in multiplications, so that a step that does none is still not free


@dataclass(frozen=True, slots=True)
class Task:
    """A step, by the names of its tensors."""

    reads: tuple[str, ...]
    makes: tuple[str, ...]
    viewed: str | None  # the tensor whose bytes its output is
    overwritable: tuple[str, ...]
    scratch_bytes: int
    macs: int
    cost: float
    repeatable: bool
    essential: bool  # its first run stays, even if nothing reads the result


@dataclass(frozen=True)
class Tasks:
    """A graph's steps and the sizes of its tensors."""

    steps: tuple[Task, ...]
    inputs: tuple[str, ...]
    bytes: Mapping[str, int]
    makers: Mapping[str, int]
    pinned: frozenset[str]  # live to the end
    outputs: frozenset[str]
    replaced_by: Mapping[str, int]  # a state and its views -> the step that writes the next state over them

    @classmethod
    def of(cls, model: MemoryModel) -> "Tasks":
        graph, storages = model.graph, model.storages
        storage_of = {name: index for index, storage in enumerate(storages) for name in storage.tensors}
        followed = {step for node in graph.nodes for step in node.after}
        # An output that nothing reads can be made later instead, which is a repeat whose first run is dropped.
        waiting = (own for index, own in enumerate(storages) if index not in model.state and _is_unread(graph, own))
        late = {name for own in waiting if followed.isdisjoint((own.maker, *own.readers)) for name in own.tensors}
        pinned = frozenset(name for storage in storages if storage.pinned for name in storage.tensors)
        outputs, steps = frozenset(graph.outputs), []
        for step, (node, use) in enumerate(zip(graph.nodes, model.uses, strict=True)):
            macs = node_multiplications(graph, node)
            elements = sum(prod(graph.tensors[name].shape) for name in node.outputs if use.makes)
            repeatable = late.issuperset(pinned.intersection(node.outputs)) and all(
                _gives_the_same_again(graph, part) for part in node.unfused
            )
            read = any(graph.readers[name] or name in outputs for name in node.outputs)
            steps.append(
                Task(
                    reads=node.reads,
                    makes=node.outputs,
                    viewed=node.inputs[0] if node.outputs and not use.makes else None,
                    overwritable=tuple(name for name in node.reads if storage_of[name] in use.overwritable),
                    scratch_bytes=use.scratch_bytes,
                    macs=macs,
                    cost=macs + _ELEMENT_COST * elements + 1,
                    repeatable=repeatable,
                    essential=not (repeatable and read) or step in followed,
                )
            )
        sizes = {name: storages[index].bytes for name, index in storage_of.items()}
        replaced = {name: storages[new].maker for new, old in model.state.items() for name in storages[old].tensors}
        return cls(tuple(steps), graph.inputs, sizes, graph.makers, pinned, outputs, replaced)


def _is_unread(graph: Graph, storage: Storage) -> bool:
    """Whether it is an output and nothing else: the last of a row of views of its maker's only result."""
    *earlier, last = storage.tensors
    alone = storage.maker >= 0 and len(graph.nodes[storage.maker].outputs) == 1
    in_a_row = all(len(graph.readers[name]) == 1 and name not in graph.outputs for name in earlier)
    return storage.pinned and alone and in_a_row and len(storage.readers) == len(earlier) and not graph.readers[last]


def _gives_the_same_again(graph: Graph, node: Node) -> bool:
    if node.bodies or node.kind in _RANDOM or (node.kind == "Dropout" and any(node.inputs[2:])):
        return False
    # A bound is given for a tensor's name, and a copy would have none.
    if any(graph.tensors[name].bounded for name in node.outputs if name in graph.tensors):
        return False
    return not node.domain or node.kind in _PURE_CONTRIB
