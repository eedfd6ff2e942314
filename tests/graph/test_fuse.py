"""Which operators become one step under `--fuse`."""

import re

import numpy as np
import pytest
from onnx import numpy_helper

import hmsched

from support import SHARED, corpus_model, independent_faults, model, needs_shared, random_model

CONSTANTS = {
    "w": np.random.default_rng(0).normal(size=(4, 4, 3, 3)).astype("f"),
    "m": np.random.default_rng(1).normal(size=(8, 8)).astype("f"),
    "v": np.linspace(0.5, 1, 4, dtype="f"),
    "half": np.float32(0.5),
    "pads": np.array([0, 0, 1, 1, 0, 0, 1, 1]),
    "qw": np.random.default_rng(2).integers(-9, 9, (4, 4, 3, 3), np.int8),
    "qm": np.random.default_rng(3).integers(-99, 99, (8, 8), np.int8),
    "twice": np.float32([1, 1, 2, 2]),
    "one": np.array([1]),
    "three": np.array([3]),
    "zero": np.uint8(128),
    "scale": np.float32(0.05),
}
CONV = "Conv<pads=[1,1,1,1]>"
PATTERNS = {
    f"a = {CONV}(x, w, v) b = BatchNormalization(a, v, v, v, v) c = Add(b, x) y = Relu(c)": ["Conv"],
    f"a = {CONV}(x, w) s = Sigmoid(a) y = Mul(a, s)": ["Conv"],
    f"a = {CONV}(x, w) y = HardSwish(a)": ["Conv"],
    "a = MatMul(x, m) b = Div(a, half) c = Erf(b) d = Add(c, half) e = Mul(a, d) y = Mul(e, half)": ["MatMul"],
    "f = DequantizeLinear(qm, scale) a = MatMul(x, f) y = Relu(a)": ["MatMul"],
    "a = Pad(x, pads) b = Conv(a, w) y = Tanh(b)": ["Conv"],
    'a = Pad<mode="reflect">(x, pads) y = Conv(a, w)': ["Pad", "Conv"],
    "a = Exp(x) b = Neg(a) y = Mul(b, a)": ["Exp"],
    f"a = {CONV}(x, w) y = {CONV}(a, w)": ["Conv", "Conv"],
    f"a = {CONV}(x, w) y = Softmax(a)": ["Conv", "Softmax"],
    f"a = {CONV}(x, w) b = Relu(a) c = Softmax(a) y = MatMul(b, c)": ["Conv", "Relu", "Softmax", "MatMul"],
    f"""q = QuantizeLinear(x, scale, zero) a = DequantizeLinear(q, scale, zero) f = DequantizeLinear(qw, scale)
        b = {CONV}(a, f) r = QuantizeLinear(b, scale, zero) y = Transpose(r)""": [
        "QuantizeLinear",
        "Conv",
        "Transpose",
    ],
}


def network(body):
    proto = model(f"(float[1,4,8,8] x) => (y) {{ {body} }}")
    proto.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), name) for name, v in CONSTANTS.items())
    return proto


@pytest.mark.parametrize("body", PATTERNS, ids=range(len(PATTERNS)))
def test_a_pattern_is_one_step_whose_inner_tensors_take_no_arena(body):
    plan = hmsched.plan(network(body), fuse=True, scheduler="file", reuse="none")
    assert [step.op for step in plan.steps] == PATTERNS[body]
    assert not {name for step in plan.steps for name in step.fused} & set(plan.offsets)
    assert "assume a runtime with fused kernels" in hmsched.report(plan)
    assert hmsched.verify(plan)
    assert hmsched.verify(network(body), fuse=True)


def test_a_step_that_would_make_a_state_while_reading_it_stays_apart():
    text = """(float[4,4] x, float[4,4] h) => (float[4,4] new) {
        a = MatMul(x, x)  b = Relu(a)  c = MatMul(h, b)  new = Tanh(c) }"""
    plan = hmsched.plan(model(text), fuse=True, state={"new": "h"})
    assert [(step.op, step.fused) for step in plan.steps] == [("MatMul", ("a",)), ("MatMul", ()), ("Tanh", ())]
    assert hmsched.verify(plan)


