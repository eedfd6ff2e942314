"""The file that ONNX Runtime gets."""

from pathlib import Path

import onnx

from hmsched.graph import Graph
from hmsched.graph.onnx.files import write_model
from hmsched.graph.onnx.types import dtype_code
from hmsched.plans import Plan
from hmsched.plans.onnx_model import onnx_source, ordered_model


def write_onnx(plan: Plan, path: Path) -> None:
    model = ordered_model(plan)
    assert plan.graph is not None
    state_shapes(model.graph, plan.graph)
    write_model(model, path, onnx_source(plan).path)


def state_shapes(proto: onnx.GraphProto, graph: Graph) -> None:
    """ONNX Runtime works in place only where the file shows that two shapes are equal."""
    types = {
        name: onnx.helper.make_tensor_type_proto(dtype_code(tensor.dtype), None if tensor.bounded else tensor.shape)
        for name, tensor in graph.tensors.items()
        if not tensor.sequence
    }
    for value in (*proto.input, *proto.output):
        if value.name in types and value.type.HasField("tensor_type") and not graph.tensors[value.name].bounded:
            value.type.CopyFrom(types[value.name])
    optional = (name for node in proto.node if "Optional" in node.op_type for name in (*node.input, *node.output))
    stated = {*graph.inputs, *graph.outputs, *optional}
    del proto.value_info[:]
    proto.value_info.extend(onnx.helper.make_value_info(name, types[name]) for name in types if name not in stated)
