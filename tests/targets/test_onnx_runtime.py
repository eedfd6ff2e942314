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


@pytest.mark.parametrize(("step", "peak"), [("Relu(a)", 256), ("Add(a, a)", 512), ("Exp(a)", 512), ("Flatten(a)", 256)])
def test_only_the_runtimes_own_operators_share(step, peak):
    proto = model(f"(float[8,8] x) => (float[1,1] y) {{ a = Transpose(x) b = {step} y = ReduceSum(b) }}")
    assert hmsched.plan(proto, target="onnxruntime", io="external").peak_bytes == peak
