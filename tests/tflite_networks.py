"""Seeded random networks that TFLite Micro runs.

    nets = random_cnn(seed, "int8")          # or random_program(seed), which adds state and subgraphs
    data, inputs = build(*nets), random_feeds(nets[0])

Scales are chosen so that outputs seldom saturate, since a saturated output hides a broken plan.
"""

import random
from math import prod

import numpy as np

from tflite_files import Net

SAME, VALID = 0, 1
NONE, RELU, RELU6 = 0, 1, 3
IMAGE_LAYERS = ("conv", "conv", "pointwise", "depthwise", "pool", "residual", "branches", "activation", "pad", "crop")
RARE_LAYERS = ("resize", "transposed", "gate", "halves")


def random_cnn(seed, dtype=None, layers=IMAGE_LAYERS + RARE_LAYERS, size=(5, 20), depth=(2, 7)):
    """One subgraph of float32, int8 or int16, with odd sizes, strides, paddings and dilations, and often a classifier.

    `layers` names the methods of `Grower` to draw from; `size` bounds the image's sides, and `depth` their number.
    """
    rng = random.Random(seed)
    grower = Grower(rng, dtype or rng.choice(["int8", "int8", "float32"]))
    height = 1 if rng.random() < 0.1 else rng.randint(*size)
    x = grower.input((1, height, rng.randint(*size), rng.choice([1, 2, 3, 4, 8])))
    for _ in range(rng.randint(*depth)):
        x = getattr(grower, rng.choice(layers))(x)
    grower.net.returning(grower.classifier(x) if rng.random() < 0.5 else x)
    return grower.nets


def random_program(seed):
    """Float vectors, with variable tensors, resource variables, IF, WHILE and CALL_ONCE at any depth."""
    rng = random.Random(seed)
    return _Program(rng).nets


def random_feeds(net, count=3, seed=0):
    """The inputs of `count` invocations, by their place."""
    rng = np.random.default_rng(seed)

    def array(index):
        shape, dtype = net.shape(index), net.dtype(index)
        spread = {"float32": 1, "int8": 30, "int16": 4000}[dtype]
        return np.asarray(rng.normal(0, spread, shape).clip(-4 * spread, 4 * spread), dtype)

    return [{place: array(index) for place, index in enumerate(net.inputs)} for _ in range(count)]


