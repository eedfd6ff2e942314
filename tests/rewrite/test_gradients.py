"""Every gradient against finite differences of the forward model, in ONNX Runtime."""

import random
from math import prod

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import hmsched
from hmsched.graph.specs import multiplications
from hmsched.rewrite.gradients.table import GRADIENTS

from support import model, run_onnx

SPACING = 0.04  # of the values, which are distinct and never at a kink, so that a step of a quarter crosses none


def values(rng, shape, positive=False):
    count = prod(shape)
    grid = (rng.permutation(max(count, 180))[:count] + rng.uniform(0.3, 0.7, count)) * SPACING
    return (grid + 0.5 if positive else grid - round(max(count, 180) / 2) * SPACING).reshape(shape).astype("f")


def check(forward, rng, positive="", batch=None, step=SPACING / 4):
    """Train every input of `forward`; one whose first dim is symbolic is added to a weight instead."""
    feeds, weights, trained = {}, {}, onnx.ModelProto()
    for value in list(forward.graph.input):
        shape = [dim.dim_value or batch for dim in value.type.tensor_type.shape.dim]
        weights[value.name] = values(rng, shape, value.name in positive)
        if value.type.tensor_type.shape.dim[:1] and value.type.tensor_type.shape.dim[0].dim_param:
            feeds[value.name] = weights.pop(value.name)
            weights[f"{value.name}_shift"] = np.zeros(shape[1:], "f")
            forward.graph.input.append(
                helper.make_tensor_value_info(f"{value.name}_shift", TensorProto.FLOAT, shape[1:])
            )
            for node in forward.graph.node:
                node.input[:] = [f"{name}_sum" if name == value.name else name for name in node.input]
            forward.graph.node.insert(
                0, helper.make_node("Add", [value.name, f"{value.name}_shift"], [f"{value.name}_sum"])
            )
    trained.CopyFrom(forward)
    trained.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(forward.SerializeToString(), options)
    names = [value.name for value in forward.graph.output]
    results = dict(zip(names, session.run(names, feeds | weights), strict=True))
    seeds = {name: rng.normal(size=y.shape).astype("f") for name, y in results.items() if y.dtype.kind == "f"}

    def loss():
        outputs = session.run(list(seeds), feeds | weights)
        return sum(np.vdot(y.astype(float), seed) for y, seed in zip(outputs, seeds.values(), strict=True))

    backward = hmsched.backward(trained, train=list(weights))
    onnx.checker.check_model(backward, full_check=True)
    found = run_onnx(backward, feeds | {f"{name}_grad": seed for name, seed in seeds.items()})
    for name, result in results.items():
        np.testing.assert_allclose(found[name], result, rtol=1e-5, atol=1e-6)
    for name, weight in weights.items():
        gradient, flat = found[f"{name}_grad"], weight.reshape(-1)
        assert gradient.shape == weight.shape
        places, expected = rng.permutation(flat.size)[:150], []
        for place in places:
            kept = flat[place]
            flat[place] = kept + step
            above = loss()
            flat[place] = kept - step
            expected.append((above - loss()) / (2 * step))
            flat[place] = kept
        tolerance = 2e-3 * max(1, np.abs(expected).max())
        np.testing.assert_allclose(gradient.reshape(-1)[places], expected, rtol=2e-3, atol=tolerance, err_msg=name)
    return backward


