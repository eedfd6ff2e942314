"""Seeded single operators that may trail their input, over batches, groups, windows and types."""

import random

from tflite_files import build
from tflite_networks import Grower

KINDS = [
    "conv",
    "pointwise",
    "grouped",
    "depthwise",
    "wide_depthwise",
    "row_conv",
    "pool",
    "dense",
    "resize",
    "pad",
    "crop",
    "backwards",
    "concat",
    "split",
    "add",
    "convert",
    "mean",
]


def single_operator(kind, seed):
    """A Net of one operator."""
    rng = random.Random(seed)
    dtype = "float32" if kind == "mean" else rng.choice(["int8", "int8", "int8", "int16", "float32"])
    grower = _Operators(rng, dtype)
    batch = 1 if kind == "wide_depthwise" else rng.choice([1, 1, 2])
    height = 1 if kind == "row_conv" else rng.randint(2, 9)
    channels = {"wide_depthwise": rng.choice([125, 128, 250]), "grouped": rng.choice([4, 8])}
    x = grower.input((batch, height, rng.randint(3, 13), channels.get(kind, rng.choice([1, 3, 4, 8, 16]))))
    grower.net.returning(getattr(grower, kind)(x))
    for output in grower.net.operators[0][2]:  # the layers take the batch to be 1
        shape, *rest = grower.net.tensors[output]
        grower.net.tensors[output] = ((batch, *shape[1:]), *rest)
    return grower.net


def at_distance(net, output, source, distance):
    """The file in which `output` starts `distance` bytes below `source`, and all else lies apart. Both are names."""
    room = 2**17
    offsets = [-1 if tensor[3] is not None else (index + 3) * room for index, tensor in enumerate(net.tensors)]
    names = [tensor[2] for tensor in net.tensors]
    offsets[names.index(source)] = room
    offsets[names.index(output)] = room - distance
    return build(net, offsets=offsets)


class _Operators(Grower):
    def wide_depthwise(self, x):
        return self.depthwise(x)

    def row_conv(self, x):
        return self.conv(x)

    def grouped(self, x):
        kernel, sizes, fields = self._window(x, dilates=True)
        channels = self.rng.choice([2, 4, 10])
        operands = self._weights_and_bias(x, (channels, *kernel, self.net.shape(x)[3] // 2), 0)
        return self._computed("CONV_2D", [x, *operands], (1, *sizes, channels), "Conv2DOptions", **fields)

    def dense(self, x):
        *outer, depth = self.net.shape(x)
        size = self._channels()
        operands = self._weights_and_bias(x, (size, depth), None)
        return self._computed(
            "FULLY_CONNECTED", [x, *operands], (*outer, size), "FullyConnectedOptions", KeepNumDims=True
        )

    def backwards(self, x):
        shape = self.net.shape(x)
        bounds = map(self.net.constant, ([0, shape[1] - 1, 0, 0], shape, [1, -1, 1, 1]))
        return self._moved("STRIDED_SLICE", [x, *bounds], shape, "StridedSliceOptions", EndMask=2)

    def concat(self, x):
        axis, parts = self.rng.randint(1, 3), [x]
        for _ in range(self.rng.randint(1, 2)):
            shape = [self.rng.randint(1, 5) if each == axis else size for each, size in enumerate(self.net.shape(x))]
            parts.append(
                self.net.input(shape, self.dtype, **self.net.quantisation(x)) if self.rng.random() < 0.8 else x
            )
        return self._joined(parts, axis)

    def split(self, x):
        axis, shape = self.rng.randint(1, 2), self.net.shape(x)
        first = self.rng.randint(1, shape[axis] - 1)
        sizes = [first, shape[axis] - first]
        shapes = [(*shape[:axis], size, *shape[axis + 1 :]) for size in sizes]
        parts = [self.net.tensor(each, self.dtype, **self.net.quantisation(x)) for each in shapes]
        self.net.add(
            "SPLIT_V", [x, self.net.constant(sizes), self.net.constant(axis)], parts, "SplitVOptions", NumSplits=2
        )
        return self.rng.choice(parts)

    def add(self, x):
        shape = self.net.shape(x)
        other = self.input(self.rng.choice([shape, shape[3:], (shape[0], 1, 1, shape[3])]))
        op = self.rng.choice(["ADD", "MUL"])
        return self._computed(op, self.rng.sample([x, other], 2), shape, f"{op.title()}Options")

    def convert(self, x):
        dtype = self.rng.choice([other for other in ("int8", "int16", "float32") if other != self.dtype])
        return self.net.op("DEQUANTIZE" if dtype == "float32" else "QUANTIZE", [x], None, dtype)

    def mean(self, x):
        shape = (1, 1, 1, self.net.shape(x)[3])
        return self._computed("MEAN", [x, self.net.constant([1, 2])], shape, "ReducerOptions", KeepDims=True)
