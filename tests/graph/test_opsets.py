"""Raising an opset keeps the result or is refused, and sizes that runtimes disagree on are bounds."""

import copy
import os
from itertools import pairwise

import numpy as np
import onnx
import pytest

import hmsched
from hmsched.graph.onnx.opsets import CHANGES, NEWEST_OPSET, raise_opset

from random_onnx import assert_same_outputs, outline, random_network
from support import model, run_onnx

SEEDS = int(os.environ.get("HMSCHED_SEEDS", "100"))
X = np.random.default_rng(0).normal(size=(2, 4, 5, 5)).astype("f")
SCALES = "<float[4] s = {{1, 1, {}, {}}}>".format
BY_CHANNEL = "<float[4] c = {0.5, 1, 2, 3}>"
C = np.array([0.5, 1, 2, 3], "f").reshape(4, 1, 1)
REGIONS = "<float[1,4] r = {0.5, 0.5, 3, 4}, int64[1] i = {1}>"
IF = "<bool t = {1}> { y = If(t) <then_branch = a () => (float[] p) { p = Softmax(x) }, else_branch = b () => "


def old_model(text, opset):
    return model(f"(float[2,4,5,5] x) => (float[] y) {text}", opset)


def raised(source, opset):
    result = copy.deepcopy(source)
    raise_opset(result, hmsched.load(source), opset)
    assert result.opset_import[0].version == opset
    return result


@pytest.mark.parametrize("target", [13, NEWEST_OPSET])
@pytest.mark.parametrize(
    ("opset", "text"),
    [
        (7, "{ y = Upsample<scales=[1.0, 1.0, 1.7, 2.0]>(x) }"),
        (9, SCALES(2, 1.5) + '{ y = Upsample<mode="linear">(x, s) }'),
        (10, SCALES(0.6, 0.6) + "{ y = Resize(x, s) }"),
        (10, SCALES(0.6, 1.7) + "{ y = Resize(x, s) }"),
        (10, SCALES(0.6, 1.7) + '{ y = Resize<mode="linear">(x, s) }'),
        (
            11,
            SCALES(0.6, 1.7)
            + '{ y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor">(x, s, s) }',
        ),
        (10, '{ y = Pad<pads=[0,0,1,1,0,0,1,1], mode="edge", value=0.0>(x) }'),
        (10, "{ y = Pad<pads=[0,0,1,1,0,0,1,1], value=1.5>(x) }"),
        (10, "{ y = Clip<max=0.0>(x) }"),
        (10, "{ h = Cast<to=10>(x) c = Pad<pads=[0,0,0,1,0,0,0,0], value=2.0>(h) y = Cast<to=1>(c) }"),
        (9, "{ y = Slice<starts=[0, 1], ends=[1, 3]>(x) }"),
        (9, "{ y, i = TopK<k=2>(x) }"),
        (9, "{ y, mask = Dropout<ratio=0.3>(x) }"),
        (9, "<int64[1,1,1,1] i = {1}, float[1,1,1,1] u = {7}> { y = Scatter<axis=1>(x, i, u) }"),
        (8, BY_CHANNEL + "{ y = BatchNormalization<spatial=1>(x, c, c, c, c) }"),
        (11, "{ y = Softmax(x) }"),
        (11, "{ y = LogSoftmax<axis=-2>(x) }"),
        (11, "{ y = Hardmax<axis=2>(x) }"),
        (11, "{ y = Softmax<axis=3>(x) }"),
        (11, IF + "(float[] q) { q = Softmax<axis=2>(x) }> }"),
        (11, "{ a = ReduceSum<axes=[0]>(x) b = Squeeze<axes=[0]>(a) c = Unsqueeze<axes=[1]>(b) y = ReduceMax(c) }"),
        (11, "{ y = ReduceL2<axes=[1, -1], keepdims=0>(x) }"),
        (11, "{ a, y = Split<axis=1>(x) }"),
        (11, "{ a, y = Split<axis=1, split=[1, 3]>(x) }"),
        (10, REGIONS + "{ y = RoiAlign<output_height=2, output_width=2>(x, r, i) }"),
        (16, '<float[2,1,1,2] g = {0.1, 0.2, -0.3, 0.7}> { y = GridSample<mode="bicubic">(x, g) }'),
        (17, "<int64[1] a = {-1}> { u = Unsqueeze(x, a) y = DFT(u) }"),
        (18, "<float[2] s = {2, 3}> { y = GroupNormalization<num_groups=2>(x, s, s) }"),
    ],
)
def test_an_operator_whose_meaning_changed_keeps_its_result(opset, text, target):
    source = old_model(text, opset)
    target = 16 if "RoiAlign" in text else target  # ONNX Runtime has no kernel for its later version
    assert_same_outputs(run_onnx(raised(source, max(opset, target)), {"x": X}), run_onnx(source, {"x": X}), 1e-5)


