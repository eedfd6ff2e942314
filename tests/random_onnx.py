"""Seeded random image networks for differential tests, over all opsets, paddings, strides, dilations and resize modes.

    model, feeds = random_network(seed)
    assert_same_outputs(run_onnx(rewritten(model), feeds), run_onnx(model, feeds))

Each layer is run in ONNX Runtime as it is added, and dropped if that refuses it. So every network runs, and its shapes
owe nothing to hmsched.
"""

import random
from math import prod

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from support import run_onnx

OPSETS = range(6, 24)  # ONNX Runtime has hardly any kernels for earlier ones
_MOST_ELEMENTS = 100_000
_PADDINGS = ["NOTSET"] * 4 + ["VALID", "SAME_UPPER", "SAME_LOWER"]
_MAPPINGS = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
_ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
_ACTIVATIONS = "Relu Relu Relu LeakyRelu Sigmoid Tanh Elu Selu HardSigmoid HardSwish Softplus Softsign Abs Gelu Mish"


class Unusable(Exception):
    """ONNX Runtime refuses a layer, or its result is empty, huge or not finite."""


class Network:
    """A network under construction, with the value of each tensor."""

    def __init__(self, rng, opset, shape):
        self.rng, self.opset = rng, opset
        self.numbers = np.random.default_rng(rng.getrandbits(32))
        self.values = {"x": self.numbers.normal(size=shape).astype("f")}
        self.nodes, self.constants = [], {}

    def shape(self, name):
        return self.values[name].shape

    def constant(self, array, dtype="f"):
        name = f"w{len(self.constants)}"
        self.constants[name] = numpy_helper.from_array(np.array(array, dtype), name)
        return name

    def weights(self, *shape):
        return self.constant(self.numbers.normal(0, prod(shape[1:]) ** -0.5, shape))

    def positive(self, *shape):
        return self.constant(self.numbers.uniform(0.5, 1.5, shape))

    def maybe(self, since=0, **choices):
        """Each attribute at one of its choices or left out; all are left out before the opset `since`."""
        if self.opset < since:
            return {}
        return {name: self.rng.choice(values) for name, values in choices.items() if self.rng.random() < 0.6}

    def add(self, op, *inputs, outputs=1, **attributes):
        """Add a node and run it. Gives its result's name, or a list of them."""
        names = [f"t{len(self.nodes)}" + "'" * index for index in range(outputs)]
        node = helper.make_node(op, inputs, names, f"{op}_{len(self.nodes)}", **attributes)
        feeds = {name: self.values[name] for name in inputs if name in self.values}
        results = _run(self.model([node], feeds, names), feeds)
        if not all(0 < value.size <= _MOST_ELEMENTS and (abs(value) < 1e4).all() for value in results.values()):
            raise Unusable
        self.values |= results
        self.nodes.append(node)
        return names[0] if outputs == 1 else names

    def add_with(self, op, x, since, outputs=1, **lists):
        """A node whose lists of integers are attributes before the opset `since`, and inputs from then on."""
        attributes = {name: value for name, value in lists.items() if not isinstance(value, list)}
        lists = {name: value for name, value in lists.items() if isinstance(value, list)}
        if self.opset < since:
            return self.add(op, x, outputs=outputs, **lists, **attributes)
        return self.add(op, x, *(self.constant(v, "int64") for v in lists.values()), outputs=outputs, **attributes)

    def model(self, nodes, feeds, outputs):
        def declared(name, shape):
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

        used = dict.fromkeys(name for node in nodes for name in node.input if name in self.constants)
        graph = helper.make_graph(
            nodes,
            "random",
            [declared(name, value.shape) for name, value in feeds.items()],
            [declared(name, [None] * len(self.shape(name)) if name in self.values else None) for name in outputs],
            [self.constants[name] for name in used],
        )
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=max(4, helper.find_min_ir_version_for(opsets)))


def _run(model, feeds):
    try:
        return run_onnx(model, feeds)
    except Exception as error:  # ONNX Runtime's exceptions share no base class
        raise Unusable from error


