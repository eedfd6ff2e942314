"""Counting multiplications."""

import pytest

import hmsched
from hmsched.graph.specs import multiplications

from support import corpus_model, model, needs_shared

# Each count is the outputs times the terms of one, unless it says otherwise.
COUNTS = {
    "Conv": ("float[2,4,9,9] x, float[6,4,3,3] w", "Conv<strides=[2,2]>(x, w)", 2 * 6 * 4 * 4 * 4 * 9),
    "grouped": ("float[1,4,9] x, float[6,2,3] w", "Conv<group=2, dilations=[2]>(x, w)", 6 * 5 * 2 * 3),
    "depthwise": ("float[1,4,5,5,5] x, float[4,1,2,2,2] w", "Conv<group=4>(x, w)", 4 * 4**3 * 8),
    # Each input meets each tap of its group's filters.
    "ConvTranspose": ("float[1,4,5] x, float[4,3,2] w", "ConvTranspose<group=2, strides=[2]>(x, w)", 4 * 5 * 3 * 2),
    "ConvInteger": ("uint8[1,4,5] x, uint8[3,4,2] w", "ConvInteger(x, w)", 3 * 4 * 4 * 2),
    "QLinearConv": ("uint8[1,4,5] x, uint8[3,4,2] w, float s, uint8 z", "QLinearConv(x, s, z, w, s, z, s, z)", 12 * 8),
    "MatMul": ("float[2,1,3,5] x, float[4,5,7] w", "MatMul(x, w)", 2 * 4 * 3 * 7 * 5),
    "vectors": ("float[5] x", "MatMul(x, x)", 5),
    "Gemm": ("float[5,3] x, float[7,5] w", "Gemm<transA=1, transB=1>(x, w)", 3 * 7 * 5),
    "QLinearMatMul": ("uint8[3,5] x, uint8[5,7] w, float s, uint8 z", "QLinearMatMul(x, s, z, w, s, z, s, z)", 21 * 5),
    "Einsum": ("float[2,3,5] x, float[1,5,7] w", 'Einsum<equation="...ij, ...jk->...ik">(x, w)', 2 * 3 * 7 * 5),
    "Einsum of one": ("float[3,5] x", 'Einsum<equation="ij->j">(x)', 0),
    # Each weight is used once for each step and sequence.
    "LSTM": ("float[6,2,5] x, float[1,12,5] w, float[1,12,3] r", "LSTM<hidden_size=3>(x, w, r)", 12 * (60 + 36)),
    # Each pair of a query and a key has a score and a share of the value.
    "Attention": ("float[1,4,6,8] q, float[1,2,5,8] k", "Attention(q, k, k)", 4 * 6 * 5 * (8 + 8)),
    "narrow values": ("float[1,4,6,8] q, float[1,4,5,8] k, float[1,4,5,2] v", "Attention(q, k, v)", 4 * 6 * 5 * 10),
    "pointwise": ("float[3,5] x", "Mul(x, x)", 0),
    "pool": ("float[1,3,5] x", "AveragePool<kernel_shape=[2]>(x)", 0),
}


@pytest.mark.parametrize("name", COUNTS)
def test_an_operator_counts_the_terms_of_its_sums(name):
    inputs, call, expected = COUNTS[name]
    source = model(f"({inputs}) => (y) {{ y = {call} }}", 23)
    assert multiplications(hmsched.load(source)) == expected


def test_a_product_of_constants_counts_nothing():
    source = model("(float[2] x) => (y) <float[2,2] w = {1,2,3,4}> { v = MatMul(w, w)  y = MatMul(x, v) }")
    assert multiplications(hmsched.load(source)) == 4


def test_of_two_branches_the_costlier_counts():
    source = model("""(bool c, float[3,3] x) => (float[3,3] y) { y = If<
        then_branch = a () => (float[3,3] p) { p = MatMul(x, x) },
        else_branch = b () => (float[3,3] r) { q = MatMul(x, x)  r = MatMul(q, x) }>(c) }""")
    assert multiplications(hmsched.load(source)) == 2 * 27


def test_fusing_changes_no_count():
    source = model("(float[1,4,9] x, float[6,4,3] w) => (y) { a = Conv(x, w)  y = Relu(a) }")
    plan = hmsched.plan(source, fuse=True)
    assert len(plan.steps) == 1
    assert multiplications(plan.graph) == 6 * 7 * 12


@needs_shared
@pytest.mark.parametrize("name", ["mobilenet_v2", "mobilenet_v2_qdq", "mobilenet_v2_qoperator"])
def test_mobilenet_v2_does_its_300_million_however_it_is_quantised(name):
    path, dims = corpus_model(name)
    assert multiplications(hmsched.load(path, dims=dims)) == 300_774_272