def test_cmsis_fuses_only_integer_kernels():
    plan = hmsched.plan(network("a = MatMul(x, m) y = Tanh(a)"), fuse=True, target="tflm-cmsis-dsp")
    assert len(plan.steps) == 2


@pytest.mark.parametrize("batch", range(4))
def test_fusing_never_raises_the_arena(batch):
    for seed in range(25 * batch, 25 * batch + 25):
        graph = hmsched.load(random_model(seed, 16))
        assert hmsched.plan(graph, fuse=True).arena_bytes <= hmsched.plan(graph).arena_bytes


@needs_shared
@pytest.mark.parametrize(("name", "arena"), [("efficientnet_b0", 6_021_120), ("mobilenet_v2_qdq", 1_505_280)])
def test_fusing_lowers_real_networks(name, arena):
    path, dims = corpus_model(name)
    plan = hmsched.plan(path, dims=dims, fuse=True)
    assert plan.arena_bytes <= arena
    assert not independent_faults(path, plan)


def quantised(body, inputs="uint8[1,4,8,8] x", outputs="y"):
    """`DQ(a)` and `Q(a)` in the text stand for the two conversions at one scale."""
    body = re.sub(r"\bDQ\((\w+)\)", r"DequantizeLinear(\1, scale, zero)", body)
    body = re.sub(r"\bQ\((\w+)\)", r"QuantizeLinear(\1, scale, zero)", body)
    proto = model(f"({inputs}) => ({outputs}) {{ {body} }}")
    proto.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), name) for name, v in CONSTANTS.items())
    return proto


def steps_of(plan):
    return [step.op for step in plan.steps]


@pytest.mark.parametrize("target", ["generic", "tflm-cmsis-dsp"])
@pytest.mark.parametrize(
    "operator",
    [
        "Sub(a, half)",
        "Div(a, half)",
        "Tanh(a)",
        "HardSwish(a)",
        "PRelu(a, half)",
        "Pad(a, pads)",
        'Resize(a, "", twice)',
        "Slice(a, one, three, one)",
        "ReduceMean(a)",
        "Gather<axis=1>(a, one)",
        "DepthToSpace<blocksize=2>(a)",
    ],
)
def test_an_operator_between_dequantise_and_quantise_is_one_integer_step(operator, target, tmp_path):
    proto = quantised(f"a = DQ(x) b = {operator} y = Q(b)")
    plan = hmsched.plan(proto, fuse=True, target=target)
    assert steps_of(plan) == [re.match(r"\w+", operator)[0]]
    assert {tensor.dtype for tensor in plan.tensors} == {"uint8"}
    hmsched.save(plan, tmp_path / "plan.json")
    stored = hmsched.load_plan(tmp_path / "plan.json", proto)
    assert stored.steps[0].node.op == plan.steps[0].op
    assert hmsched.verify(stored)


def test_an_operator_that_microcontrollers_have_no_integer_kernel_for_stays_float():
    proto = quantised("a = DQ(x) b = InstanceNormalization(a, v, v) y = Q(b)")
    assert len(hmsched.plan(proto, fuse=True, target="tflm-cmsis-dsp").steps) == 3
    assert len(hmsched.plan(proto, fuse=True).steps) == 1


def test_a_split_fuses_with_the_quantiser_of_each_part(tmp_path):
    body = "a = DQ(x) b, c = Split<axis=1, num_outputs=2>(a) r = Q(c) y = Transpose(r) z = Q(b)"
    proto = quantised(body, outputs="y, z")
    plan = hmsched.plan(proto, fuse=True)
    assert [(step.op, step.outputs) for step in plan.steps] == [("Split", ("z", "r")), ("Transpose", ("y",))]
    hmsched.save(plan, tmp_path / "plan.json")
    assert hmsched.verify(proto, plan=tmp_path / "plan.json")