@pytest.mark.parametrize(
    ("opset", "text", "expected"),
    [
        (6, BY_CHANNEL + "{ y = Mul<broadcast=1, axis=1>(x, c) }", X * C),
        (6, BY_CHANNEL + "{ y = PRelu(x, c) }", np.where(X < 0, X * C, X)),
        (6, BY_CHANNEL + "{ y = BatchNormalization<is_test=1, epsilon=0.0>(x, c, c, c, c) }", (X - C) * C**0.5 + C),
        (6, "{ y = Dropout<is_test=1>(x) }", X),
        (6, "{ y = Upsample<height_scale=2.0, width_scale=1.0>(x) }", X.repeat(2, 2)),
        (1, "{ y = Relu<consumed_inputs=[0]>(x) }", np.maximum(X, 0)),
        (1, "{ y = Concat(x, x) }", np.concatenate([X, X], 1)),
        (1, "{ y = Reshape<shape=[8, 25]>(x) }", X.reshape(8, 25)),
        (1, "{ y = Pad<paddings=[0,0,0,1,0,0,0,0]>(x) }", np.pad(X, [(0, 0)] * 3 + [(1, 0)])),
        (1, '{ y = Cast<to="FLOAT">(x) }', X),
        (1, "{ y = GlobalLpPool<p=2.0>(x) }", np.sqrt((X * X).sum((2, 3), keepdims=True))),
    ],
)
def test_a_node_that_is_too_old_for_onnx_runtime_gets_the_standards_result(opset, text, expected):
    assert_same_outputs(run_onnx(raised(old_model(text, opset), 16), {"x": X}), {"y": expected})


@pytest.mark.parametrize(
    ("opset", "text", "reason"),
    [
        (6, "{ y = Dropout(x) }", "training mode"),
        (9, "{ d, y = Dropout(x) }", "its mask is read"),
        (9, BY_CHANNEL + "{ y, a, b, d, e = BatchNormalization(x, c, c, c, c) }", "training mode"),
        (11, SCALES(2, 2) + '{ y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn">(x, s, s) }', "like"),
        (10, IF + "(float[] q) { q = Clip<min=0.0>(x) }> }", "never runs"),
    ],
)
def test_a_node_that_would_change_is_refused_with_the_reason(opset, text, reason):
    with pytest.raises(hmsched.Error, match=f"would not keep its result: .*{reason}.*\nExport the model for opset 16"):
        raised(old_model(text, opset), 16)


def test_every_attribute_that_was_removed_or_got_another_default_has_a_change():
    def defaults(schema):
        return {name: (formal.type, str(formal.default_value)) for name, formal in schema.attributes.items()}

    harmless = {("Clip", 6), ("Split", 2)}  # these wrote down the defaults that they already had
    schemas = [s for s in onnx.defs.get_all_schemas_with_history() if not s.domain and s.since_version <= NEWEST_OPSET]
    changed = {
        (new.name, new.since_version)
        for old, new in pairwise(sorted(schemas, key=lambda schema: (schema.name, schema.since_version)))
        if old.name == new.name
        and any(defaults(new).get(name) != was for name, was in defaults(old).items() if name != "consumed_inputs")
    }
    assert len(changed) > 40
    assert changed - harmless <= CHANGES.keys()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_network_keeps_its_result_in_a_later_opset(seed):
    source, feeds = random_network(seed, opsets=range(6, 13), depth=(1, 3))
    try:
        result = raised(source, [13, 16, NEWEST_OPSET][seed % 3])
    except hmsched.Error as error:
        assert "tf_half_pixel_for_nn" in str(error) or "spatial=0" in str(error)
    else:
        assert_same_outputs(run_onnx(result, feeds), run_onnx(source, feeds))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_each_size_in_a_random_network_is_onnx_runtimes_or_a_bound_on_it(seed):
    source, feeds = random_network(seed)
    graph = hmsched.load(source)
    del source.graph.output[:]
    source.graph.output.extend(onnx.ValueInfoProto(name=name) for name in graph.makers)
    for name, value in run_onnx(source, feeds).items():
        tensor = graph.tensors[name]
        fits = tensor.bounded and np.less_equal(value.shape, tensor.shape).all()
        assert fits or tensor.shape == value.shape, outline(source)


@pytest.mark.parametrize(
    ("layer", "size", "bounded"),
    [
        ('ConvTranspose<auto_pad="SAME_UPPER", strides=[2]>(x, one)', 32, True),
        ('ConvTranspose<auto_pad="SAME_UPPER", strides=[2], output_padding=[1]>(x, three)', 33, True),
        ('ConvTranspose<auto_pad="SAME_UPPER", strides=[2]>(x, three)', 32, False),
        ('MaxPool<auto_pad="SAME_LOWER", kernel_shape=[3], dilations=[2]>(x)', 16, True),
        ('MaxPool<auto_pad="SAME_LOWER", kernel_shape=[3]>(x)', 16, False),
    ],
)
def test_a_size_that_runtimes_disagree_on_is_bounded_and_noted(layer, size, bounded):
    weights = "<float[1,1,1] one = {2}, float[1,1,3] three = {1, 2, 3}>"
    plan = hmsched.plan(model(f"(float[1,1,16] x) => (float[?,?,?] y) {weights} {{ a = {layer} y = Relu(a) }}", 19))
    assert (plan.graph.tensors["y"].shape, plan.graph.tensors["y"].bounded) == ((1, 1, size), bounded)
    assert any("Runtimes disagree" in note for note in plan.notes) == bounded
    assert hmsched.verify(plan).passed
