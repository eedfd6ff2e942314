"""`--target onnxruntime` against that runtime's profiler."""

import pytest

import hmsched
from benchmarks.profiling import profiled
from hmsched.run.samples import seeded_inputs

from support import ROOT, model


@pytest.mark.parametrize("name", ["darts", "nasnet", "randwire", "mobilenet_v2"])
def test_the_runtime_follows_the_written_order_and_needs_the_planned_peak(name, tmp_path):
    source = ROOT / "models" / f"{name}.onnx"
    plan = hmsched.plan(source, target="onnxruntime", io="external", time_limit=3)
    hmsched.save(plan, tmp_path / "ordered.onnx")
    profile = profiled(tmp_path / "ordered.onnx", seeded_inputs(plan.graph))
    assert profile.order == [step.name for step in plan.steps]
    assert profile.peak_bytes == plan.peak_bytes <= profiled(source, seeded_inputs(plan.graph), False).peak_bytes


@pytest.mark.parametrize("step", ["Relu(c)", "HardSwish(c)", "Mish(c)"])
def test_the_planned_peak_holds_where_the_file_has_symbolic_shapes(step, tmp_path):
    body = f"a = Transpose(x) s = Shape(x) c = Reshape(a, s) b = {step} y = ReduceSum(b)"
    proto = model(f"(float[h,w] x) => (float[1,1] y) {{ {body} }}")
    plan = hmsched.plan(proto, dims={"h": 64, "w": 96}, target="onnxruntime", io="external")
    hmsched.save(plan, tmp_path / "ordered.onnx")
    measured = profiled(tmp_path / "ordered.onnx", seeded_inputs(plan.graph)).peak_bytes
    assert plan.peak_bytes <= measured <= plan.peak_bytes + plan.computed_constant_bytes + 4


@pytest.mark.parametrize(("step", "peak"), [("Relu(a)", 256), ("Add(a, a)", 512), ("Exp(a)", 512), ("Flatten(a)", 256)])
def test_only_the_runtimes_own_operators_share(step, peak):
    proto = model(f"(float[8,8] x) => (float[1,1] y) {{ a = Transpose(x) b = {step} y = ReduceSum(b) }}")
    assert hmsched.plan(proto, target="onnxruntime", io="external").peak_bytes == peak
