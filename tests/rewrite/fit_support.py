"""What the tests of tiling and fitting share."""

import numpy as np
from onnx import helper, numpy_helper

from support import model


def feeds_for(graph):
    values = np.random.default_rng(0)
    tensors = (graph.tensors[name] for name in graph.inputs)
    return {
        t.name: (values.normal(size=t.shape) if "float" in t.dtype else values.integers(0, 4, t.shape)).astype(t.dtype)
        for t in tensors
    }


def assert_same_results(found, expected, about=None):
    assert list(found) == list(expected)
    for name, value in expected.items():
        assert found[name].shape == value.shape, about
        assert np.abs(found[name] - value.astype(float)).max() <= 1e-5 * max(1, np.abs(value).max()), about


def filled(text, opset=18):
    """A model whose inputs named `w...` become seeded weights, positive if they are named `wp...`."""
    result, values = model(text, opset), np.random.default_rng(1)
    for value in [value for value in result.graph.input if value.name.startswith("w")]:
        shape = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        array = values.uniform(0.02, 0.1, shape) if value.name.startswith("wp") else values.normal(size=shape)
        array = array if dtype.kind == "f" else values.integers(0, 50, shape)
        result.graph.initializer.append(numpy_helper.from_array(np.asarray(array, dtype), value.name))
        result.graph.input.remove(value)
    return result


CHAIN = """(float[1,4,32,32] x, float[16,4,3,3] w, float[16,1,3,3] wd, float[2,16,1,1] wo) => (float[1,2,32,32] y) {
    a = Conv<pads=[1,1,1,1]>(x, w)  b = Relu(a)  c = Conv<group=16, pads=[1,1,1,1]>(b, wd)  y = Conv(c, wo) }"""