@pytest.mark.parametrize(
    ("reader", "steps"),
    [
        ("s = Shape(a) z = Reshape(y, s)", ["Conv", "Reshape"]),
        ("b = DQ(y) s = Shape(a) e = Reshape(b, s) z = Q(e)", ["Conv", "Reshape"]),
        ("z = ArgMax(a)", ["DequantizeLinear", "Conv", "ArgMax"]),
    ],
)
def test_another_use_of_a_dequantised_tensor_does_not_block_fusion(reader, steps, tmp_path):
    proto = quantised(f"a = DQ(x) f = DequantizeLinear(qw, scale) c = {CONV}(a, f) y = Q(c) {reader}", outputs="y, z")
    plan = hmsched.plan(proto, fuse=True, scheduler="file", target="tflm-cmsis-dsp")
    assert steps_of(plan) == steps
    hmsched.save(plan, tmp_path / "plan.json")
    assert hmsched.verify(proto, plan=tmp_path / "plan.json")
    hmsched.save(plan, tmp_path / "ordered.onnx")
    assert hmsched.verify(tmp_path / "ordered.onnx")


def test_a_shape_that_is_needed_before_any_integer_kernel_has_run_keeps_its_tensor():
    proto = quantised("a = DQ(x) s = Shape(a) r = Reshape(x, s) b = DQ(r) c = Add(a, b) y = Q(c)")
    plan = hmsched.plan(proto, fuse=True, target="tflm-cmsis-dsp")
    assert steps_of(plan) == ["DequantizeLinear", "Reshape", "Add"]
    assert hmsched.verify(plan)


@pytest.mark.parametrize(
    ("weights", "rest", "computed"),
    [
        ("f = DequantizeLinear(qm, scale)", "z = Identity(y)", 0),
        ("t = DequantizeLinear(qm, scale) f = Transpose(t)", "z = Identity(y)", 64),
        ("t = Q(m) f = DQ(t)", "z = Identity(y)", 64),
        ("f = DequantizeLinear(qm, scale)", "e = DQ(y) z = MatMul(e, f)", 256),
    ],
)
def test_weights_count_as_floats_only_where_a_float_kernel_reads_them(weights, rest, computed):
    proto = quantised(f"a = DQ(x) {weights} b = MatMul(a, f) y = Q(b) {rest}", outputs="z")
    assert hmsched.plan(proto, fuse=True).computed_constant_bytes == computed


def test_a_chain_through_several_integer_kernels_needs_no_tensor_between_them():
    proto = quantised("a = DQ(x) b = Tanh(a) q = Q(b) c = DQ(q) d = Sub(a, c) y = Q(d)")
    assert hmsched.plan(proto, fuse=True).arena_bytes == 512


def test_the_report_puts_fusions_saving_down_to_fusion():
    plan = hmsched.plan(quantised(f"a = DQ(x) f = DequantizeLinear(qw, scale) b = {CONV}(a, f) y = Q(b)"), fuse=True)
    assert "Fusion saves 75.0%: unfused, the arena is 2,048 bytes" in hmsched.report(plan)
    assert "the same as the file's order" in hmsched.report(plan)


@needs_shared
def test_every_convolution_of_a_quantised_detector_fuses():
    path = SHARED / "exports" / "yolo_qdq.onnx"
    plan = hmsched.plan(path, dims={"height": 640, "width": 640}, fuse=True, time_limit=1)
    assert sum(step.op == "Conv" and bool(step.fused) for step in plan.steps) == 64
    assert not independent_faults(path, plan)


def test_an_integer_kernel_may_have_a_size_that_is_only_bounded():
    proto = quantised("a = DQ(x) b = Slice(a, one, end, one) y = Q(b)", inputs="uint8[1,4,8,8] x, int64[1] end")
    plan = hmsched.plan(proto, fuse=True)
    assert steps_of(plan) == ["Slice"]
    assert hmsched.verify(plan, input_data={"end": np.array([3])})