class Grower:
    """Appends layers of random settings to a Net. Each takes an NHWC tensor and returns another."""

    def __init__(self, rng, dtype):
        self.rng, self.dtype, self.net = rng, dtype, Net()
        self.nets = [self.net]
        self.values = np.random.default_rng(rng.getrandbits(32))

    def input(self, shape):
        return self.net.input(shape, self.dtype, **self._quantisation())

    def conv(self, x, channels=None, kernel=None, keeps_size=False):
        channels, given = channels or self._channels(), self.net.shape(x)[3]
        kernel, sizes, fields = self._window(x, kernel, keeps_size, dilates=True)
        operands = self._weights_and_bias(x, (channels, *kernel, given), 0)
        return self._computed("CONV_2D", [x, *operands], (1, *sizes, channels), "Conv2DOptions", **fields)

    def pointwise(self, x):
        return self.conv(x, kernel=(1, 1))

    def depthwise(self, x):
        multiplier = self.rng.choice([1, 1, 1, 2, 4]) if self.net.shape(x)[3] <= 8 else 1
        channels = multiplier * self.net.shape(x)[3]
        kernel, sizes, fields = self._window(x, dilates=True)
        operands = self._weights_and_bias(x, (1, *kernel, channels), 3)
        shape, options = (1, *sizes, channels), "DepthwiseConv2DOptions"
        return self._computed("DEPTHWISE_CONV_2D", [x, *operands], shape, options, DepthMultiplier=multiplier, **fields)

    def transposed(self, x):
        _, height, width, given = self.net.shape(x)
        if height * width > 200:
            return self.pool(x)
        stride, padding = self.rng.randint(1, 3), self.rng.choice([SAME, VALID])
        kernel, channels = self.rng.randint(stride, 4), self._channels()
        overhang = 0 if padding == SAME else kernel - stride
        shape = (1, height * stride + overhang, width * stride + overhang, channels)
        weights, bias = self._weights_and_bias(x, (channels, kernel, kernel, given), 0)
        fields = {"Padding": padding, "StrideH": stride, "StrideW": stride}
        inputs = [self.net.constant(shape), weights, x, bias]
        return self.net.op(
            "TRANSPOSE_CONV", inputs, shape, self.dtype, "TransposeConvOptions", self._quantisation(), **fields
        )

    def pool(self, x):
        kernel, sizes, fields = self._window(x)
        op, shape = self.rng.choice(["MAX_POOL_2D", "AVERAGE_POOL_2D"]), (1, *sizes, self.net.shape(x)[3])
        return self._moved(op, [x], shape, "Pool2DOptions", FilterHeight=kernel[0], FilterWidth=kernel[1], **fields)

    def residual(self, x):
        wide = self.conv(x, keeps_size=True)
        operands = self.rng.sample([x, self.conv(wide, self.net.shape(x)[3], keeps_size=True)], 2)
        op = self.rng.choice(["ADD", "ADD", "SUB", "MUL"])
        return self._computed(op, operands, self.net.shape(x), f"{op.title()}Options")

    def gate(self, x):
        """Squeeze and excite."""
        channels = self.net.shape(x)[3]
        mean = self._computed(
            "MEAN", [x, self.net.constant([1, 2])], (1, 1, 1, channels), "ReducerOptions", KeepDims=True
        )
        gate = self._fixed_range("LOGISTIC", self.conv(mean, channels, (1, 1), keeps_size=True))
        return self._computed("MUL", [x, gate], self.net.shape(x), "MulOptions")

    def branches(self, x):
        """Convolutions side by side, joined along the channels or the rows."""
        axis, channels = self.rng.choice([3, 3, 1]), self._channels()
        parts = [self.conv(x, channels if axis == 1 else None, keeps_size=True) for _ in range(self.rng.randint(2, 3))]
        for part in parts[1:]:  # the kernel does not rescale
            tensor = self.net.tensors[part]
            self.net.tensors[part] = (*tensor[:4], *self.net.tensors[parts[0]][4:6], *tensor[6:])
        return self._joined(parts, axis)

    def halves(self, x):
        """Split in two along an even axis, and joined the other way round."""
        shape = list(self.net.shape(x))
        if not (axes := [axis for axis in (1, 2, 3) if shape[axis] % 2 == 0]):
            return self.activation(x)
        axis = self.rng.choice(axes)
        shape[axis] //= 2
        parts = [self.net.tensor(shape, self.dtype, **self.net.quantisation(x)) for _ in range(2)]
        self.net.add("SPLIT", [self.net.constant(axis), x], parts, "SplitOptions", NumSplits=2)
        return self._joined([self._moved("RELU", parts[1:], shape), parts[0]], axis)

    def activation(self, x):
        op = self.rng.choice(
            ["RELU", "LOGISTIC", "TANH", "LEAKY_RELU"] + ([] if self.dtype == "int16" else ["RELU6", "HARD_SWISH"])
        )
        if op in ("LOGISTIC", "TANH"):
            return self._fixed_range(op, x)
        if op == "LEAKY_RELU":
            return self._computed(op, [x], self.net.shape(x), "LeakyReluOptions", Alpha=0.2)
        return self._moved(op, [x], self.net.shape(x))

    def pad(self, x):
        amounts = [
            [0, 0],
            *([self.rng.randint(0, 2), self.rng.randint(0, 2)] for _ in "hw"),
            [0, self.rng.choice([0, 0, 3])],
        ]
        shape = [size + sum(both) for size, both in zip(self.net.shape(x), amounts, strict=True)]
        return self._moved("PAD", [x, self.net.constant(amounts)], shape)

    def crop(self, x):
        ends = self.net.shape(x)
        starts = [0, self.rng.randint(0, ends[1] // 3), self.rng.randint(0, ends[2] // 3), 0]
        strides = [1, *self.rng.choice([(1, 1), (1, 1), (2, 1), (2, 2)]), 1]
        shape = [len(range(*bounds)) for bounds in zip(starts, ends, strides, strict=True)]
        if max(strides) == 1 and self.rng.random() < 0.5:
            return self._moved("SLICE", [x, self.net.constant(starts), self.net.constant(shape)], shape)
        bounds = map(self.net.constant, (starts, ends, strides))
        return self._moved("STRIDED_SLICE", [x, *bounds], shape, "StridedSliceOptions")

    def resize(self, x):
        _, height, width, channels = self.net.shape(x)
        sizes = [
            2 * side if self.rng.random() < 0.6 and side < 12 else self.rng.randint(1, 16) for side in (height, width)
        ]
        kinds = [
            ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighborOptions"),
            ("RESIZE_BILINEAR", "ResizeBilinearOptions"),
        ]
        op, options = kinds[0] if self.dtype == "int16" else self.rng.choice(kinds)
        fields = self.rng.choice([{}, {"AlignCorners": True}, {"HalfPixelCenters": True}])
        return self._moved(op, [x, self.net.constant(sizes)], (1, *sizes, channels), options, **fields)

    def classifier(self, x):
        _, height, width, channels = self.net.shape(x)
        if height * width > 30 or self.rng.random() < 0.5:
            x = self._computed("MEAN", [x, self.net.constant([1, 2])], (1, channels), "ReducerOptions")
        else:
            flat = (1, height * width * channels)
            x = self._moved("RESHAPE", [x, self.net.constant(flat)], flat)
        classes = self.rng.randint(2, 11)
        operands = self._weights_and_bias(
            x, (classes, self.net.shape(x)[1]), 0 if self.dtype == "int8" and self.rng.random() < 0.5 else None
        )
        x = self._computed("FULLY_CONNECTED", [x, *operands], (1, classes), "FullyConnectedOptions")
        return self._fixed_range("SOFTMAX", x, "SoftmaxOptions", Beta=1.0) if self.rng.random() < 0.5 else x

    def _channels(self):
        return self.rng.choice([1, 2, 3, 4, 5, 8, 12, 17])

    def _window(self, x, kernel=None, keeps_size=False, dilates=False):
        """A kernel that fits the image, the sizes that it makes, and the options that say so."""
        rng, sides = self.rng, self.net.shape(x)[1:3]
        kernel = kernel or rng.choice([(3, 3), (3, 3), (rng.randint(1, 5), rng.randint(1, 5))])
        kernel = (1, kernel[1]) if sides[0] == 1 else kernel
        strides = (1, 1) if keeps_size else rng.choice([(1, 1), (1, 1), (2, 2), (rng.randint(1, 3), rng.randint(1, 3))])
        dilations = (rng.randint(1, 3), rng.randint(1, 2)) if dilates and rng.random() < 0.2 else (1, 1)
        spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
        fits = all(span <= side for span, side in zip(spans, sides, strict=True))
        padding = rng.choice([SAME, VALID]) if fits and not keeps_size else SAME
        sizes = [
            (side - (1 if padding == SAME else span)) // stride + 1
            for side, span, stride in zip(sides, spans, strides, strict=True)
        ]
        fields = {"Padding": padding, "StrideH": strides[0], "StrideW": strides[1]}
        if dilates:
            fields |= {"DilationHFactor": dilations[0], "DilationWFactor": dilations[1]}
            fields["FusedActivationFunction"] = rng.choice([NONE, NONE, RELU, RELU6])
        return kernel, sizes, fields

    def _weights_and_bias(self, x, shape, axis):
        """`axis` has a scale for each channel; None means one scale for all."""
        channels = shape[axis or 0]
        spread = (channels / prod(shape)) ** 0.5
        if self.dtype == "float32":
            weights, bias = self.values.normal(0, spread, shape), self.values.normal(0, 0.3, channels)
            return self.net.constant(weights, "float32"), self.net.constant(bias, "float32")
        scales = spread / 50 * self.values.uniform(0.7, 1.3, 1 if axis is None else channels)
        bias_scales = scales * self.net.quantisation(x)["scale"]
        weights = self.values.normal(0, 50, shape).clip(-127, 127)
        bias = self.values.normal(0, 0.3, channels) / bias_scales
        return (
            self.net.constant(weights, "int8", scale=list(scales), axis=axis or 0),
            self.net.constant(bias, "int32" if self.dtype == "int8" else "int64", scale=list(bias_scales)),
        )

    def _quantisation(self):
        if self.dtype == "int8":
            return {"scale": self.rng.uniform(0.025, 0.04), "zero": self.rng.randint(-20, 20)}
        return {"scale": 2**-12} if self.dtype == "int16" else {}

    def _computed(self, op, inputs, shape, options=None, **fields):
        return self.net.op(op, inputs, shape, self.dtype, options, self._quantisation(), **fields)

    def _moved(self, op, inputs, shape, options=None, **fields):
        """An operator whose output is quantised as its first input is."""
        return self.net.op(op, inputs, shape, self.dtype, options, self.net.quantisation(inputs[0]), **fields)

    def _fixed_range(self, op, x, options=None, **fields):
        int8 = {"scale": 2**-7} if op == "TANH" else {"scale": 2**-8, "zero": -128}
        quantisation = {"int8": int8, "int16": {"scale": 2**-15}}.get(self.dtype, {})
        return self.net.op(op, [x], None, None, options, quantisation, **fields)

    def _joined(self, parts, axis):
        shape = list(self.net.shape(parts[0]))
        shape[axis] = sum(self.net.shape(part)[axis] for part in parts)
        return self._moved("CONCATENATION", parts, shape, "ConcatenationOptions", Axis=axis)


class _Program:
    """Every subgraph maps a 1x8 vector to another. Some have several callers, and some have none."""

    def __init__(self, rng):
        self.rng, self.nets, self.finished = rng, [], []
        self.resources = [f"resource{number}" for number in range(rng.choice([0, 0, 1, 3]))]
        main = self._new()
        if self.resources:
            first = self._new()
            main.add("CALL_ONCE", [], [], "CallOnceOptions", InitSubgraphIndex=1)
            for name in self.resources:
                first.add("ASSIGN_VARIABLE", [first.handle(name), first.dense(first.weights((1, 4)), 8)], [])
        made = self._grow(main, main.input((1, 8)), rng.randint(4, 14), depth=0)
        main.returning(main.dense(made[-1], 8), *(other for other in made[1:] if rng.random() < 0.1))
        if rng.random() < 0.1:
            idle = self._new()  # as a second signature is
            idle.returning(idle.dense(idle.input((1, rng.choice([8, 200]))), 8))

    def _new(self):
        self.nets.append(Net())
        return self.nets[-1]

    def _grow(self, net, x, steps, depth):
        rng, made = self.rng, [x]
        kinds = [self._dense] * 4 + [self._unary] * 2 + [self._sum] * 2 + [self._svdf]
        kinds += [self._read, self._assign] if self.resources else []
        kinds += [self._if, self._while] if depth < 2 else []
        for _ in range(steps):
            made.append(rng.choice(kinds)(net, rng.choice(made[-4:]), made, depth))
        if rng.random() < 0.2:
            net.tensor((rng.choice([5, 300]),))  # nothing uses it
        return made

    def _function(self, depth):
        if self.finished and self.rng.random() < 0.15:
            return self.rng.choice(self.finished)
        net = self._new()
        made = self._grow(net, net.input((1, 8)), self.rng.randint(0, 4), depth)
        net.returning(made[-1] if net.shape(made[-1]) == (1, 8) else net.dense(made[-1], 8))
        self.finished.append(self.nets.index(net))
        return self.finished[-1]

    def _dense(self, net, x, made, depth):
        return net.dense(x, self.rng.choice([3, 8, 8, 21, 50]))

    def _unary(self, net, x, made, depth):
        return net.op(self.rng.choice(["TANH", "RESHAPE", "NEG"]), [x])

    def _sum(self, net, x, made, depth):
        alike = [other for other in made if net.shape(other) == net.shape(x)]
        return net.op("ADD_N", self.rng.choices(alike, k=self.rng.randint(2, 7)))

    def _svdf(self, net, x, made, depth):
        units, memory = self.rng.choice([3, 8]), self.rng.randint(2, 5)
        inputs = [x, net.weights((units, net.shape(x)[1])), net.weights((units, memory)), net.weights((units,))]
        inputs.append(net.tensor((1, units * memory), variable=True))
        return net.op("SVDF", inputs, (1, units), options="SVDFOptions", Rank=1)

    def _read(self, net, x, made, depth):
        return net.op("READ_VARIABLE", [net.handle(self.rng.choice(self.resources))], (1, 8), "float32")

    def _assign(self, net, x, made, depth):
        value = net.op("TANH", [net.dense(x, 8)])
        net.add("ASSIGN_VARIABLE", [net.handle(self.rng.choice(self.resources)), value], [])
        return value

    def _if(self, net, x, made, depth):
        flag = net.op("LESS", [net.dense(x, 1), net.constant([[0]], "float32")], dtype="bool")
        branches = {"ThenSubgraphIndex": self._function(depth + 1), "ElseSubgraphIndex": self._function(depth + 1)}
        argument = x if net.shape(x) == (1, 8) else net.dense(x, 8)
        return net.op("IF", [flag, argument], (1, 8), "float32", "IfOptions", **branches)

    def _while(self, net, x, made, depth):
        condition, body, shape = self._new(), self._new(), net.shape(x)
        count, _ = condition.input((), "int32"), condition.input(shape)
        condition.returning(condition.op("LESS", [count, condition.constant(self.rng.randint(0, 3))], dtype="bool"))
        count, state = body.input((), "int32"), body.input(shape)
        last = self._grow(body, state, self.rng.randint(0, 4), depth + 1)[-1]
        state = last if last == state else body.op("TANH", [body.dense(last, shape[1])])
        body.returning(body.op("ADD", [count, body.constant(1)], options="AddOptions"), state)
        results = [net.tensor((), "int32"), net.tensor(shape)]
        calls = {"CondSubgraphIndex": self.nets.index(condition), "BodySubgraphIndex": self.nets.index(body)}
        net.add("WHILE", [net.constant(0), x], results, "WhileOptions", **calls)
        return results[1]
