"""Training steps of random networks, judged in ONNX Runtime. HMSCHED_SEEDS=5000 runs more than the quick share."""

import os
import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import hmsched

import support
from random_onnx import assert_same_outputs, outline, random_network
from support import run_onnx

SEEDS = int(os.environ.get("HMSCHED_SEEDS", "120"))
FAIR_REFUSALS = "runtimes disagree|would not keep its result|no gradient|must not be negative|output_shape is smaller"


def with_weights(model, weights):
    changed = onnx.ModelProto()
    changed.CopyFrom(model)
    for tensor in changed.graph.initializer:
        if tensor.name in weights:
            tensor.CopyFrom(numpy_helper.from_array(weights[tensor.name].astype("f"), tensor.name))
    return changed


def slope_is_right(model, feeds, seeds, gradients, rng):
    """Whether the gradients foretell how the loss changes along a random direction.

    A long step crosses kinks and a short one drowns in rounding, so one length that agrees is enough.
    """
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    direction = {name: rng.normal(size=gradient.shape) for name, gradient in gradients.items()}
    foretold = sum(np.vdot(gradient, direction[name]) for name, gradient in gradients.items())
    scale = np.sqrt(sum(np.vdot(gradient, gradient) for gradient in gradients.values()))

    def loss(step):
        outputs = run_onnx(with_weights(model, {n: weights[n] + step * way for n, way in direction.items()}), feeds)
        return sum(np.vdot(outputs[name].astype(float), seed) for name, seed in seeds.items())

    centre, tolerance = loss(0), 3e-3 * scale + 1e-4
    for step in (1e-4, 1e-3, 3e-4, 3e-5, 1e-5):
        left, right = (centre - loss(-step)) / step, (loss(step) - centre) / step
        at_kink = step <= 1e-4 and min(left, right) - tolerance <= foretold <= max(left, right) + tolerance
        if at_kink or abs((left + right) / 2 - foretold) <= tolerance:
            return True
    return False


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_step_has_the_forward_result_and_the_true_gradients_or_is_refused_with_a_reason(seed):
    model, feeds = random_network(seed, depth=(1, 4), sizes=(6, 14))
    try:
        step = hmsched.backward(model)
    except hmsched.Error as error:
        assert re.search(FAIR_REFUSALS, str(error)), outline(model)
        return
    rng, expected = np.random.default_rng(seed), run_onnx(model, feeds)
    seeds = {name: rng.normal(size=value.shape).astype("f") for name, value in expected.items()}
    found = run_onnx(step, feeds | {f"{name}_grad": value for name, value in seeds.items()})
    assert_same_outputs(found, expected)
    gradients = {name.removesuffix("_grad"): value for name, value in found.items() if name not in expected}
    assert slope_is_right(model, feeds, seeds, gradients, rng), outline(model)


@pytest.mark.parametrize(
    ("layer", "reason"),
    [
        ('MaxPool<auto_pad="SAME_UPPER", kernel_shape=[3], dilations=[2]>(a)', "size of MaxPool .* dilations"),
        ('MaxPool<auto_pad="SAME_UPPER", kernel_shape=[1], strides=[4]>(a)', "padding, since its stride exceeds"),
        ('ConvTranspose<auto_pad="SAME_UPPER", strides=[2]>(a, w)', "size of ConvTranspose .* stride exceeds"),
        ("AveragePool<kernel_shape=[9], strides=[3], count_include_pad=1>(a)", "divisor"),
    ],
)
@pytest.mark.parametrize("batch", ["1", "batch"])
def test_a_layer_that_runtimes_disagree_on_is_refused_with_the_cause(layer, reason, batch):
    text = f"(float[{batch},1,8] x) => (float[?,?,?] y) <float[1,1,1] w = {{2}}> {{ a = Conv(x, w) y = {layer} }}"
    with pytest.raises(hmsched.Error, match=f"runtimes disagree on .*{reason}"):
        hmsched.backward(support.model(text, 19))
