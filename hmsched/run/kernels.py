"""A step's kernel: a small ONNX Runtime session, bound to the step's bytes in the arena."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import onnx

from hmsched.graph import Graph, Node
from hmsched.graph.onnx.types import dtype_code
from hmsched.run.constants import Constants, described
from hmsched.run.sessions import call, open_session, to_bytes
from hmsched.run.slots import Slot, aligned_bytes

Kernel = Callable[[], None]


def session_kernel(
    graph: Graph,
    node: Node,
    protos: Sequence[onnx.NodeProto],
    slots: Mapping[str, Slot],
    constants: Constants,
    threads: int,
) -> Kernel:
    """`protos` are the node's own, or its parts' if it is fused."""
    if node.parts:
        weights = dict.fromkeys(name for proto in protos for name in proto.input if name in graph.constants)
        protos = [*filter(None, map(constants.dequantiser, weights)), *protos]
    made = {name for proto in protos for name in proto.output}
    needed = [
        name for name in dict.fromkeys(name for proto in protos for name in proto.input) if name and name not in made
    ]
    stored = [name for name in needed if name not in slots and name in graph.constants and constants.is_stored(name)]
    inputs = {name: slots.get(name) or _outside(graph, name, constants) for name in needed if name not in stored}
    outputs = [slots[name] for name in node.outputs]
    # From known shapes, ONNX infers a row too many for some ceil_mode pools, and the runtime would insist on it.
    given = [described(slot.tensor, shaped=not node.attributes.get("ceil_mode")) for slot in inputs.values()]
    model = constants.small_model(protos, given, node.outputs, stored)
    # A kernel that ONNX Runtime makes by fusing, such as Gelu, need not be safe in place where its parts are.
    in_place = any(np.may_share_memory(slot.raw, outputs[0].raw) for slot in inputs.values()) if outputs else False
    session = open_session(model, constants.folder, threads, fuses=bool(node.parts) and not in_place)

    def through_copies() -> None:
        values = call(session, {name: slot.read() for name, slot in inputs.items()})
        for slot, value in zip(outputs, values, strict=True):
            slot.write(value)

    # Where only the run tells a shape, the kernel must be free to allocate its result.
    if not all(slot.is_plain for slot in (*inputs.values(), *outputs)) or node.op == "Optional":
        return through_copies
    binding = session.io_binding()
    for bind, own in ((binding.bind_input, inputs.values()), (binding.bind_output, outputs)):
        for slot in own:
            bind(slot.tensor.name, "cpu", 0, dtype_code(slot.tensor.dtype), slot.tensor.shape, slot.raw.ctypes.data)
    kernel = partial(session.run_with_iobinding, binding)
    vars(kernel)["slots"] = inputs  # the binding holds only addresses
    return kernel


def _outside(graph: Graph, name: str, constants: Constants) -> Slot:
    """A computed constant, in bytes of its own."""
    tensor = graph.tensor(name)
    value = constants.value(name)
    size = len(to_bytes(value)) if isinstance(value, np.ndarray) else tensor.bytes
    slot = Slot(tensor, aligned_bytes(size), [])
    slot.write(value)
    return slot
