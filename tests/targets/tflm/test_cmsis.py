"""CMSIS-NN's scratch, against figures worked out by hand from its source."""

import numpy as np
import pytest
from onnx import numpy_helper

import hmsched
from hmsched.targets.tflm.kernels import Kernels
from hmsched.targets.tflm.scratch import scratch_requests
from tests.targets.tflm.test_kernels import svdf

from support import model
from tflite_files import Net, build

CONV, DEPTHWISE = ("CONV_2D", "Conv2DOptions"), ("DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions")
DENSE, TRANSPOSED = ("FULLY_CONNECTED", "FullyConnectedOptions"), ("TRANSPOSE_CONV", "TransposeConvOptions")


def one(kind, x, weights, y, dtype="int8", scale=None, **fields):
    net = Net()
    inputs = [net.input(x, dtype), net.weights(weights, "float32" if dtype == "float32" else "int8", scale=scale)]
    inputs = [net.constant(y), *inputs[::-1]] if kind == TRANSPOSED else inputs
    strides = {} if kind == DENSE else {"StrideH": 1, "StrideW": 1}
    return net.returning(net.op(kind[0], inputs, y, dtype, kind[1], **strides | fields))


def requests(graph):
    return [scratch_requests(Kernels(kind), graph, graph.nodes[0]) for kind in ("dsp", "mve")]


@pytest.mark.parametrize(
    ("net", "dsp", "mve"),
    [
        (one(CONV, (1, 8, 8, 3), (4, 3, 3, 3), (1, 8, 8, 4)), [112], [128]),
        (one(CONV, (1, 8, 8, 3), (4, 3, 3, 3), (1, 8, 8, 4), "int16"), [112], [256]),
        (one(CONV, (1, 8, 8, 3), (4, 3, 3, 3), (1, 8, 8, 4), "float32"), [], []),
        (one(CONV, (1, 8, 8, 16), (4, 1, 1, 16), (1, 8, 8, 4)), [], []),
        (one(CONV, (1, 8, 8, 16), (4, 1, 1, 8), (1, 8, 8, 4)), [64], [64]),
        (one(CONV, (1, 1, 20, 16), (4, 1, 5, 16), (1, 1, 20, 4)), [320], [112]),
        (one(DEPTHWISE, (1, 8, 8, 16), (1, 3, 3, 16), (1, 8, 8, 16)), [], [4464]),
        (one(DEPTHWISE, (1, 8, 8, 16), (1, 5, 5, 16), (1, 8, 8, 16)), [800], [12400]),
        (one(DEPTHWISE, (1, 8, 8, 16), (1, 3, 3, 16), (1, 8, 8, 16), "int16"), [], []),
        (one(DEPTHWISE, (1, 8, 8, 16), (1, 3, 3, 16), (1, 8, 8, 16), DilationHFactor=2), [], []),
        (one(DEPTHWISE, (1, 8, 8, 1), (1, 3, 3, 16), (1, 8, 8, 16)), [], [64 + 144]),
        (one(DENSE, (1, 16), (12, 16), (1, 12)), [], []),
        (one(DENSE, (1, 2, 16), (12, 16), (1, 2, 12)), [96], [96]),
        (one(DENSE, (1, 2, 16), (12, 16), (1, 2, 12), scale=[0.1] * 12), [], []),
        (
            one(
                ("AVERAGE_POOL_2D", "Pool2DOptions"),
                (1, 4, 4, 24),
                (1,),
                (1, 1, 1, 24),
                FilterHeight=4,
                FilterWidth=4,
                Padding=1,
            ),
            [96],
            [],
        ),
        (one(TRANSPOSED, (1, 4, 4, 32), (2, 2, 2, 32), (1, 8, 8, 2), StrideH=2, StrideW=2), [512, 256], [512, 256]),
        (one(TRANSPOSED, (1, 4, 4, 8), (2, 2, 2, 8), (1, 8, 8, 2), StrideH=2, StrideW=2), [128, 0], [128, 0]),
        (svdf("int8"), [176, 96], [176, 96]),
    ],
)
def test_a_kernel_asks_for_what_its_source_says(net, dsp, mve):
    assert requests(hmsched.load(build(net))) == [dsp, mve]


def quantised_convolution(weights, group):
    made = model(
        f"""(int8[1,16,8,8] x) => (int8[1,16,8,8] y) <float s = {{0.1}}, int8 z = {{0}}>
        {{ y = QLinearConv<group={group}, pads=[2,2,2,2]>(x, s, z, w, s, z, s, z) }}"""
    )
    made.graph.initializer.append(numpy_helper.from_array(np.ones(weights, "int8"), "w"))
    return made


def test_an_int8_onnx_model_gets_the_same_scratch():
    assert requests(hmsched.load(quantised_convolution((16, 1, 5, 5), 16))) == [[800], [12400]]
    plan = hmsched.plan(quantised_convolution((16, 16, 5, 5), 1), target="tflm-cmsis-dsp")
    assert plan.arena_bytes == plan.baselines["tflm"].arena_bytes == 2 * 1024 + 1600


def test_a_fused_qdq_convolution_is_the_int8_kernel():
    made = model(
        """(int8[1,16,8,8] x) => (int8[1,16,8,8] y) <float s = {0.1}, int8 z = {0}> {
        a = DequantizeLinear(x, s, z)  v = DequantizeLinear(w, s, z)
        b = Conv<pads=[2,2,2,2]>(a, v)  y = QuantizeLinear(b, s, z) }"""
    )
    made.graph.initializer.append(numpy_helper.from_array(np.ones((16, 16, 5, 5), "int8"), "w"))
    assert hmsched.plan(made, target="tflm-cmsis-dsp", fuse=True).arena_bytes == 2 * 1024 + 1600
    assert any("--fuse" in note for note in hmsched.plan(made, target="tflm-cmsis-dsp").notes)
