"""An operator means the same whichever format, opset or spelling it comes in."""

import pickle
from math import inf

import numpy as np
import onnx
import pytest

import hmsched
from hmsched.graph import ops
from hmsched.graph.core import Quantisation
from hmsched.graph.specs import quantisation_of, spec_of
from hmsched.graph.window import Window

from support import model
from tflite_files import Net, build

SCALES = "float s = {0.5}, int8 z = {3}, float[2] ws = {0.25, 0.125}, int8[2] wz = {0, 0}"
WEIGHTS = "[2,1,3,3] w = {" + ",".join("1" * 18) + "}"
WINDOW = "strides=[2,2], pads=[0,0,1,1]"
ONNX_CONVOLUTIONS = {
    "Conv": f"(float[1,1,8,8] x) => (y) <float{WEIGHTS}> {{ y = Conv<{WINDOW}>(x, w) }}",
    "FusedConv": f"""(float[1,1,8,8] x) => (y) <float{WEIGHTS}> {{
        y = com.microsoft.FusedConv<{WINDOW}, activation="Clip", activation_params=[0.0, 6.0]>(x, w) }}""",
    "QLinearConv": f"""(int8[1,1,8,8] x) => (y) <int8{WEIGHTS}, {SCALES}> {{
        y = QLinearConv<{WINDOW}>(x, s, z, w, ws, wz, s, z) }}""",
    "QDQ": f"""(int8[1,1,8,8] x) => (y) <int8{WEIGHTS}, {SCALES}> {{
        a = DequantizeLinear(x, s, z)  v = DequantizeLinear<axis=0>(w, ws, wz)
        b = Conv<{WINDOW}>(a, v)  c = Relu(b)  y = QuantizeLinear(c, s, z) }}""",
}


def tflite_convolution():
    net = Net()
    x = net.input((1, 8, 8, 1), "int8", scale=0.5, zero=3)
    weights = net.constant(np.ones((2, 3, 3, 1)), "int8", scale=[0.25, 0.125])
    options = {"StrideH": 2, "StrideW": 2, "FusedActivationFunction": 3}
    return build(net.returning(net.op("CONV_2D", [x, weights], (1, 4, 4, 2), options="Conv2DOptions", **options)))


def only_spec(graph):
    (node,) = graph.nodes
    return spec_of(graph, node)


def convolution(name):
    if name == "CONV_2D":
        return hmsched.load(tflite_convolution())
    return hmsched.plan(model(ONNX_CONVOLUTIONS[name]), fuse=True).graph


@pytest.mark.parametrize(
    ("name", "clip"),
    [("Conv", None), ("FusedConv", (0, 6)), ("QLinearConv", None), ("QDQ", (0, inf)), ("CONV_2D", (0, 6))],
)
def test_every_spelling_of_a_convolution_is_one(name, clip):
    graph = convolution(name)
    spec = only_spec(graph)
    assert isinstance(spec, ops.Conv)
    assert spec.windows == (Window(3, stride=2, after=1),) * 2
    assert (spec.sizes(spec.y), spec.channels(spec.y), spec.multiplications) == ((4, 4), 2, 4 * 4 * 2 * 9)
    assert spec.activation == (clip and ops.Function.clip(*clip))
    assert graph.array(spec.weights.name).sum() == 18


@pytest.mark.parametrize("name", ["QLinearConv", "QDQ", "CONV_2D"])
def test_a_quantised_convolution_reads_integers_with_their_scales(name):
    graph = convolution(name)
    spec = only_spec(graph)
    assert (spec.x.dtype, spec.weights.dtype, spec.y.dtype) == ("int8",) * 3
    assert quantisation_of(graph, spec.x) == Quantisation((0.5,), (3,), spec.x.scaling.axis)
    assert quantisation_of(graph, spec.weights) == Quantisation((0.25, 0.125), (0, 0))


@pytest.mark.parametrize(("opset", "axes"), [(11, (1, 2)), (13, (2,))])
def test_softmax_takes_the_axes_of_its_opset(opset, axes):
    assert only_spec(hmsched.load(model("(float[2,3,4] x) => (y) { y = Softmax(x) }", opset))).axes == axes


def test_settings_are_read_from_attributes_and_from_inputs_alike():
    old = model("(float[4,9] x) => (y) { y = Slice<starts=[-7], ends=[99], axes=[1]>(x) }", 9)
    new = model(
        "(float[4,9] x) => (y) <int64[1] a = {-7}, int64[1] b = {99}, int64[1] c = {-1}> { y = Slice(x,a,b,c) }"
    )
    assert only_spec(hmsched.load(old)).ranges == only_spec(hmsched.load(new)).ranges == (range(4), range(2, 9))


def test_a_setting_that_only_a_run_tells_makes_an_operator_opaque():
    source = model("(float[4] x, int64[2] p) => (y) { y = Pad(x, p) }")
    spec = only_spec(hmsched.load(source, max_shapes={"y": "9"}))
    assert (type(spec), spec.reason) == (ops.Opaque, "only a run tells its pads")


def test_a_computed_constant_is_worked_out_on_demand_and_survives_pickling():
    source = model("""(float[2,3] x) => (y) <float[1] w = {2}> {
        s = Shape(x)  f = Cast<to=1>(s)  v = Mul(f, w)  u = ReduceSum(v)  y = Add(x, u) }""")
    assert pickle.loads(pickle.dumps(hmsched.load(source))).array("v").tolist() == [4, 6]


def test_weights_stay_on_disk_until_they_are_asked_for(tmp_path):
    source = model("(float[1,2] x) => (y) { y = MatMul(x, w) }")
    source.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((2, 300), "f"), "w"))
    onnx.save(source, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    assert hmsched.load(tmp_path / "m.onnx").array("w").sum() == 600
    (tmp_path / "m.data").unlink()
    graph = hmsched.load(tmp_path / "m.onnx")
    assert only_spec(graph).multiplications == 600
    with pytest.raises(hmsched.Error, match="which is missing"):
        graph.array("w")
