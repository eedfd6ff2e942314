"""Large embedded weights, left in the file's bytes so that no second copy of them is held."""

import numpy as np
import onnx

from hmsched.graph import Source
from hmsched.graph.onnx.parsing import parse_model
from hmsched.graph.onnx.stored import Stored, read_array, stored_bytes
from hmsched.graph.onnx.types import Array, dtype_name, numpy_dtype

_LARGE_BYTES = 4096
_IN_SOURCE = "hmsched.source_offset"  # as a key of external data: where in the model's own bytes the elements are


def is_large(tensor: Stored) -> bool:
    """Whether it is worth handing to the runtime as an array, and of a type that NumPy has."""
    if isinstance(tensor, onnx.SparseTensorProto) or tensor.data_type == onnx.TensorProto.STRING:
        return False
    return stored_bytes(tensor) >= _LARGE_BYTES and numpy_dtype(dtype_name(tensor.data_type)).isbuiltin == 1


def lean_model(source: Source) -> onnx.ModelProto:
    """The model, with an offset in place of each large weight. Only `weight_array` can read those."""
    model, start = parse_model(source), 0
    for tensor in _dense_tensors(model):
        if is_large(tensor) and len(raw := tensor.raw_data) == stored_bytes(tensor):
            offset = source.data.find(raw, start)
            offset = source.data.find(raw) if offset < 0 else offset
            if offset >= 0:  # a model in text form spells its weights out
                start = offset + len(raw)
                tensor.ClearField("raw_data")
                tensor.external_data.add(key=_IN_SOURCE, value=str(offset))
    return onnx.ModelProto.FromString(model.SerializeToString())  # protobuf frees bytes only with their message


def weight_array(tensor: Stored, source: Source) -> Array:
    for entry in tensor.external_data if isinstance(tensor, onnx.TensorProto) else ():
        if entry.key == _IN_SOURCE:
            assert isinstance(tensor, onnx.TensorProto)
            raw = np.frombuffer(source.data, np.uint8, stored_bytes(tensor), int(entry.value))
            return raw.view(numpy_dtype(dtype_name(tensor.data_type))).reshape(tuple(tensor.dims))
    return read_array(tensor, source.path and source.path.parent)


def _dense_tensors(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    """The initializers of the main graph, and its Constants. Other nodes go to the runtime as they are."""
    constants = (node for node in model.graph.node if node.op_type == "Constant")
    values = (attribute.t for node in constants for attribute in node.attribute if attribute.HasField("t"))
    return [*model.graph.initializer, *values]
