"""Which operators become one step under `--fuse`."""

import numpy as np
import pytest
from onnx import numpy_helper

import hmsched

from support import corpus_model, independent_faults, model, needs_shared, random_model

CONSTANTS = {
    "w": np.random.default_rng(0).normal(size=(4, 4, 3, 3)).astype("f"),
    "m": np.random.default_rng(1).normal(size=(8, 8)).astype("f"),
    "v": np.linspace(0.5, 1, 4, dtype="f"),
    "half": np.float32(0.5),
    "pads": np.array([0, 0, 1, 1, 0, 0, 1, 1]),
    "qw": np.random.default_rng(2).integers(-9, 9, (4, 4, 3, 3), np.int8),
    "qm": np.random.default_rng(3).integers(-99, 99, (8, 8), np.int8),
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
