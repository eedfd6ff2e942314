"""Recomputation: the same results in fewer bytes, the cheapest repeats, and what is never repeated."""

import json
import random
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from rewrite.fit_support import version_of, written

import hmsched
from hmsched.graph.specs import multiplications
from hmsched.rewrite.recompute.rewriting import recomputed, search_for
from hmsched.rewrite.versions import Limits
from hmsched.run import session_options

from support import corpus_model, model, needs_shared, random_model, run_onnx

ROWS = 64
UNIT = ROWS * 256 * 4  # the bytes of a wide tensor


def shrunk(source, budget=None, extra_macs=10**12, **options):
    """The model with repeats, or None, and its plan; without the tiling that `fit` tries as well."""
    start, limits = version_of(source, **options), budget and Limits(budget)
    is_over = not (limits and start.fits(limits))
    versions = recomputed(start, limits, start.multiplications + extra_macs, must_fit=False) if is_over else ()
    best = min([start, *versions], key=lambda version: version.arena_bytes)
    result = None if best is start else written(best.graph)
    return result, hmsched.plan(result or source, **{"scheduler": "file", "allocator": "greedy", **options})


def weighted(text, **shapes):
    source, rng = model(text), np.random.default_rng(0)
    arrays = {name: rng.normal(0, shape[0] ** -0.5, shape).astype("f") for name, shape in shapes.items()}
    source.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
    return source


def long_skip(making, ending="y = Add(d, skip)", middle=""):
    """A wide tensor that is read at the start and at the end, with the peak in between."""
    text = f"""(float[{ROWS},4] x) => (float[{ROWS},256] y) {{ {making}
        a = MatMul(skip, down) b = MatMul(a, up) {middle} t = Transpose(b) u = Transpose(t) c = MatMul(u, down)
        d = MatMul(c, wide) {ending} }}"""
    return weighted(text, wide=(4, 256), down=(256, 4), up=(4, 256))


def operators(source):
    return Counter(node.op_type for node in source.graph.node)


def assert_same_results(source, result):
    graph, rng = hmsched.load(source), np.random.default_rng(0)
    feeds = {name: rng.normal(size=graph.tensors[name].shape).astype("f") for name in graph.inputs}
    onnx.checker.check_model(result, full_check=True)
    expected, found = run_onnx(source, feeds), run_onnx(result, feeds)
    assert list(found) == list(expected)
    for name in expected:
        np.testing.assert_array_equal(found[name], expected[name])


