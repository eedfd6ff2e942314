"""The shape walk: each node in turn gets its output types, and becomes a constant or a step."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import Any

import onnx

from hmsched.errors import Error
from hmsched.frozen import FrozenDict
from hmsched.graph import limits
from hmsched.graph.core import Graph, Node, Tensor, size_in_bytes
from hmsched.graph.from_onnx.bounds import Bounds, is_complete
from hmsched.graph.from_onnx.control import FLOWS, Blocked, Body, Flow
from hmsched.graph.from_onnx.evaluation import Evaluator
from hmsched.graph.from_onnx.facts import TEXT, Operator, Type, Uncertain, Value, dtype_name
from hmsched.graph.from_onnx.inference import Inference, Undescribed
from hmsched.graph.from_onnx.inputs import dim_value, stored_dims
from hmsched.graph.from_onnx.parsing import all_nodes, domain_of
from hmsched.graph.from_onnx.stored import Stored, constant_tensor, plain_attributes, stored_bytes, stored_type
from hmsched.graph.from_onnx.structure import Entry, sorted_entries
from hmsched.graph.ranges import Dim, between, elements, high, is_fixed, largest, low
from hmsched.graph.traits import Trait, having
from hmsched.units import format_shape

_RANDOM = having(Trait.RANDOM)
_READ_ONLY_SHAPES = frozenset({"Shape", "Size", "EyeLike"})
_MALFORMED = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, StopIteration)


@dataclass
class Scope:
    """The names of one graph, and what has become of its nodes so far."""

    proto: onnx.GraphProto
    outer: "Scope | None"
    values: dict[str, Value] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    makers: dict[str, int] = field(default_factory=dict)
    captured: dict[str, Value] = field(default_factory=dict)
    stored_bytes: int = 0
    described: dict[str, onnx.TypeProto] | None = None

    def __contains__(self, name: object) -> bool:
        return name in self.values or (self.outer is not None and name in self.outer)

    def __getitem__(self, name: str) -> Value:
        if name not in self.values and self.outer:
            return self.captured.setdefault(name, self.outer[name])
        return self.values[name]

    def store(self, name: str, tensor: Stored) -> None:
        self.values[name] = Value(name, stored_type(tensor), constant=True, stored=tensor)
        self.stored_bytes += stored_bytes(tensor)


class Walk:
    """One pass over a model, bodies included."""

    def __init__(self, opsets: Mapping[str, int], dims: Mapping[str, int], bounds: Bounds, folder: Path | None) -> None:
        self.bounds = bounds
        self.notes: dict[str, None] = {}
        self._opsets, self._dims = opsets, dims
        self._evaluate, self._inference = Evaluator(opsets, folder), Inference(opsets)
        self._scope: Scope | None = None
        self._attributes: dict[object, Mapping[str, Any]] = {}
        self._count_classes: dict[Dim, int] = {}
        self._body_nodes = 0
        self._inputs_changed = False

    def model(self, graph: onnx.GraphProto, name: str, inputs: Mapping[str, Type]) -> Graph:
        for value in graph.input:
            stored = zip(stored_dims(value.type) or (), inputs.get(value.name, Type("", ())).shape or (), strict=False)
            self._inputs_changed |= any(isinstance(old, int) and old != new for old, new in stored)
        return self._graph(name, graph, [Value(name, known) for name, known in inputs.items()]).graph

    def body(self, label: str, graph: onnx.GraphProto, inputs: Sequence[Value]) -> Body:
        self._body_nodes += len(graph.node) + 1
        if self._body_nodes > limits.REVISITED_NODES:
            raise Error(f"following its bodies takes more than the limit of {limits.REVISITED_NODES:,} nodes")
        weights = {tensor.name for tensor in graph.initializer}
        names = [value.name for value in graph.input]
        if len(names) < len(inputs) or not weights.issuperset(names[len(inputs) :]) or len(set(names)) < len(names):
            raise Error(f"its {label} has {len(names)} inputs, where {len(inputs)} distinct ones are needed")
        for name, value in zip(names, inputs, strict=False):
            value.name = name
        return self._graph(label, graph, inputs)

    def _graph(self, name: str, proto: onnx.GraphProto, inputs: Sequence[Value]) -> Body:
        outer = self._scope
        self._scope = scope = Scope(proto, outer)
        try:
            entries = sorted_entries(proto, outer or ())
            for tensor in proto.initializer:
                scope.store(tensor.name, tensor)
            for sparse in proto.sparse_initializer:
                scope.store(sparse.values.name, sparse)
            scope.values.update((value.name, value) for value in inputs)
            for entry in entries:
                self._visit(scope, entry)
            outputs = [scope[value.name] for value in proto.output]
            return Body(self._assemble(name, scope, inputs, outputs), outputs)
        finally:
            self._scope = outer

    def _visit(self, scope: Scope, entry: Entry) -> None:
        proto = entry.proto
        domain = domain_of(proto)
        kind = f"{domain}.{proto.op_type}" if domain else str(proto.op_type)
        inputs = [scope[name] if name else None for name in entry.inputs]
        try:
            if kind == "Constant":
                (name,) = entry.outputs
                scope.store(name, constant_tensor(proto))
                return
            signature = (kind, tuple(map(bool, entry.outputs)), *(a.SerializeToString() for a in proto.attribute))
            if (attributes := self._attributes.get(signature)) is None:
                attributes = self._attributes[signature] = FrozenDict(plain_attributes(proto))
            op = Operator(entry, kind, self._opsets.get(domain, 1), attributes, inputs, self._evaluate)
            self._record(scope, op, domain, signature)
        except (Error, *_MALFORMED) as error:
            raise self._refusal(entry, inputs, error) from None

    def _record(self, scope: Scope, op: Operator, domain: str, signature: object) -> None:
        entry = op.entry
        operands = [value for value in op.inputs if value] + [scope[name] for name in entry.captured]
        reads = [value for value in _needing_values(op, operands) if not value.constant]
        constant = not reads and not _is_random(op)
        anchors = frozenset[str]().union(*(value.anchors for value in operands if value.anchors))
        if len(reads) < len(operands):
            anchors |= {value.name for value in operands if not value.constant and value not in reads}
        flow = self._flow(scope, op, operands, signature)
        if flow and any(entry.outputs[len(flow.types) :]):
            raise Error(f"it has {len(entry.outputs)} outputs, and the operator makes {len(flow.types)}")
        for index, name in enumerate(entry.outputs):
            value = Value(name, None, constant, op, anchors if constant else frozenset())
            op.outputs.append(value)
            if name:
                scope.values[name] = value
            if name and flow:
                self._settle(scope, op, value, flow.types[index], flow.reason)
                value.same_as = flow.bodies[0].outputs[index] if flow.forwards else None
            elif name:
                value.obstacle = next((operand.obstacle for operand in operands if operand.type is None), "")
        self.bounds.saw(entry.outputs)
        if not constant:
            outputs = tuple(filter(None, entry.outputs))
            after = tuple(sorted({scope.makers[name] for name in anchors if name in scope.makers}))
            bodies = tuple(body.graph for body in flow.bodies) if flow else ()
            names = tuple(dict.fromkeys(value.name for value in reads))
            scope.makers.update(dict.fromkeys(outputs, len(scope.nodes)))
            op_type = str(entry.proto.op_type)
            scope.nodes.append(
                Node(
                    entry.name,
                    op_type,
                    entry.inputs,
                    outputs,
                    names,
                    entry.position,
                    domain,
                    op.attributes,
                    after,
                    bodies,
                )
            )

    def _flow(self, scope: Scope, op: Operator, operands: list[Value], signature: object) -> Flow | None:
        """The operator's output types, or None where they wait for a bound that has been asked for."""
        if waiting := [value for value in operands if value.type is None]:
            for value in waiting:
                if value.constant and value.maker and not self.bounds.incomplete:  # only now does its size matter
                    unknown = Type("", None)
                    self.bounds.apply(value.name, unknown, value.maker.entry.label, value.obstacle, False)
            return None
        try:
            if op.kind in FLOWS:
                return FLOWS[op.kind](self, op)
            if any(attribute.HasField("g") for attribute in op.entry.proto.attribute) and not op.kind.endswith(
                "FlexAttention"
            ):
                raise Error("it runs a subgraph in a way that hmsched does not know; plan that subgraph as a model")
            return Flow(self._inference.output_types(op, signature), [])
        except Blocked:
            return None
        except Undescribed as error:
            return self._described(scope, op, str(error))
        except Uncertain as error:
            if op.kind in FLOWS:
                raise Error(str(error)) from None
            types = self._inference.element_types(op) or [Type("", None)] * len(op.entry.outputs)
            return Flow(types, [], str(error))

    def _described(self, scope: Scope, op: Operator, reason: str) -> Flow:
        """Stored `value_info` counts only here, and only if nothing shows it to be stale."""
        if scope.described is None:
            infos = (*scope.proto.output, *scope.proto.value_info)
            scope.described = {info.name: info.type for info in infos if info.type.tensor_type.elem_type}
        described = scope.described

        def stored(name: str) -> Type:
            proto = described.get(name, onnx.TypeProto())
            dims = stored_dims(proto)
            sizes = None if dims is None else [dim_value(dim, self._dims) for dim in dims]
            shape = None if sizes is None else tuple(between(0, inf) if size is None else size for size in sizes)
            return Type(dtype_name(proto.tensor_type.elem_type), shape)

        def contradicted(value: Value) -> bool:
            old, new = stored(value.name).shape, value.type and value.type.shape
            if old is None or new is None:
                return False
            return len(old) != len(new) or any(not low(a) <= high(b) <= high(a) for a, b in zip(old, new, strict=True))

        types = [stored(name) for name in op.entry.outputs]
        if self._inputs_changed or any(contradicted(value) for value in op.inputs if value):
            return Flow([Type(known.dtype, None) for known in types], [], f"{reason}, and its value_info is stale")
        self.notes[f"{op.kind} is not a known operator: its sizes are as stated, and it is given no scratch."] = None
        return Flow(types, [], f"{reason}, and no value_info gives its whole shape")

    def _settle(self, scope: Scope, op: Operator, value: Value, known: Type, reason: str) -> None:
        if known.dtype == TEXT and not value.constant:
            raise Error(f"its output {value.name!r} holds strings, which have no fixed size")
        if known.offer or value.name in self.bounds or not is_complete(known):
            if value.constant and value.name not in self.bounds and not is_complete(known):
                value.obstacle = reason
                return
            value.type = self.bounds.apply(value.name, known, op.entry.label, reason, scope.outer is None)
        else:
            value.type = known
        shape = value.type.shape if value.type else ()
        if shape and (len(shape) > limits.RANK or min(map(high, shape)) < 0):
            raise Error(f"it would make the impossible shape {format_shape(shape)[:100]}")

    def _refusal(self, entry: Entry, inputs: list[Value | None], error: Exception) -> Error:
        if self.bounds.incomplete:  # the fault may lie in a stand-in for a missing bound
            try:
                self.bounds.finish()
            except Error as request:
                return _Located(*request.args)
        if isinstance(error, _Located):
            return error
        shapes = [format_shape(v.type.shape) for v in inputs[:6] if v and v.type and v.type.shape is not None]
        cause = str(error) if isinstance(error, Error) else f"its inputs or attributes are not valid ({error!r})"
        given = f", given {' and '.join(shapes)}," if shapes else ""
        return _Located(
            f"{entry.label}{given} cannot be planned: {cause}\nCheck the input shapes, or export the model again."
        )

    def _tensor(self, value: Value) -> Tensor:
        known = value.type
        if known is None or known.shape is None or (self.bounds.incomplete and not is_fixed(known.shape)):
            return Tensor(value.name, (), "", 0)  # the model will be refused, or nothing reads this constant
        fixed = is_fixed(known.shape)
        shape: Any = known.shape if fixed else largest(known.shape)
        size = size_in_bytes(shape, known.dtype)
        if size > limits.TENSOR_BYTES:
            raise _Located(f"{value.name!r} would be {format_shape(shape)[:100]}, beyond any memory; check the shapes")
        count_class = (
            0 if fixed else self._count_classes.setdefault(elements(known.shape), len(self._count_classes) + 1)
        )
        return Tensor(value.name, shape, known.dtype, size, not fixed, count_class, known.length is not None)

    def _assemble(self, name: str, scope: Scope, inputs: Sequence[Value], outputs: list[Value]) -> Graph:
        values = {**scope.captured, **scope.values}
        constants = FrozenDict((name, self._tensor(value)) for name, value in values.items() if value.constant)
        computed = [name for name, value in scope.values.items() if value.constant and value.stored is None]
        bodies = [body for node in scope.nodes for body in node.bodies]
        return Graph(
            name,
            tuple(scope.nodes),
            FrozenDict((name, self._tensor(value)) for name, value in values.items() if not value.constant),
            tuple(value.name for value in inputs),
            tuple(dict.fromkeys(value.name for value in outputs)),
            constants,
            FrozenDict(
                (name, tuple(value.array.ravel().tolist()))
                for name, value in values.items()
                if value.constant and value.array is not None and value.array.size <= 2 * limits.RANK
            ),
            tuple(name for name, value in scope.captured.items() if not value.constant),
            scope.stored_bytes + sum(body.constant_bytes for body in bodies),
            sum(constants[name].bytes for name in computed) + sum(body.computed_constant_bytes for body in bodies),
        )


class _Located(Error):
    """A refusal that already names its node."""


def _needing_values(op: Operator, operands: list[Value]) -> list[Value]:
    """The operands whose bytes the operator reads, and not only their type or a shape that is known."""
    if op.kind in _READ_ONLY_SHAPES:
        return [value for value in operands if not (value.type and is_fixed(value.type.shape or ()))]
    return operands[:1] if op.kind == "CastLike" else operands


def _is_random(op: Operator) -> bool:
    if op.kind in FLOWS:
        return any(node.op_type in _RANDOM for node in all_nodes([op.entry.proto]))
    if op.kind == "Dropout" and op.has(2):
        try:
            return op.numbers(2) != [False]
        except Uncertain:
            return True
    return op.kind in _RANDOM
