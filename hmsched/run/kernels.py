"""A step's kernel: a small ONNX Runtime session, bound to the step's bytes in the arena."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from hmsched.graph import Graph, Node
from hmsched.run.constants import Constants, described
from hmsched.run.sessions import call
from hmsched.run.slots import Slot, bound_run

Kernel = Callable[[], None]


class SessionKernels:
    """Makes the kernels of one graph. Steps that apply the same weights, as tiles do, share a session."""

    def __init__(self, graph: Graph, slots: Mapping[str, Slot], constants: Constants, threads: int) -> None:
        self._graph, self._slots, self._constants, self._threads = graph, slots, constants, threads
        self._sessions: dict[tuple[bytes, bool], Any] = {}

    def protos(self, node: Node, proto: onnx.GraphProto) -> list[onnx.NodeProto]:
        """The nodes of a step's session. Those of a fused one include the dequantising of its weights."""
        parts = [proto.node[part.position] for part in node.unfused]
        weights = dict.fromkeys(name for part in node.parts for name in part.inputs if name in self._graph.constants)
        return [*filter(None, map(self._constants.dequantiser, weights)), *parts]

    def kernel(self, node: Node, protos: Sequence[onnx.NodeProto]) -> Kernel:
        needed = given_names(protos)
        stored = [name for name in needed if name not in self._slots and self._constants.is_stored(name)]
        fed = [self._slots.get(name) or self._constants.slot(name) for name in needed if name not in stored]
        made = [self._slots[name] for name in node.outputs]
        has_weights = any(map(self._constants.is_large, stored))
        # To be shared, a session must not know the names of its tensors.
        protos, names = _anonymous(protos, stored) if has_weights else (protos, {})
        inputs, outputs = ({names.get(s.tensor.name, s.tensor.name): s for s in slots} for slots in (fed, made))
        # From known dims, ONNX infers a row too many for some ceil_mode pools, and the runtime would insist on it.
        hides_dims = node.attributes.get("ceil_mode") or (has_weights and not node.parts)
        given = [
            described(slot.tensor, name, [None] * len(slot.tensor.shape) if hides_dims else None)
            for name, slot in inputs.items()
        ]
        # A kernel that ONNX Runtime makes by fusing, such as Gelu, need not be safe in place where its parts are.
        in_place = any(np.may_share_memory(source.raw, result.raw) for source in fed for result in made)
        model = self._constants.small_model(protos, given, outputs, stored)
        session = self._session(model, fuses=bool(node.parts) and not in_place)

        def through_copies() -> None:
            values = call(session, {name: slot.read() for name, slot in inputs.items()})
            for slot, value in zip(made, values, strict=True):
                slot.write(value)

        # Where only the run tells a shape, the kernel must be free to allocate its result.
        if not all(slot.is_plain for slot in (*fed, *made)) or node.op == "Optional":
            return through_copies
        return bound_run(session, inputs, outputs)

    def _session(self, model: onnx.ModelProto, fuses: bool) -> Any:
        key = model.SerializeToString(), fuses
        if key not in self._sessions:
            self._sessions[key] = self._constants.open(model, threads=self._threads, fuses=fuses, shares_arena=True)
        return self._sessions[key]


def given_names(protos: Sequence[onnx.NodeProto]) -> list[str]:
    """What these nodes read and do not make."""
    made = {name for proto in protos for name in proto.output}
    return list(dict.fromkeys(name for proto in protos for name in proto.input if name and name not in made))


def _anonymous(protos: Sequence[onnx.NodeProto], kept: Sequence[str]) -> tuple[list[onnx.NodeProto], dict[str, str]]:
    """Copies of the nodes with their tensors numbered, but for those `kept`; and each tensor's new name."""
    tensors = dict.fromkeys(name for proto in protos for name in (*proto.input, *proto.output))
    names = {name: f"\t{number}" for number, name in enumerate(tensors) if name and name not in kept}
    copies = []
    for proto in protos:
        inputs, outputs = ([names.get(name, name) for name in side] for side in (proto.input, proto.output))
        copy = onnx.NodeProto(op_type=proto.op_type, domain=proto.domain, input=inputs, output=outputs)
        copy.attribute.extend(proto.attribute)
        copies.append(copy)
    return copies, names
