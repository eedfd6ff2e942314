"""Stating the planned shapes in the file: ONNX Runtime folds shapes, and works in place, only where it knows them."""

from collections.abc import Sequence

import onnx

from hmsched.graph import Graph, Node, ops
from hmsched.graph.onnx.parsing import subgraphs
from hmsched.graph.onnx.types import dtype_code
from hmsched.graph.specs import spec_of
from hmsched.plans import Plan, Step


def state_shapes(proto: onnx.GraphProto, plan: Plan) -> None:
    """The file stays as it is where the runtime would refuse it with the shapes, or draw wrong ones from them."""
    graph = plan.graph
    assert graph is not None
    # It checks every branch against the shapes. One that only an input's value rules out must stay for other values.
    if plan.input_values and _rules_out_a_branch(graph):
        return
    if any(_is_inferred_wrongly(graph, node) for node in graph.nodes):
        return
    _drop_dead_branches(proto, plan.steps)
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


def _rules_out_a_branch(graph: Graph) -> bool:
    has_one_branch = any(node.kind == "If" and len(node.bodies) == 1 for node in graph.nodes)
    return has_one_branch or any(_rules_out_a_branch(body) for node in graph.nodes for body in node.bodies)


def _is_inferred_wrongly(graph: Graph, node: Node) -> bool:
    """Before opset 22, ONNX counts a pool's last window even if it starts in the padding. The kernel does not."""
    if not node.attributes.get("ceil_mode") or node.version >= 22:
        return False
    pool = spec_of(graph, node)
    if not isinstance(pool, ops.Pool):
        return False
    for window, axis in zip(pool.windows, pool.spatial_axes, strict=True):
        last_end = (pool.y.shape[axis] - 1) * window.stride + window.reach
        if last_end < window.before + pool.x.shape[axis] + window.after:
            return True
    return False


def _drop_dead_branches(proto: onnx.GraphProto, steps: Sequence[Step]) -> None:
    """A branch that the planned shapes rule out becomes a copy of the other."""
    with_bodies = {step.outputs: step for step in steps if step.bodies}
    for node in proto.node:
        if step := with_bodies.get(tuple(filter(None, node.output))):
            bodies = dict(subgraphs(node))
            for body in step.bodies:
                _drop_dead_branches(bodies[body.name], body.steps)
            for dead in bodies.keys() - {body.name for body in step.bodies}:
                bodies[dead].CopyFrom(bodies[step.bodies[0].name])
