"""A model in the form that the tiler works on: the same results, with fixed shapes and one output a node."""

from collections.abc import Iterable, Mapping
from math import prod

import numpy as np
import onnx
from onnx import helper, numpy_helper

from hmsched.errors import Error
from hmsched.graph import Graph, Node, Tensor
from hmsched.graph.onnx.structure import Entry, entries
from hmsched.graph.window import Span, windows
from hmsched.rewrite.tiling.editor import Editor, restate
from hmsched.rewrite.tiling.operators import can_slice
from hmsched.rewrite.tiling.sliding import explicit_padding

OLDEST_OPSET = 7
_TRUE_POOLS_OPSET = 22
_DIMS_RECORD = "hmsched.dims"


def prepared(model: onnx.ModelProto, graph: Graph, order: Iterable[int]) -> onnx.ModelProto:
    """`model`, which `graph` was read from, with the nodes at the positions in `order` first."""
    editor, steps = Editor(model), {node.position: node for node in graph.nodes}
    nodes = entries(model.graph)
    dequantisers = {
        node.outputs[0]: nodes[node.position].proto
        for node in graph.nodes
        if node.op == "DequantizeLinear" and not graph.tensors[node.outputs[0]].bounded
    }
    for entry in (nodes[position] for position in dict.fromkeys([*order, *range(len(nodes))])):
        step = steps.get(entry.position)
        if step and _is_plain_split(step, entry, graph) and entry.inputs[0] not in dequantisers:
            _split_into_slices(editor, graph, step)
            continue
        node = _without_shape_reading(entry, graph, step is None)
        # Each reader dequantises for itself: the floats then live for a moment, and runtimes can fuse them away.
        for name in dict.fromkeys(name for name in node.input if step and name in dequantisers):
            own = editor.add_like(dequantisers[name], dequantisers[name].input, editor.fresh(name))
            node.input[:] = [own if other == name else other for other in node.input]
        if step and step.attributes.get("ceil_mode") and editor.opset < _TRUE_POOLS_OPSET:
            _without_empty_windows(editor, graph, step, node)
        editor.nodes.append(node)
    _fix_shapes(editor.model, graph)
    return editor.finish(unread(graph))


def with_broadcasting(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model in the oldest opset whose operators broadcast by the rule that all later ones have."""
    from onnx import version_converter

    try:
        return version_converter.convert_version(model, OLDEST_OPSET)
    except Exception as error:  # onnx raises several unrelated types here
        raise Error(f"its opset cannot be raised to {OLDEST_OPSET}: {error}; export it for a newer one") from None


def unread(graph: Graph) -> list[str]:
    """Results that no step reads; their steps stay, as they do in a plan."""
    return [name for name in graph.makers if not graph.readers[name]]


def _is_plain_split(step: Node, entry: Entry, graph: Graph) -> bool:
    whole = step.kind == "Split" and len(step.outputs) == len(entry.outputs)
    return whole and all(can_slice(graph.tensors[name]) for name in step.outputs)


def _split_into_slices(editor: Editor, graph: Graph, node: Node) -> None:
    axis, start = node.attributes.get("axis", 0) % len(graph.tensor(node.inputs[0]).shape), 0
    for name in node.outputs:
        stop = start + graph.tensors[name].shape[axis]
        editor.add_slice(node.inputs[0], {axis: Span(start, stop)}, name)
        start = stop


def _without_empty_windows(editor: Editor, graph: Graph, step: Node, node: onnx.NodeProto) -> None:
    """Restate a pool that rounds up, so that ONNX infers the shape that it really makes.

    Older opsets count a last window that starts in the padding, which no kernel makes. ONNX Runtime plans its buffers
    by the inferred shapes, and fails once a piece, whose shape is stated outright, gets one of a miscounted size.
    """
    source = graph.tensor(step.inputs[0])
    if step.kind not in ("AveragePool", "LpPool", "MaxPool") or not can_slice(source):
        return
    sizes, counts = source.shape[2:], graph.tensors[step.outputs[0]].shape[2:]
    own = windows(step.attributes, sizes, step.attributes["kernel_shape"])
    rooms = [size + window.before + window.after - window.reach for window, size in zip(own, sizes, strict=True)]
    miscounted = [axis for axis, window in enumerate(own) if -(-rooms[axis] // window.stride) >= counts[axis]]
    if not miscounted:
        return
    if all(room // window.stride + 1 == count for room, window, count in zip(rooms, own, counts, strict=True)):
        restate(node, {"ceil_mode": None})
        return
    # Another axis needs the rounding, so these must end just where their last window does.
    kept: dict[int, Span] = {}
    for axis in miscounted:
        read = Span(0, int(own[axis].footprint(sizes[axis]).end(np.array(counts[axis]))))
        own[axis] = own[axis].narrowed(Span(0, counts[axis]), read)
        kept |= {axis + 2: read} if read.length < sizes[axis] else {}
    if kept:
        node.input[0] = editor.add_slice(node.input[0], kept, editor.fresh(source.name))
    restate(node, explicit_padding(own))


def _without_shape_reading(entry: Entry, graph: Graph, constant: bool) -> onnx.NodeProto:
    """A copy of the node, or its like that needs no tensor for its shape or type alone, since that may be cut up."""
    node = onnx.NodeProto()
    node.CopyFrom(entry.proto)
    if node.domain not in ("", "ai.onnx") or not entry.inputs or entry.inputs[-1] not in graph.tensors:
        return node
    tensor = graph.tensors[entry.inputs[-1]]
    if constant and node.op_type in ("Shape", "Size"):
        limits = {attribute.name: attribute.i for attribute in node.attribute}
        value = tensor.shape[limits.get("start") : limits.get("end")] if node.op_type == "Shape" else prod(tensor.shape)
        stored = numpy_helper.from_array(np.array(value, np.int64))
        return helper.make_node("Constant", [], node.output, node.name, value=stored)
    if node.op_type == "CastLike" and can_slice(tensor):
        return helper.make_node("Cast", node.input[:1], node.output, node.name, to=_element_type(tensor))
    return node


def _element_type(tensor: Tensor) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(tensor.dtype))


def _fix_shapes(model: onnx.ModelProto, graph: Graph) -> None:
    """Pieces are cut for one shape, so the file must promise no other."""
    own = model.graph
    foreign = {name for node in own.node if node.domain for name in node.output}  # only value_info may size these
    for index in reversed(range(len(own.value_info))):
        if own.value_info[index].name not in foreign and own.value_info[index].name != _DIMS_RECORD:
            del own.value_info[index]
    for value in (*own.input, *own.output, *own.value_info):
        tensor = graph.tensors.get(value.name)
        if tensor and not tensor.bounded and value.type.HasField("tensor_type"):
            value.type.CopyFrom(helper.make_tensor_type_proto(value.type.tensor_type.elem_type, tensor.shape))
    _record_dims(own, graph.dims)
    if model.ir_version < 4:  # which wants every constant listed as an input
        model.ir_version = 4
        for index in reversed(range(len(own.input))):
            if own.input[index].name not in graph.inputs:
                del own.input[index]


def _record_dims(graph: onnx.GraphProto, dims: Mapping[str, int]) -> None:
    """Keep the names known, so that the `--dim` flags of the original are not taken for mistyped ones."""
    if dims and all(value.name != _DIMS_RECORD for value in graph.value_info):
        graph.value_info.append(helper.make_tensor_value_info(_DIMS_RECORD, onnx.TensorProto.FLOAT, list(dims)))
