"""What each version of each operator may overwrite, judged by ONNX Runtime's kernels."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import helper

import hmsched
from hmsched.graph import Node
from hmsched.graph.traits import Trait, having, late_inputs

from support import model

onnxruntime = pytest.importorskip("onnxruntime")

DTYPES = {"float": "float32", "double": "float64"} | {name: name for name in ("int32", "int64", "uint8", "bool")}
SHAPE = (3, 5, 67)  # long enough for a vector loop, with a remainder
ATTRIBUTES = {
    "Softmax": [{"axis": axis} for axis in range(3)],
    "BitShift": [{"direction": "LEFT"}],
    "Mod": [{"fmod": 1}],
    "Cast": [{"to": onnx.TensorProto.INT32}, {"to": onnx.TensorProto.DOUBLE}, {"to": onnx.TensorProto.INT8}],
}


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def input_shapes(schema):
    if schema.name == "BatchNormalization":
        return [[SHAPE, *[(5,)] * 4], [(1, 37), *[(37,)] * 4]]
    if schema.name == "Clip":
        return [[SHAPE, (), ()][: len(schema.inputs)]]
    count = 3 if schema.name in ("Max", "Min", "Sum") else len(schema.inputs)
    return itertools.product([SHAPE, (67,), ()], repeat=count)


def session_of(op, opset, dtypes, attributes):
    """None where ONNX Runtime has no such kernel."""
    inputs = [helper.make_tensor_value_info(name, code(dtype), None) for name, dtype in dtypes.items()]
    node = helper.make_node(op, list(dtypes), ["y"], **attributes)
    graph = helper.make_graph([node], "g", inputs, [onnx.ValueInfoProto(name="y")])
    proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    options = hmsched.run.session_options()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        return onnxruntime.InferenceSession(proto.SerializeToString(), options)
    except Exception:
        return None


def run_over(session, feeds, victim, like):
    """The result when it is written over the input `victim`."""
    feeds = {name: value.copy() for name, value in feeds.items()}
    binding = session.io_binding()
    for name, value in feeds.items():
        binding.bind_input(name, "cpu", 0, code(value.dtype), value.shape, value.ctypes.data)
    binding.bind_output("y", "cpu", 0, code(like.dtype), like.shape, feeds[victim].ctypes.data)
    session.run_with_iobinding(binding)
    return feeds[victim].reshape(-1).view(like.dtype).reshape(like.shape)


@pytest.mark.parametrize("op", sorted(having(Trait.OVERWRITES)))
def test_every_version_of_an_overwriter_gives_the_same_result_on_any_input_that_it_may_overwrite(op):
    rng, runs = np.random.default_rng(0), 0
    schemas = [
        schema for schema in onnx.defs.get_all_schemas_with_history() if (schema.domain, schema.name) == ("", op)
    ]
    for schema, dtype, attributes in itertools.product(schemas, DTYPES.values(), ATTRIBUTES.get(op, [{}])):
        all_shapes = list(input_shapes(schema))
        dtypes = {f"x{index}": dtype for index in range(len(all_shapes[0]))}
        if op == "Where":
            dtypes["x0"] = "bool"
        session = session_of(op, schema.since_version, dtypes, attributes)
        node = Node("n", op, tuple(dtypes), ("y",), tuple(dtypes), 0, version=schema.since_version)
        for shapes in all_shapes if session else []:
            feeds = {
                name: np.array(rng.random(shape) > 0.5 if dtype == "bool" else rng.uniform(1, 6, shape)).astype(dtype)
                for (name, dtype), shape in zip(dtypes.items(), shapes, strict=True)
            }
            try:
                expected = session.run(None, feeds)[0]
            except Exception:  # this version does not broadcast so
                continue
            for name, value in feeds.items():
                if name not in late_inputs(node) and (value.size, value.nbytes) == (expected.size, expected.nbytes):
                    found = run_over(session, feeds, name, expected)
                    np.testing.assert_array_equal(found, expected, f"{op}-{node.version} over {name}, {dtype}")
                    runs += 1
    assert runs


@pytest.mark.parametrize("op", ["Max", "Min"])
@pytest.mark.parametrize(("opset", "peak"), [(7, 192), (8, 128)])
def test_max_and_min_spare_their_second_input_before_opset_8(op, opset, peak):
    source = model(f"(float[16] a, float[16] b) => (float[16] y) {{ m = {op}(a, b) y = Add(m, a) }}", opset)
    plan = hmsched.plan(source)
    assert plan.peak_bytes == peak
    assert hmsched.verify(plan).passed