def test_a_long_lived_tensor_of_a_forward_model_is_made_again_before_its_late_reader():
    source = long_skip("skip = MatMul(x, wide)")
    result, plan = shrunk(source)
    assert (hmsched.plan(source).arena_bytes // UNIT, plan.arena_bytes // UNIT) == (3, 2)
    assert operators(result) - operators(source) == {"MatMul": 1}
    assert_same_results(source, result)


def test_nothing_is_repeated_within_the_budget_or_beyond_the_multiplications_allowed():
    source, cost = long_skip("skip = MatMul(x, wide)"), ROWS * 4 * 256
    assert shrunk(source, budget=4 * UNIT)[0] is None
    assert shrunk(source, extra_macs=cost - 1)[0] is None
    assert shrunk(source, extra_macs=cost)[0]


@pytest.mark.parametrize(("first", "second"), [(4, 16), (16, 4)])
def test_of_two_equal_tensors_the_cheaper_is_made_again(first, second):
    text = f"""(float[{ROWS},{first}] x, float[{ROWS},{second}] z) => (float[{ROWS},256] y) {{
        p = MatMul(x, v) q = MatMul(z, w) s = Add(p, q) a = MatMul(s, down) b = MatMul(a, up) t = Transpose(b)
        u = Transpose(t) c = MatMul(u, down) d = MatMul(c, up) y = Sum(d, p, q) }}"""
    source = weighted(text, v=(first, 256), w=(second, 256), down=(256, 4), up=(4, 256))
    _, plan = shrunk(source, budget=7 * UNIT // 2)
    assert plan.arena_bytes <= 7 * UNIT // 2
    assert multiplications(plan.graph) - multiplications(hmsched.load(source)) == ROWS * 4 * 256


RANDOM = {
    "RandomNormal": f"skip = RandomNormal<shape=[{ROWS},256]>()",
    "RandomUniform": f"skip = RandomUniform<shape=[{ROWS},256],seed=1.0>()",
    "RandomNormalLike": "m = MatMul(x, wide) skip = RandomNormalLike(m)",
    "RandomUniformLike": "m = MatMul(x, wide) skip = RandomUniformLike(m)",
    "Bernoulli": "m = MatMul(x, wide) s = Sigmoid(m) skip = Bernoulli(s)",
    "Multinomial": "m = Multinomial<sample_size=256>(x) skip = Cast<to=1>(m)",
    "Dropout": "m = MatMul(x, wide) on = Constant<value = bool {1}>() skip = Dropout(m, , on)",
    "If": f"""m = ReduceSum<keepdims=0>(x) yes = Cast<to=9>(m) skip = If(yes) <
        then_branch = one () => (float[{ROWS},256] r) {{ r = RandomNormal<shape=[{ROWS},256]>() }},
        else_branch = two () => (float[{ROWS},256] s) {{ s = MatMul(x, wide) }}>""",
}


@pytest.mark.parametrize("kind", RANDOM)
def test_a_random_operator_is_never_repeated(kind):
    result, plan = shrunk(long_skip(RANDOM[kind]))
    assert (result, plan.arena_bytes // UNIT) == (None, 3)


@pytest.mark.parametrize("kind", ["RandomNormalLike", "Dropout"])
def test_fit_leaves_one_draw_whatever_else_it_rewrites(kind):
    assert operators(hmsched.fit(long_skip(RANDOM[kind]), max_extra=500, time_limit=0.1).model)[kind] == 1


def test_a_dropout_that_is_switched_off_may_be_repeated():
    assert operators(shrunk(long_skip("m = MatMul(x, wide) skip = Dropout(m)"))[0])["Dropout"] == 2


def test_what_follows_from_a_random_draw_is_made_again_from_that_same_draw():
    result, _ = shrunk(long_skip("r = RandomNormalLike(x) skip = MatMul(r, wide)"))
    draws = [node.output[0] for node in result.graph.node if node.op_type == "RandomNormalLike"]
    assert draws == ["r"]
    assert sum("r" in node.input for node in result.graph.node) == 2


def test_an_operator_of_an_unknown_domain_is_never_repeated():
    source = long_skip("skip = custom.Counter(x)")
    source.graph.value_info.append(onnx.helper.make_tensor_value_info("skip", onnx.TensorProto.FLOAT, [ROWS, 256]))
    assert shrunk(source)[0] is None


def test_a_late_reader_inside_a_branch_reads_the_copy():
    ending = f"""m = ReduceSum<keepdims=0>(d) yes = Cast<to=9>(m) y = If(yes) <
        then_branch = one () => (float[{ROWS},256] r) {{ r = Neg(skip) }},
        else_branch = two () => (float[{ROWS},256] s) {{ s = Abs(skip) }}>"""
    source = long_skip("skip = MatMul(x, wide)", ending, middle="both = Concat<axis=0>(b, b)")
    result, plan = shrunk(source)
    assert plan.arena_bytes < shrunk(source, extra_macs=0)[1].arena_bytes
    assert_same_results(source, result)


def test_a_default_session_merges_the_copies_and_session_options_prevents_it(tmp_path):
    source = long_skip("skip = MatMul(x, wide)")
    result, _ = shrunk(source)

    def kernels_run(options):
        options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
        session = onnxruntime.InferenceSession(result.SerializeToString(), options)
        session.run(None, {"x": np.ones((ROWS, 4), "f")})
        events = json.loads(Path(session.end_profiling()).read_text(encoding="utf-8"))
        return [event["args"]["op_name"] for event in events if event["name"].endswith("_kernel_time")]

    ran = kernels_run(session_options())
    assert ran == [node.op_type for node in result.graph.node]
    merged = kernels_run(onnxruntime.SessionOptions())
    assert sum(kind.endswith(("MatMul", "Gemm")) for kind in merged) == ran.count("MatMul") - 1


@pytest.mark.parametrize("seed", range(40))
def test_a_random_graph_keeps_its_results_within_the_multiplications_allowed(seed):
    rng, source = random.Random(seed), random_model(seed, 16)
    if seed % 4:
        with suppress(hmsched.Error):  # some have no weight to train
            source = hmsched.backward(source, sgd=rng.choice([None, 0.1]))
    options = {"reuse": rng.choice(["inplace", "none"]), "io": rng.choice(["shared", "kept", "external"]), "align": 4}
    before = hmsched.plan(source, scheduler="file", allocator="greedy", **options)
    macs = multiplications(before.graph)
    result, plan = shrunk(source, rng.choice([None, before.arena_bytes * 9 // 10]), macs // 4, **options)
    assert plan.arena_bytes <= before.arena_bytes
    assert multiplications(plan.graph) <= macs + macs // 4
    assert plan.state == before.state
    assert_same_results(source, result or source)


@needs_shared
def test_mobilenet_v2_trains_at_batch_8_in_135_million_bytes():
    step = hmsched.backward(corpus_model("mobilenet_v2")[0], dims={"batch": 8})
    macs = multiplications(hmsched.load(step))
    _, plan = shrunk(step, 135_000_000, macs * 35 // 100, allocator="best")
    assert plan.arena_bytes <= 135_000_000
    assert multiplications(plan.graph) < macs * 1.04


@needs_shared
def test_moves_that_undo_each_other_do_not_stop_the_search(monkeypatch):
    monkeypatch.setattr("hmsched.rewrite.recompute.search._EFFORT", 500_000)  # less polishing
    step = hmsched.backward(corpus_model("resnet50")[0], dims={"batch": 8})
    start = version_of(step)
    assert search_for(start, start.multiplications * 35 // 100).cheapest(160_000_000).peak <= 160_000_000
