"""What a user can foresee of `fit`: a looser budget costs no more, and a miss comes with its reason."""

import onnxruntime
import pytest
from rewrite.fit_support import CHAIN, candidates_of, filled, profile_of, tiled

import hmsched

from support import ROOT, SHARED, needs_shared

FUSED = {"target": "tflm-cmsis-dsp", "fuse": True, "time_limit": 1}
# The first convolution's input is larger than anything behind it.
STEM = """(int8[1,3,48,48] x, int8[8,3,3,3] w, int8[8,1,3,3] wd, int8[2,8,1,1] wo, float wp) => (int8[1,2,24,24] y)
    <int8 z = {0}, float s = {40.0}> {
    a = DequantizeLinear(x, wp, z)  f = DequantizeLinear(w, wp)  b = Conv<pads=[0,0,1,1], strides=[2,2]>(a, f)
    q = QuantizeLinear(b, s, z)  c = DequantizeLinear(q, s, z)  g = DequantizeLinear(wd, wp)
    d = Conv<group=8, pads=[1,1,1,1]>(c, g)  r = QuantizeLinear(d, s, z)  e = DequantizeLinear(r, s, z)
    h = DequantizeLinear(wo, wp)  o = Conv(e, h)  y = QuantizeLinear(o, s, z) }"""
UPSCALE = """(float[1,4,8,8] x, float[4,4,3,3] w, float[1,4,3,3] wo) => (float[1,1,32,32] y)
    <float[4] s = {1, 1, 4, 4}> { a = Conv<pads=[1,1,1,1]>(x, w)
    b = Resize<mode="linear", coordinate_transformation_mode="align_corners">(a, , s)
    c = Softmax<axis=1>(b)  y = Conv<pads=[1,1,1,1]>(c, wo) }"""


def optimised(source, level, path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = level, 3
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(source, options)
    return path


def costs(source, budgets, **options):
    fits = [hmsched.fit(source, budget, **options) for budget in budgets]
    assert all(fit.fits for fit in fits)
    return [(fit.after.macs, fit.after.nodes) for fit in fits]


def test_a_looser_budget_never_gives_a_costlier_model():
    found = costs(filled(CHAIN), range(34_000, 130_000, 8_000), time_limit=1)
    assert len(set(found)) > 3
    assert found == sorted(found, reverse=True)


def test_a_fused_step_is_cut_though_its_input_is_the_peak():
    fit = hmsched.fit(filled(STEM), 9_600, **FUSED)
    assert fit.before.arena_bytes > 3 * 48 * 48 + 8 * 24 * 24
    assert fit.fits


@pytest.mark.parametrize(("target", "widest"), [("generic", 16), ("tflm-cmsis-dsp", 8)])
def test_the_target_decides_how_many_inputs_a_concat_may_have(target, widest):
    profile = profile_of(filled(CHAIN), target=target)
    nodes = tiled(profile, candidates_of(profile, 4, None, 1, 2, 16)[0]).graph.node
    assert max(len(node.input) for node in nodes if node.op_type == "Concat") == widest


def test_a_ram_limit_counts_the_pieces_of_weights():
    source = filled("""(float[16,64] x, float[64,512] w, float[512,64] wd) => (float[16,64] y) {
        a = MatMul(x, w)  b = Relu(a)  y = MatMul(b, wd) }""")
    by_ram = hmsched.fit(source, ram=26_000)
    assert by_ram.fits
    assert by_ram.plan.computed_constant_bytes == 0


def test_the_report_says_that_align_corners_is_why_a_resize_holds_the_size(command, saved):
    result = command("fit", saved(filled(UPSCALE)), "--budget", "8k", "--time-limit", "0.3")
    assert result.status == 1
    assert "cannot run in pieces, since under align_corners" in result.out


def test_a_size_that_runtimes_disagree_on_is_not_cut():
    source = filled("""(float[1,2,16,16] x, float[2,8,1,1] w, float[1,8,1,1] wo) => (y) {
        a = ConvTranspose<auto_pad="SAME_UPPER", strides=[2,2]>(x, w)  y = Conv(a, wo) }""")
    fit = hmsched.fit(source, 20_000)
    assert (fit.fits, fit.after) == (False, fit.before)


def test_a_model_that_onnx_runtime_has_fused_fits_as_the_original_does(tmp_path):
    level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    path = optimised(ROOT / "models" / "mobilenet_v2.onnx", level, tmp_path / "fused.onnx")
    assert "FusedConv" in {node.op for node in hmsched.load(path).nodes}
    fit = hmsched.fit(path, "192KiB", time_limit=1)
    assert fit.fits
    assert hmsched.verify(fit.model, against=path, time_limit=0.1)


def test_a_convolution_in_onnx_runtimes_blocks_is_named_with_the_cure(tmp_path):
    level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    path = optimised(filled(CHAIN).SerializeToString(), level, tmp_path / "blocked.onnx")
    if not any("nchwc" in node.domain for node in hmsched.load(path).nodes):
        pytest.skip("ONNX Runtime has no blocked layout on this processor")
    fit = hmsched.fit(path, "48KiB", time_limit=1)
    assert not fit.fits
    assert "ORT_ENABLE_EXTENDED" in fit.obstacles[0]


@needs_shared
@pytest.mark.parametrize(("name", "budgets"), [("resnet8", ("28KiB", "34KiB")), ("person_detect", ("32KiB", "36KiB"))])
def test_a_looser_budget_costs_less_for_real_quantised_models(name, budgets):
    tight, loose = costs(SHARED / "faults" / f"{name}_qdq.onnx", budgets, **FUSED)
    assert loose < tight