def one_node(kind, shapes, opset=18, **attributes):
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]
    node = helper.make_node(kind, list(shapes), ["y"], "layer", **attributes)
    graph = helper.make_graph([node], "g", inputs, [onnx.ValueInfoProto(name="y")])
    graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def random_windows(rng, rank):
    """Attributes, and sizes that hold at least one window."""
    kernel, strides, dilations = ([rng.randint(1, most) for _ in range(rank)] for most in (3, 3, 2))
    mode = rng.choice(["NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
    attributes = {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "auto_pad": mode}
    if mode == "NOTSET":
        attributes["pads"] = [rng.randint(0, 3) for _ in range(2 * rank)]
    sizes = [(k - 1) * d + 1 + rng.randint(0, 7 - rank) for k, d in zip(kernel, dilations, strict=True)]
    return attributes, sizes


def random_convolution(seed, kind):
    rng = random.Random(seed)
    attributes, sizes = random_windows(rng, 1 + seed % 3)
    if seed % 11 == 0:
        attributes, sizes = {"kernel_shape": [1] * len(sizes)}, sizes
    group, batch = rng.choice([1, 1, 2, 3]), rng.choice([1, 2, 3, "batch"])
    inputs, outputs = rng.choice([1, 1, 2, 5]), rng.choice([1, 2, 6])  # in each group
    channels = [group * outputs, inputs] if kind == "Conv" else [group * inputs, outputs]
    shapes = {"x": [batch, group * inputs, *sizes], "w": [*channels, *attributes["kernel_shape"]]}
    return shapes | ({"b": [group * outputs]} if rng.random() < 0.5 else {}), attributes | {"group": group}


def with_explicit_pads(attributes, sizes):
    """SAME padding as the standard defines it; ONNX Runtime refuses it together with dilation."""
    rows = zip(sizes, attributes["kernel_shape"], attributes["strides"], attributes["dilations"], strict=True)
    totals = [max(0, (-(-size // s) - 1) * s + (k - 1) * d + 1 - size) for size, k, s, d in rows]
    before = [total // 2 if attributes["auto_pad"] == "SAME_UPPER" else total - total // 2 for total in totals]
    return attributes | {"auto_pad": "NOTSET", "pads": before + [t - b for t, b in zip(totals, before, strict=True)]}


@pytest.mark.parametrize("seed", range(180))
def test_a_convolution_has_the_gradients_of_finite_differences(seed):
    shapes, attributes = random_convolution(seed, "Conv")
    if attributes.get("auto_pad", "").startswith("SAME"):
        attributes["dilations"] = [1] * len(attributes["dilations"])
    check(one_node("Conv", shapes, **attributes), np.random.default_rng(seed), batch=3, step=4)


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
def test_same_padding_with_dilation_has_the_backward_pass_of_its_explicit_pads(mode):
    shapes = {"x": [2, 2, 8, 7], "w": [4, 1, 2, 3]}
    same = {"kernel_shape": [2, 3], "strides": [1, 2], "dilations": [3, 2], "auto_pad": mode, "group": 2}
    explicit = check(one_node("Conv", shapes, **with_explicit_pads(same, [8, 7])), np.random.default_rng(0), step=4)
    forward = one_node("Conv", shapes, **same)
    forward.graph.initializer.extend(tensor for tensor in explicit.graph.initializer if tensor.name in shapes)
    assert hmsched.backward(forward).graph.node[1:] == explicit.graph.node[1:]


@pytest.mark.parametrize("seed", range(60))
def test_a_transposed_convolution_has_the_gradients_of_finite_differences(seed):
    shapes, attributes = random_convolution(seed, "ConvTranspose")
    if "pads" in attributes:
        shapes["x"][2:] = [size + 6 for size in shapes["x"][2:]]
        attributes["output_padding"] = [seed % stride for stride in attributes["strides"]]
    if attributes.get("auto_pad", "").startswith("SAME"):
        attributes["strides"] = list(map(min, attributes["strides"], attributes["kernel_shape"]))
    check(one_node("ConvTranspose", shapes, **attributes), np.random.default_rng(seed), batch=3, step=4)


@pytest.mark.parametrize("seed", range(60))
def test_each_gradient_of_a_convolution_multiplies_no_more_than_the_forward_form(seed):
    shapes, attributes = random_convolution(seed, "Conv")
    shapes["x"][0] = 2
    if "pads" in attributes:  # a window that lies wholly in the padding has no input to cut down to
        attributes["pads"] = [
            pad % size for pad, size in zip(attributes["pads"], attributes["kernel_shape"] * 2, strict=True)
        ]
    forward = one_node("Conv", shapes, **attributes)
    once = multiplications(hmsched.load(forward))
    forward.graph.initializer.extend(numpy_helper.from_array(np.ones(s, "f"), name) for name, s in shapes.items())
    assert multiplications(hmsched.load(hmsched.backward(forward, sgd=0.1))) == 3 * once


@pytest.mark.parametrize("kind", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize("seed", range(45))
def test_a_pool_has_the_gradient_of_finite_differences(kind, seed):
    rng = random.Random(seed)
    attributes, sizes = random_windows(rng, 1 + seed % 3)
    if "pads" in attributes:
        attributes["pads"] = [
            pad % size for pad, size in zip(attributes["pads"], attributes["kernel_shape"] * 2, strict=True)
        ]
        attributes["ceil_mode"] = rng.randint(0, 1)
    if attributes["auto_pad"].startswith("SAME"):  # where runtimes agree
        attributes["dilations"] = [1] * len(sizes)
        attributes["strides"] = list(map(min, attributes["strides"], attributes["kernel_shape"]))
    if kind == "AveragePool":
        attributes["count_include_pad"] = rng.randint(0, 1)
    forward = one_node(kind, {"x": [rng.choice([1, 2, "batch"]), 2, *sizes]}, 19, **attributes)
    check(forward, np.random.default_rng(seed), batch=2, step=SPACING / 4 if kind != "AveragePool" else 4)


def ints(**lists):
    return " ".join(f"{name} = Constant<value_ints = {list(items)}>()" for name, items in lists.items())


def floats(**numbers):
    return " ".join(f"{name} = Constant<value_float = {number:f}>()" for name, number in numbers.items())


UNARY = """Identity Relu LeakyRelu LeakyRelu<alpha=-0.5> ThresholdedRelu ThresholdedRelu<alpha=-1.0> Elu Elu<alpha=-0.4>
    Selu Selu<alpha=0.5,gamma=2.0> Celu<alpha=2.0> Sigmoid Tanh Softplus Softsign HardSwish Mish Gelu Swish<alpha=0.7>
    Gelu<approximate="tanh"> HardSigmoid<alpha=0.25> Softmax Softmax<axis=1> LogSoftmax LogSoftmax<axis=0> Neg Abs
    Exp Erf Sin Cos Clip Dropout Transpose Transpose<perm=[1,3,0,2]> Flatten<axis=2> GlobalAveragePool GlobalMaxPool
    GlobalLpPool GlobalLpPool<p=3> ReduceMean ReduceSum<keepdims=0> ReduceMean<noop_with_empty_axes=1>"""
IMAGE = "float[N,3,4,5] x"
BROADCASTS = [("N,3,4", "N,3,4"), ("N,3,4", "4"), ("N,3,4", "3,1"), ("N,1,4", "1,3,1"), ("1,3,4", "3,4"), ("3", "")]
PRODUCTS = [
    ("N,3", "3,4"),
    ("N,5,3", "3,4"),
    ("5,3", "N,3,4"),
    ("N,1,5,3", "4,3,2"),
    ("3", "N,3,4"),
    ("N,4,3", "3"),
    ("3", "3"),
]
RESIZES = [
    'Resize<mode="nearest",coordinate_transformation_mode="asymmetric",nearest_mode="floor">(x, , whole)',
    "Resize(x, , whole)",
    "Resize(x, , part)",
    'Resize<mode="linear">(x, , whole)',
    'Resize<mode="cubic">(x, , part)',
    'Resize<mode="linear",coordinate_transformation_mode="align_corners",axes=[2,3]>(x, , , sizes)',
]
SCALES = "whole = Constant<value_floats=[1.0,1.0,2.0,3.0]>() part = Constant<value_floats=[1.0,1.0,0.75,1.5]>()"
STATISTICS = "m = Constant<value_floats=[0.5,-1.0,2.0]>() v = Constant<value_floats=[0.5,1.0,4.0]>()"


def typed(shape, name):
    return f"float[{shape}] {name}" if shape else f"float {name}"


# Inputs and body. An input named p is positive, and N is the batch.
CASES = [
    *((IMAGE, f"y = {op}(x)") for op in UNARY.split()),
    *(("float[N,6] p", f"y = {op}(p)") for op in ("Log", "Sqrt", "Reciprocal")),
    *(
        (f"{typed(a, 'x')}, {typed(b, 'p')}", f"y = {op}({order})")
        for a, b in BROADCASTS
        for op, order in [("Add", "x, p"), ("Sub", "p, x"), ("Sub", "x, p"), ("Mul", "x, p"), ("Div", "x, p")]
    ),
    *((f"{typed(a, 'a')}, {typed(b, 'b')}", "y = MatMul(a, b)") for a, b in PRODUCTS),
    *(
        (
            f"float[{a}] a, float[{b}] b, {typed(c, 'c')}",
            f"y = Gemm<transA={ta},transB={tb},alpha=0.5,beta=2.0>(a, b, c)",
        )
        for ta, a in enumerate(["N,3", "3,2"])
        for tb, b, c in [(0, "3,4", "4"), (1, "4,3", "1,4"), (1, "4,3", "")]
    ),
    (IMAGE, "y = Mul(x, x)"),
    (IMAGE, "t = Relu(x) u = Tanh(t) y = Sum(t, u, x)"),
    (f"{IMAGE}, float[5] b", "y = Mean(x, b, x)"),
    (IMAGE, f"{floats(c=0.4)} t = Neg(x) y = Max(x, c, x) z = Min(t, c)"),
    (IMAGE, f"{floats(c=3)} y = Pow(x, c)"),
    (IMAGE, f"{floats(a=-1, b=2)} y = Clip(x, a, b) z = Clip(x, , b)"),
    (f"{IMAGE}, float[3,1,1] s", "y = PRelu(x, s)"),
    (f"{IMAGE}, float[5] b", f"{floats(c=0)} m = Greater(x, c) y = Where(m, x, b) z = Where(m, b, x)"),
    (IMAGE, "t = Cast<to=11>(x) u = Mul(t, t) y = CastLike(u, x)"),
    (IMAGE, "t = Sign(x) y = Mul(x, t)"),
    (IMAGE, f"{floats(r=0)} on = Constant<value = bool {{1}}>() y = Dropout(x, r, on)"),
    *((IMAGE, f"{ints(a=[1, -1])} y = {op}<keepdims=0>(x, a) z = {op}(x, a)") for op in ("ReduceMean", "ReduceSum")),
    *((IMAGE, f"{ints(a=[2, 3])} y = {op}<keepdims=0>(x, a) z = {op}(x, a)") for op in ("ReduceMax", "ReduceMin")),
    (IMAGE, f"{ints(s=[0, -1], a=[1])} t = Reshape(x, s) u = Unsqueeze(t, a) v = Relu(u) y = Squeeze(v, a)"),
    ("float[N,1,4] x", f"{ints(s=[2, 1, 3, 4])} y = Expand(x, s)"),
    (f"{IMAGE}, float[N,2,4,5] b", "y = Concat<axis=-3>(x, b, x)"),
    (IMAGE, f"{ints(s=[1, 3, 1])} y, unused, z = Split<axis=3>(x, s)"),
    (IMAGE, f"{ints(b=[0, 1], e=[99, -1])} y = Slice(x, b, e)"),
    (IMAGE, f"{ints(b=[1, 0], e=[99, 4], a=[-1, 2], s=[3, 2])} y = Slice(x, b, e, a, s)"),
    (IMAGE, f"{ints(b=[99, -1], e=[0, -99], a=[3, 1], s=[-2, -1])} y = Slice(x, b, e, a, s)"),
    (IMAGE, f"{ints(s=[0, 1, -1, 2, 0, 0, 3, -2])} {floats(c=2)} y = Pad(x, s, c)"),
    *(
        (IMAGE, f'{ints(s=[2, 0, 1, 3], a=[2, -1])} y = Pad<mode="{m}">(x, s, , a)')
        for m in ("reflect", "edge", "wrap")
    ),
    (
        IMAGE,
        f"{ints(i=[2, -1, 2, 0])} y = Gather<axis=2>(x, i) one = Constant<value_int=1>() z = Gather<axis=1>(x, one)",
    ),
    ("float[6,3] x", "i = Constant<value = int64[2,2] {1,5,1,0}>() y = Gather(x, i)"),
    *((IMAGE, f"{SCALES} {ints(sizes=[7, 3])} y = {call}") for call in RESIZES),
    (IMAGE, "t, where = MaxPool<kernel_shape=[2,2],storage_order=1>(x) y = Identity(t)"),
    ("float[N,1,17,18] x", "y = MaxPool<kernel_shape=[3,3],strides=[2,2]>(x)"),
    (f"{IMAGE}, float[3] s, float[3] b", f"{STATISTICS} y = BatchNormalization<epsilon=0.1>(x, s, b, m, v)"),
    ("float[N,3] x, float[3] s, float[3] b", f"{STATISTICS} y = BatchNormalization(x, s, b, m, v)"),
    (f"{IMAGE}, float[4,5] s, float[4,5] b", "y = LayerNormalization<axis=2>(x, s, b)"),
    (f"{IMAGE}, float[3] s, float[3] b", "y = InstanceNormalization(x, s, b)"),
]


def case_model(inputs, body, opset=24):
    outputs = "float[] y" + (", float[] z" if " z = " in body else "")
    return model(f"({inputs}) => ({outputs}) {{ {body} }}", 21 if "GlobalLpPool" in body else opset)


@pytest.mark.parametrize("batch", ["2", "batch"])
@pytest.mark.parametrize(("inputs", "body"), CASES)
def test_a_row_of_the_table_has_the_gradient_of_finite_differences(inputs, body, batch):
    check(case_model(inputs.replace("N", batch), body), np.random.default_rng(1), positive="p", batch=3)


def test_every_row_of_the_table_is_checked():
    checked = {node.op_type for case in CASES for node in case_model(case[0], case[1]).graph.node}
    assert set(GRADIENTS) <= checked | {"Conv", "ConvTranspose", "AveragePool", "LpPool"}


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (7, "t = Pad<pads=[0,0,1,0,0,0,0,2]>(x) y = MaxPool<kernel_shape=[2,2]>(t)"),
        (9, "t = Slice<starts=[1],ends=[3],axes=[2]>(x) y = Clip<min=-1.0,max=2.0>(t)"),
        (9, "s = Constant<value = float[4] {1,1,2,2}>() y = Upsample(x, s)"),
        (11, "t = Softmax<axis=2>(x) u = Unsqueeze<axes=[1]>(t) y = ReduceSum<axes=[2]>(u)"),
        (12, "t = MaxPool<kernel_shape=[2,2],strides=[2,2],pads=[1,1,1,1],ceil_mode=1>(x) y = Tanh(t)"),
        (17, "t = AveragePool<kernel_shape=[2,2],strides=[2,2],pads=[1,1,1,1],ceil_mode=1>(x) y = Tanh(t)"),
        (13, "y = ReduceMean<axes=[2,3],keepdims=0>(x)"),
        (17, "y = ReduceMax<axes=[1]>(x)"),
    ],
)
def test_an_old_opset_has_the_same_gradients(opset, body):
    check(case_model("float[batch,3,4,5] x", body, opset), np.random.default_rng(2), batch=2)
