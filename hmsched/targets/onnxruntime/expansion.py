"""The tensors between the kernels that ONNX Runtime makes of one operator."""

from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from hmsched.errors import Error
from hmsched.frozen import FrozenDict
from hmsched.graph import Graph, Node, Tensor, load
from hmsched.memory import Timeline, build_model
from hmsched.sched import file_order, reverse_post_order
from hmsched.targets.onnxruntime.casts import with_casts
from hmsched.targets.onnxruntime.kernels import functions_for, has_kernel, needs_function
from hmsched.targets.onnxruntime.sharing import KERNEL_SHARING


class _Operand(NamedTuple):
    """An input of a node, under a name that is the same for all nodes of its shape."""

    tensor: Tensor
    is_constant: bool
    values: tuple[Any, ...] | None


def expansion_bytes(graph: Graph, node: Node) -> int:
    """The most that a node's kernels hold at once, beyond its inputs and outputs."""
    if has_kernel(graph, node):
        return 0
    names = {name: f"input{number}" for number, name in enumerate(dict.fromkeys(filter(None, node.inputs)))}
    kernels = _function_body(graph, node, names) if needs_function(graph, node) else None
    # An input that no other node reads is freed once the last of the kernels has read it.
    kept = [name for name in node.reads if _may_outlive(graph, name)]
    if kernels is None:
        tensors = FrozenDict((name, graph.tensors[name]) for name in node.reads + node.outputs)
        kernels = replace(graph, nodes=(replace(node, after=()),), tensors=tensors, captured=(), inputs=node.reads)
        kernels = replace(kernels, outputs=(*node.outputs, *kept))
    else:
        kernels = replace(kernels, outputs=(*kernels.outputs, *(names[name] for name in kept)))
    kernels = with_casts(kernels)
    model = build_model(kernels, KERNEL_SHARING)
    # The runtime may sort a function's nodes depth first.
    peak = max(Timeline(model, order(model)).peak for order in (file_order, reverse_post_order))
    return max(0, peak - sum(graph.tensors[name].bytes for name in node.reads + node.outputs))


def _may_outlive(graph: Graph, name: str) -> bool:
    """Whether an input's bytes may be needed after its reader has run."""
    while name in graph.makers and len(graph.readers[name]) == 1 and name not in graph.output_set:
        source = KERNEL_SHARING.viewed(graph, graph.nodes[graph.makers[name]])
        if source is None:
            return False
        name = source
    return True


def _function_body(graph: Graph, node: Node, names: dict[str, str]) -> Graph | None:
    operands = tuple(
        _Operand(replace(graph.tensor(name), name=names[name]), name not in node.reads, graph.settings.get(name))
        for name in names
    )
    inputs = tuple(names.get(name, "") for name in node.inputs)
    return _inlined(node.op, node.version, tuple(node.attributes.items()), inputs, len(node.outputs), operands)


@lru_cache(maxsize=1024)
def _inlined(
    op: str,
    opset: int,
    attributes: tuple[tuple[str, Any], ...],
    inputs: tuple[str, ...],
    output_count: int,
    operands: tuple[_Operand, ...],
) -> Graph | None:
    """The graph of the function that defines an operator, if it has one that holds at this opset."""
    import onnx
    from onnx import helper, inliner

    from hmsched.graph.onnx.types import dtype_code

    if not _has_function(op, opset):
        return None
    outputs = [f"output{number}" for number in range(output_count)]
    node = helper.make_node(op, inputs, outputs, **dict(attributes))
    given = {name for name, _ in attributes}
    defaults = (item.default_value for item in onnx.defs.get_schema(op, opset).attributes.values())
    node.attribute.extend(default for default in defaults if default.name and default.name not in given)
    proto = helper.make_graph([node], op, [], [onnx.ValueInfoProto(name=name) for name in outputs])
    for tensor, is_constant, values in operands:
        code = dtype_code(tensor.dtype)
        stated = proto.value_info if is_constant else proto.input
        stated.append(helper.make_tensor_value_info(tensor.name, code, tensor.shape))
        if values is not None:
            proto.initializer.append(helper.make_tensor(tensor.name, code, tensor.shape, values))
        elif is_constant:  # only its size matters
            proto.initializer.add(name=tensor.name, data_type=code, dims=tensor.shape, data_location="EXTERNAL")
    model = helper.make_model(proto, opset_imports=[helper.make_opsetid("", opset)])
    functions = [("", kind) for kind in functions_for(operands[0].tensor.dtype) if _has_function(kind, opset)]
    try:
        return load(inliner.inline_selected_functions(model, functions, inline_schema_functions=True))
    except (Error, RuntimeError):  # its sizes depend on values that only a run tells
        return None


@lru_cache
def _has_function(op: str, opset: int) -> bool:
    """A function that was written for one opset holds at a later one until an operator in it changes."""
    from onnx import FunctionProto, defs

    if not defs.has(op, opset):
        return False
    schema: Any = defs.get_schema(op, opset)
    if any(version <= opset for version in schema.context_dependent_function_opset_versions):
        return True
    versions = [version for version in schema.function_opset_versions if version <= opset]
    if not versions:
        return False
    body = FunctionProto.FromString(schema.get_function_with_opset_version(max(versions)))
    return all(defs.get_schema(node.op_type, opset).since_version <= max(versions) for node in body.node)
