"""A plan in the terms of a TFLite file, and what the interpreter will make of that file."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from hmsched.errors import Error
from hmsched.graph import Graph, Node, Tensor
from hmsched.graph.tflite.model import LARGEST_ARENA, ONLINE, PLAN_KEY, Model
from hmsched.graph.tflite.operators import KNOWN
from hmsched.graph.tflite.parsing import parse_model
from hmsched.plans import Body, Plan
from hmsched.targets.tflm.head import Head, interpreter_head
from hmsched.targets.tflm.kernels import ALIGNMENT, KERNELS


@dataclass(frozen=True)
class PlannedFile:
    """A TFLite model with its plan."""

    plan: Plan
    graph: Graph
    data: bytes
    model: Model

    @classmethod
    def of(cls, plan: Plan) -> "PlannedFile":
        if not plan.graph or not plan.graph.source:
            raise Error("a stored plan holds no model; plan the model again to write or run it")
        source = plan.graph.source
        if source.format != "tflite":
            raise Error(f"{source.name} is not a TFLite model, and hmsched does not convert; write it as .onnx")
        return cls(plan, plan.graph, source.data, parse_model(source.data))

    @cached_property
    def parts(self) -> Mapping[int, Plan | Body]:
        """Each subgraph's plan. A tensor has one offset, so a subgraph with several callers cannot have one."""
        numbers = {subgraph.name: number for number, subgraph in enumerate(self.model.subgraphs)}
        bodies = {numbers[body.name]: body for _, body in self.plan.all_bodies() if body.name in numbers}
        return {0: self.plan, **{number: body for number, body in bodies.items() if self.model.callers[number] == 1}}

    @cached_property
    def orders(self) -> Mapping[int, list[int]]:
        """For each planned subgraph, the places that its operators have in the file, in running order."""
        orders = {}
        for number, part in self.parts.items():
            places = {operator.name: place for place, operator in enumerate(self.model.subgraphs[number].operators)}
            orders[number] = [places[step.name] for step in part.steps if step.name in places]
        return orders

    @cached_property
    def offsets(self) -> Mapping[str, int]:
        """The tensors that get an offset. An unused one may lie anywhere, and takes least room at 0."""
        placed = {tensor.name: tensor.offset for part in self.parts.values() for tensor in part.tensors}
        offsets = ((tensor.name, placed.get(tensor.name, 0)) for n in self.parts for tensor in self._computed(n))
        return {name: offset for name, offset in offsets if offset is not None}

    def misfits(self) -> Iterator[str]:
        """What a stored plan has wrong that keeps it from being put into the file at all."""
        if self.plan.target not in KERNELS:
            yield f"its target {self.plan.target!r} does not run TFLite models"
        for number in (number for number, count in self.model.callers.items() if count == 1):
            subgraph = self.model.subgraphs[number]
            if sorted(self.orders.get(number, [-1])) != list(range(len(subgraph.operators))):
                yield f"its steps are not the operators of {subgraph.name!r}, each once"
                return
            used = {*subgraph.inputs, *(index for operator in subgraph.operators for index in operator.outputs)}
            placed = {tensor.name: tensor.offset for tensor in self.parts[number].tensors}
            for tensor in (subgraph.tensors[index] for index in sorted(used) if subgraph.in_arena(index)):
                if (offset := placed.get(tensor.name)) is None or not 0 <= offset <= LARGEST_ARENA - tensor.bytes:
                    yield f"{tensor.name!r} has no offset that the file can hold"

    def offset_list(self) -> list[int]:
        """An offset for each tensor of each subgraph, as the file holds them."""
        return [self.offsets.get(tensor.name, ONLINE) for tensor in self._all_tensors()]

    @cached_property
    def as_stored(self) -> Head:
        """The head of the file as it is, with any plan that it carries."""
        stored = zip(self._all_tensors(), self.model.offsets or (), strict=False)
        return self._head({tensor.name: offset for tensor, offset in stored if offset != ONLINE}, {})

    @cached_property
    def stored_fault(self) -> str | None:
        """What is wrong with a plan that the file carries. The interpreter checks only its length."""
        if PLAN_KEY not in self.model.metadata:
            return None
        if self.model.offsets is None:
            return "does not fit its tensors"
        return next((f"puts {new!r} on {old!r}, which is still needed" for new, old in self.as_stored.clashes()), None)

    @cached_property
    def before(self) -> Head:
        """The head to compare with: a plan that the file carries counts only if it is sound."""
        return self._head({}, {}) if self.stored_fault else self.as_stored

    @cached_property
    def after(self) -> Head:
        """The head of the planned file."""
        return self._head(self.offsets, self.orders)

    @cached_property
    def unknown(self) -> dict[str, str]:
        """The nodes whose scratch is not known, each with its operator."""
        reached = (self.model.subgraphs[number] for number in sorted(self.model.callers))
        return {one.name: one.op for subgraph in reached for one in subgraph.operators if one.op not in KNOWN}

    def ceiling(self, node: str) -> int:
        """What the original holds while a node runs; if the plan stays below, no scratch can make it worse."""
        live = self.before.live_at(self.before.times[node])
        return sum(slot.end - slot.offset for slot in live)

    @cached_property
    def at_risk(self) -> list[str]:
        """The nodes whose unknown scratch could make the planned file need more than the original."""
        tops = {
            node: max((s.end for s in self.after.live_at(self.after.times[node])), default=0) for node in self.unknown
        }
        return [node for node, top in tops.items() if top > self.ceiling(node)]

    @property
    def reason_to_keep(self) -> str | None:
        """Why the planned file must not take the original's place, if so."""
        if self.unknown and self.model.offsets:
            return f"{next(iter(self.unknown.values()))} may rely on the offsets that the file already has"
        if self.after.bytes > self.before.bytes:
            return f"the original needs only {self.before.bytes:,} bytes"
        if self.at_risk:
            return f"the unknown scratch of {self.unknown[self.at_risk[0]]} could make it need more than the original"
        return None

    @property
    def original_serves(self) -> bool:
        """Whether the file as it is fits the plan's figure, and keeps every promise that the options made."""
        plan = self.plan
        keeps_inputs = plan.io == "shared" or (not self.unknown and all(map(self.before.keeps, plan.inputs)))
        keeps_promises = keeps_inputs and not plan.state and plan.alignment == ALIGNMENT
        return keeps_promises and not self.stored_fault and self.before.bytes <= plan.arena_bytes

    def _all_tensors(self) -> Iterator[Tensor]:
        return (tensor for subgraph in self.model.subgraphs for tensor in subgraph.tensors)

    def _computed(self, number: int) -> Iterator[Tensor]:
        subgraph = self.model.subgraphs[number]
        return (tensor for index, tensor in enumerate(subgraph.tensors) if subgraph.in_arena(index) and tensor.bytes)

    def _head(self, offsets: Mapping[str, int], orders: Mapping[int, list[int]]) -> Head:
        subgraphs = self.model.subgraphs
        rank = {subgraphs[n].operators[place].name: k for n, own in orders.items() for k, place in enumerate(own)}

        def order(graph: Graph) -> Sequence[Node]:
            return sorted(graph.nodes, key=lambda node: rank.get(node.name, -1))

        # A variable that is given an offset leaves the tail for the head.
        tensors = (
            tensor
            for subgraph in subgraphs
            for index, tensor in enumerate(subgraph.tensors)
            if subgraph.in_arena(index) or (index in subgraph.variables and tensor.name in offsets)
        )
        return interpreter_head(self.graph, self.plan.target, tensors, offsets, order)
