"""Seeded weights for a model whose own are absent."""

from math import prod
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from hmsched.errors import Error
from hmsched.graph.onnx.files import external_tensors
from hmsched.graph.onnx.parsing import all_nodes
from hmsched.graph.onnx.stored import external_path
from hmsched.graph.onnx.types import Array

_FAN_IN_FIRST = {"MatMul", "Attention", "FusedMatMul"}  # their weights are inputs by outputs
_POSITIVE = {  # inputs that are scales or variances
    "BatchNormalization": (1, 4),
    "LayerNormalization": (1,),
    "InstanceNormalization": (1,),
    "SkipLayerNormalization": (2,),
    "EmbedLayerNormalization": (5,),
    "DequantizeLinear": (1,),
    "QuantizeLinear": (1,),
    "QLinearConv": (1, 4, 6),
    "Mul": (0, 1),
    "Div": (1,),
}


def absent_weights(model: onnx.ModelProto, folder: Path | None) -> list[onnx.TensorProto]:
    """The tensors whose external data cannot be found."""

    def is_absent(tensor: onnx.TensorProto) -> bool:
        try:
            return not external_path(tensor, folder).is_file()
        except Error:
            return True

    return list(filter(is_absent, external_tensors(model)))


def with_random_weights(model: onnx.ModelProto, folder: Path | None) -> onnx.ModelProto:
    """A copy whose absent weights are random, at a scale that keeps the signal finite and alive through the layers."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    rng, uses = np.random.default_rng(0), _uses(result)
    for tensor in absent_weights(result, folder):
        array = _random(tensor, *uses.get(tensor.name, ("", 0)), rng)
        tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    return result


def _uses(model: onnx.ModelProto) -> dict[str, tuple[str, int]]:
    """The operator and input that each name feeds, seen through Identity; a scale's use wins over any other."""
    uses: dict[str, tuple[str, int]] = {}
    for node in reversed(list(all_nodes(model.graph.node))):
        for index, name in enumerate(node.input):
            use = uses.get(node.output[0], ("", 0)) if node.op_type == "Identity" else (node.op_type, index)
            if name not in uses or use[1] in _POSITIVE.get(use[0], ()):
                uses[name] = use
    return uses


def _random(tensor: onnx.TensorProto, op: str, index: int, rng: np.random.Generator) -> Array:
    dtype, shape = helper.tensor_dtype_to_np_dtype(tensor.data_type), tuple(tensor.dims)
    if dtype.name in ("int8", "uint8", "int4", "uint4"):
        middle, spread = (128, 40) if "8" in dtype.name else (8, 7)
        zero_point = middle if dtype.name.startswith("u") else 0
        return (rng.integers(-spread, spread + 1, shape) + zero_point).astype(dtype)
    if "float" not in dtype.name:  # indices, masks and integer biases: these values are valid for all
        return np.full(shape, dtype.kind == "b", dtype)
    if index in _POSITIVE.get(op, ()):
        return (rng.uniform(0.5, 1, shape) * (0.01 if "Linear" in op else 1)).astype(dtype)
    return (rng.standard_normal(shape, np.float32) * np.float32(_deviation(op, shape))).astype(dtype)


def _deviation(op: str, shape: tuple[int, ...]) -> float:
    if len(shape) < 2 or op == "Add":  # a bias
        return 0.05
    if op in ("Gather", "EmbedLayerNormalization"):  # a table
        return 0.5
    if op in _FAN_IN_FIRST:
        fan_in = shape[-2]
    elif op == "Gemm":
        fan_in = max(shape)
    else:
        fan_in = prod(shape[1:])
    return float(max(1, fan_in) ** -0.5)