def _window(net, x, dilates=True):
    """The attributes that convolutions and pools share."""
    rng, rank = net.rng, len(net.shape(x)) - 2
    kernel = [rng.choice([1, 2, 3, 3, 3, 4, 5]) for _ in range(rank)]
    attributes = {"kernel_shape": kernel, **net.maybe(strides=[[rng.choice([1, 1, 2, 2, 3]) for _ in kernel]])}
    if dilates and rng.random() < 0.3:
        attributes["dilations"] = [rng.randint(1, 3) for _ in kernel]
    if (padding := rng.choice(_PADDINGS)) != "NOTSET":
        attributes["auto_pad"] = padding
    elif rng.random() < 0.8:
        attributes["pads"] = [rng.randrange(size + (rng.random() < 0.1)) for size in kernel * 2]
    return attributes


def conv(net, x):
    channels, window = net.shape(x)[1], _window(net, x)
    group = net.rng.choice([1, 1, 1, channels, 2 if channels % 2 == 0 else 1])
    made = group * net.rng.randint(1, 8 if group == 1 else 2)
    filters = net.weights(made, channels // group, *window["kernel_shape"])
    return net.add("Conv", x, filters, *[net.weights(made)][: net.rng.randint(0, 1)], group=group, **window)


def pointwise_conv(net, x, channels=None):
    return net.add("Conv", x, net.weights(channels or net.rng.randint(2, 12), net.shape(x)[1], 1, 1))


def conv_transpose(net, x):
    rng, channels, window = net.rng, net.shape(x)[1], _window(net, x)
    group, made, strides = rng.choice([1, 1, channels]), rng.randint(1, 3), window.get("strides", [1, 1])
    window |= net.maybe(output_padding=[[rng.randrange(stride) for stride in strides]])
    if rng.random() < 0.15:
        window.pop("pads", None)
        window["output_shape"] = [n * s + rng.randint(-1, 1) for n, s in zip(net.shape(x)[2:], strides, strict=True)]
    filters = net.weights(channels, made, *window["kernel_shape"])
    return net.add(
        "ConvTranspose", x, filters, *[net.weights(made * group)][: rng.randint(0, 1)], group=group, **window
    )


def max_pool(net, x):
    return net.add("MaxPool", x, **_window(net, x, net.opset >= 10), **net.maybe(10, ceil_mode=[1]))


def average_pool(net, x):
    options = net.maybe(10, ceil_mode=[1]) | net.maybe(7, count_include_pad=[1])
    return net.add("AveragePool", x, **_window(net, x, net.opset >= 19), **options)


def lp_pool(net, x):
    return net.add(
        "LpPool", x, **_window(net, x, net.opset >= 18), **net.maybe(18, ceil_mode=[1]), **net.maybe(p=[2, 3])
    )


def pad(net, x):
    rng = net.rng
    mode = net.maybe(mode=["constant", "edge", "reflect", "wrap" if net.opset >= 19 else "edge"])
    least = -1 if rng.random() < 0.15 else 0
    top, left, bottom, right = (rng.randint(least, 3) for _ in range(4))
    pads, value = [0, 0, top, left, 0, 0, bottom, right], net.maybe(value=[0.0, 1.5])
    if net.opset < 11:
        return net.add("Pad", x, pads=pads, **mode, **value)
    filler = [net.constant(number) for number in value.values()]
    if net.opset >= 18 and rng.random() < 0.4:
        pads, axes = net.constant([left, top, right, bottom], "int64"), net.constant([-1, 2], "int64")
        return net.add("Pad", x, pads, *(filler or [""]), axes, **mode)
    return net.add("Pad", x, net.constant(pads, "int64"), *filler, **mode)


def resize(net, x):
    rng = net.rng
    factors = [1.0, 2.0, 2.0, 2.0, 3.0, 1.5, 1.7] + ([0.5, 0.6, 0.75] if net.opset >= 10 else [])
    scales = [1.0, 1.0, *(rng.choices(factors, k=2) if rng.random() < 0.5 else [rng.choice(factors)] * 2)]
    options = net.maybe(mode=["nearest", "linear", "linear", "cubic" if net.opset >= 11 else "nearest"])
    if net.opset < 9:
        return net.add("Upsample", x, scales=scales, **options)
    if net.opset < 11:
        return net.add("Upsample" if net.opset == 9 else "Resize", x, net.constant(scales), **options)
    rare = ["tf_half_pixel_for_nn"] if net.opset < 13 else ["half_pixel_symmetric"] if net.opset >= 19 else []
    options |= net.maybe(coordinate_transformation_mode=_MAPPINGS + rare, nearest_mode=_ROUNDINGS)
    if options.get("mode") == "cubic":
        options |= net.maybe(cubic_coeff_a=[-0.5], exclude_outside=[1])
    if options.get("mode", "nearest") != "nearest":
        options |= net.maybe(18, antialias=[0, 1])
    options |= net.maybe(18, axes=[[2, 3]])
    first, absent = 2 if "axes" in options else 0, net.constant([]) if net.opset < 13 else ""
    if rng.random() < 0.6:
        return net.add("Resize", x, absent, net.constant(scales[first:]), **options)
    sizes = [max(1, round(size * scale)) for size, scale in zip(net.shape(x), scales, strict=True)]
    return net.add("Resize", x, absent, absent, net.constant(sizes[first:], "int64"), **options)


def activation(net, x):
    return net.add(net.rng.choice(_ACTIVATIONS.split()), x)


def clip(net, x):
    limits = net.maybe(min=[0.0, -0.5], max=[6.0, 0.8])
    if net.opset < 11:
        return net.add("Clip", x, **limits)
    return net.add("Clip", x, *(net.constant(limits[end]) if end in limits else "" for end in ("min", "max")))


def by_channel(net, x):
    op = net.rng.choice(["Add", "Sub", "Mul", "Div", "PRelu", "Max"])
    return net.add(op, x, net.positive(*net.rng.choice([(net.shape(x)[1], 1, 1), (1,), (net.shape(x)[3],)])))


def batch_norm(net, x):
    options = net.maybe(epsilon=[1e-3], momentum=[0.8])
    shape = net.shape(x)[1:2]
    if net.opset < 9 and net.rng.random() < 0.3:
        shape, options["spatial"] = net.shape(x)[1:], 0
    return net.add("BatchNormalization", x, *(net.positive(*shape) for _ in range(4)), **options)


def other_norm(net, x):
    op = net.rng.choice(["InstanceNormalization", "LayerNormalization", "GroupNormalization", "LRN"])
    if op == "LRN":
        return net.add(op, x, size=3)
    size = net.shape(x)[3 if op == "LayerNormalization" else 1]
    options = {"num_groups": net.rng.choice([1, size])} if op == "GroupNormalization" else {}
    size = options["num_groups"] if options and net.opset < 21 else size
    return net.add(op, x, net.positive(size), net.weights(size), epsilon=0.01, **options)


def softmax(net, x):
    op = net.rng.choice(["Softmax", "Softmax", "LogSoftmax"])
    return net.add(op, x, **net.maybe(axis=[1, 2, 3, -1]))


def dropout(net, x):
    return net.add("Dropout", x, **(net.maybe(ratio=[0.3]) if net.opset < 12 else {}))


def crop(net, x):
    rng = net.rng
    axes = rng.sample([1, 2, 3], rng.randint(1, 2))
    starts, ends = [rng.randint(0, 2) for _ in axes], [rng.choice([-1, -2, 1000]) for _ in axes]
    steps = net.maybe(10, steps=[[rng.randint(1, 3) for _ in axes]])
    return net.add_with("Slice", x, 10, starts=starts, ends=ends, axes=axes, **steps)


def shuffle(net, x):
    op = net.rng.choice(["Transpose", "DepthToSpace", "SpaceToDepth"])
    if op == "Transpose":
        return net.add(op, x, perm=[0, 1, 3, 2])
    if op == "DepthToSpace":
        return net.add(op, pointwise_conv(net, x, 8), blocksize=2, **net.maybe(11, mode=["CRD"]))
    return net.add(op, x, blocksize=2)


def residual(net, x):
    channels = net.shape(x)[1]
    inner = activation(net, pointwise_conv(net, x))
    branch = net.add("Conv", inner, net.weights(channels, net.shape(inner)[1], 3, 3), pads=[1] * 4)
    return net.add(net.rng.choice(["Add", "Add", "Sub", "Mul", "Sum", "Max", "Min", "Mean"]), x, branch)


def split_and_join(net, x):
    axis = net.rng.choice([1, 1, 2, 3])
    size = net.shape(x)[axis]
    first, second = net.add_with("Split", x, 13, outputs=2, axis=axis, split=[size // 3, size - size // 3])
    return net.add("Concat", activation(net, second), first, axis=axis)


def _reduced(net, x, keepdims):
    op = net.rng.choice(["ReduceMean", "ReduceMean", "ReduceMax", "ReduceSum"])
    return net.add_with(op, x, 13 if op == "ReduceSum" else 18, axes=[2, 3], keepdims=keepdims)


def squeeze_excite(net, x):
    if net.rng.random() < 0.5:
        summary = net.add("GlobalAveragePool", x)
    else:
        summary = net.add_with("Unsqueeze", _reduced(net, x, 0), 13, axes=[2, 3])
    return net.add("Mul", x, net.add("Sigmoid", pointwise_conv(net, summary, net.shape(x)[1])))


def _classifier(net, x):
    pooled = net.add(net.rng.choice(["GlobalAveragePool", "GlobalMaxPool"]), x)
    flat = net.add("Flatten", pooled) if net.rng.random() < 0.5 else net.add_with("Squeeze", pooled, 13, axes=[2, 3])
    return net.add("Gemm", flat, net.weights(5, net.shape(flat)[1]), net.weights(5), transB=1)


# Each kind of layer, and how often it is chosen.
LAYERS = {
    conv: 8,
    pointwise_conv: 2,
    conv_transpose: 3,
    max_pool: 3,
    average_pool: 3,
    lp_pool: 1,
    pad: 3,
    resize: 4,
    activation: 3,
    clip: 1,
    by_channel: 1,
    batch_norm: 1,
    other_norm: 1,
    softmax: 1,
    dropout: 0.5,
    crop: 1,
    shuffle: 1,
    residual: 2,
    split_and_join: 1,
    squeeze_excite: 1,
}


def random_network(seed, *, opsets=OPSETS, layers=LAYERS, depth=(2, 5), sizes=(7, 24), batches=(1, 1, 1, 2)):
    """A float model and the feeds for its input `x`. `depth` and `sizes` are ranges, with both ends included.

    The first layer widens the input and the last narrows it, so the peak lies inside, where a rewrite can lower it.
    """
    rng = random.Random(seed)
    while True:
        shape = (rng.choice(batches), rng.randint(1, 3), rng.randint(*sizes), rng.randint(*sizes))
        net = Network(rng, rng.choice(opsets), shape)
        try:
            return _built(net, layers, rng.randint(*depth))
        except Unusable:
            continue


def _built(net, layers, depth):
    x = pointwise_conv(net, "x", net.rng.randint(4, 8))
    while depth:
        (layer,), kept = net.rng.choices(list(layers), list(layers.values())), len(net.nodes)
        try:
            x, depth = layer(net, x), depth - 1
        except Unusable:
            for node in net.nodes[kept:]:
                for name in node.output:
                    del net.values[name]
            del net.nodes[kept:]
            if net.rng.random() < 0.05:  # perhaps no layer suits this opset and shape
                raise
    y = _classifier(net, x) if net.rng.random() < 0.25 else pointwise_conv(net, x, net.rng.randint(1, 2))
    feeds = {"x": net.values["x"]}
    model = net.model(net.nodes, feeds, [y])
    _run(model, feeds)  # ONNX Runtime infers shapes across the layers, and may refuse them together
    return model, feeds


def assert_same_outputs(found, expected, tolerance=1e-4):
    """The outputs in `expected` have the same shapes in `found`, and the same values but for rounding."""
    for name, value in expected.items():
        assert found[name].shape == value.shape, f"{name} is {found[name].shape}, and should be {value.shape}"
        scale = max(1, np.abs(value).max())
        np.testing.assert_allclose(found[name], value, rtol=tolerance, atol=tolerance * scale, err_msg=name)


def outline(model):
    """The model as text without its weights, for the message of a failed test."""
    bare = onnx.ModelProto()
    bare.CopyFrom(model)
    del bare.graph.initializer[:]
    bare.graph.initializer.extend(tensor for tensor in model.graph.initializer if prod(tensor.dims) <= 8)
    return onnx.printer.to_text(bare)
