"""A file of one operator, for each of TFLite Micro's kernels and in any type, whether the kernel takes it or not."""

from math import prod

import numpy as np

from tflite_files import Net

TYPES = ("float32", "int8", "int16", "int32", "int64", "uint8", "bool", "float16", "uint32", "uint64")
IMAGE = (1, 4, 6, 8)
UNARY = """ABS CAST CEIL COS ELU EXP FLOOR HARD_SWISH LOG LOGICAL_NOT NEG RELU RELU6 RESHAPE ROUND RSQRT SIN SQRT SQUARE
    ZEROS_LIKE""".split()  # noqa: SIM905
BINARY = """ADD_N FLOOR_DIV FLOOR_MOD LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM PRELU SQUARED_DIFFERENCE""".split()  # noqa: SIM905
COMPARISONS = ["EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"]
STRIDES = {"StrideH": 1, "StrideW": 1}
POOL = {"options": "Pool2DOptions", "FilterHeight": 2, "FilterWidth": 2, **STRIDES}
BIAS_TYPES = {"int8": "int32", "uint8": "int32", "int16": "int64"}
SIGNAL_TYPES = {"float32": 0, "int32": 2, "int16": 7}
ACTIVE = object()  # stands for a run-time input of the image's shape


def sample(op, dtype, **changes):
    """The subgraphs of the file. `changes` are the arguments of the operator's builder."""
    made = BUILDERS[op](Net(), op, dtype, **changes)
    return made if isinstance(made, list) else [made]


def plain(*operands, shape=IMAGE, made=None, **defaults):
    """A builder. An operand is ACTIVE, a tuple for an input's shape, or else the values of an int32 constant."""

    def builder(net, op, dtype, operands=operands, shape=shape, made=made, **fields):
        def tensor(operand):
            if operand is ACTIVE or isinstance(operand, tuple):
                return net.input(IMAGE if operand is ACTIVE else operand, dtype)
            return operand(net) if callable(operand) else net.constant(operand)

        return net.returning(net.op(op, list(map(tensor, operands)), shape, made or dtype, **defaults | fields))

    return builder


def ranged(int8, **defaults):
    """An operator whose quantised output has a range of the kernel's choosing."""

    def builder(net, op, dtype, **changes):
        tensor = {"int8": int8, "int16": {"scale": 2**-15}}.get(dtype, {})
        return plain(ACTIVE, tensor=tensor, **defaults)(net, op, dtype, **changes)

    return builder


def filtering(weights_shape, shape, axis=0, x=IMAGE, **defaults):
    def builder(
        net, op, dtype, weights=None, bias=..., per_channel=False, x=x, shape=shape, kernel=weights_shape, **fields
    ):
        weights = weights or {"int16": "int8"}.get(dtype, dtype)
        bias = BIAS_TYPES.get(dtype, dtype) if bias is ... else bias
        scale = [0.05] * kernel[axis] if per_channel else None
        inputs = [net.input(x, dtype), net.weights(kernel, weights, scale=scale, axis=axis)]
        if bias:
            bias_scale = 0.05 * (net.quantisation(inputs[0])["scale"] or 0)
            inputs.append(net.weights(shape[-1:], bias, scale=[bias_scale] * len(scale or [1]) if bias_scale else None))
        elif op == "FULLY_CONNECTED":
            inputs.append(-1)
        if op == "TRANSPOSE_CONV":
            inputs[:2] = [net.constant(shape), inputs[1], inputs[0]]
        return net.returning(net.op(op, inputs, shape, dtype, **defaults | fields))

    return builder


def parts(net, op, dtype, count=2, axis=None):
    x, axis = net.input((count, 6), dtype), axis(net) if axis else net.constant(0)
    outputs = [net.tensor((6,) if op == "UNPACK" else (1, 6), dtype) for _ in range(count)]
    if op == "UNPACK":
        net.add(op, [x], outputs, "UnpackOptions", Num=count)
    elif op == "SPLIT":
        net.add(op, [axis, x], outputs, "SplitOptions", NumSplits=count)
    else:
        net.add(op, [x, net.constant([1] * count), axis], outputs, "SplitVOptions", NumSplits=count)
    return net.returning(*outputs)


def svdf(net, op, dtype, weights=None):
    state, bias = ("int16", "int32") if dtype == "int8" else (dtype, dtype)
    inputs = [net.input((3, 5), dtype), net.weights((14, 5), weights or dtype), net.weights((14, 4), state)]
    inputs += [net.weights((7,), bias, scale=2**-24), net.tensor((3, 56), state, variable=True)]
    return net.returning(net.op(op, inputs, (3, 7), options="SVDFOptions", Rank=2))


def lstm(net, op, dtype, weights=None, peepholes=False):
    is_float = dtype == "float32"
    weights, cell = weights or ("float32" if is_float else "int8"), "float32" if is_float else "int16"
    x = net.input((2, 3, 4), dtype)
    bias_scale = 0.05 * (net.quantisation(x)["scale"] or 0)
    inputs = [x, *(net.weights((5, width), weights) for width in [4] * 4 + [5] * 4)]
    inputs += [net.weights((5,), cell) if peepholes else -1 for _ in range(3)]
    inputs += [net.weights((5,), BIAS_TYPES.get(dtype, dtype), scale=bias_scale) for _ in range(4)]
    inputs += [-1, -1, net.tensor((2, 5), dtype, variable=True), net.tensor((2, 5), cell, variable=True), *[-1] * 4]
    options = "UnidirectionalSequenceLSTMOptions"
    return net.returning(net.op(op, inputs, (2, 3, 5), None, options, FusedActivationFunction=4))


def resource(net, op, dtype):
    net.add("ASSIGN_VARIABLE", [net.handle("kept"), net.input((3, 7), dtype)], [])
    return net.returning(net.op("READ_VARIABLE", [net.handle("kept")], (3, 7), dtype))


def calling(net, op, dtype):
    first, second, x = Net(), Net(), net.input((5,), dtype)
    second.returning(second.op("RESHAPE", [second.input((5,), dtype)]))
    if op == "CALL_ONCE":
        net.add(op, [], [], "CallOnceOptions", InitSubgraphIndex=1)
        return [net.returning(net.op("RESHAPE", [x])), first.returning()]
    argument = first.input((5,), dtype)
    if op == "IF":
        first.returning(first.op("RESHAPE", [argument]))
        y = net.op(op, [net.input((1,), "bool"), x], (5,), dtype, "IfOptions", ThenSubgraphIndex=1, ElseSubgraphIndex=2)
    else:
        first.returning(first.op("LOGICAL_NOT", [first.constant([True], "bool")]))
        y = net.op(op, [x], options="WhileOptions", CondSubgraphIndex=1, BodySubgraphIndex=2)
    return [net.returning(y), first, second]


def circular(net, op, dtype):
    past = net.op(op, [net.input((1, 1, 1, 8), dtype)], (1, 4, 1, 8), tensor={"variable": True}, cycles_max=1)
    return net.returning(net.op("RESHAPE", [past]))


def detection(net, op, dtype, threshold=0.5):
    anchors = net.constant(np.random.default_rng(0).uniform(0.1, 1, (30, 4)), "float32")
    inputs = [net.input((1, 30, 4), dtype), net.input((1, 30, 8), dtype), anchors]
    outputs = [net.tensor(shape) for shape in [(1, 5, 4), (1, 5), (1, 5), (1,)]]
    scales = dict.fromkeys(["x_scale", "y_scale", "h_scale", "w_scale"], 5.0)
    counts = {"max_detections": 5, "max_classes_per_detection": 1, "num_classes": 7}
    net.add(op, inputs, outputs, **scales, **counts, nms_score_threshold=threshold, nms_iou_threshold=0.5)
    return net.returning(*outputs)


def signal(x, *results, constants=(), **defaults):
    """A Signal operator. A result is a shape, or a shape and a type; a constant is a shape and a type."""

    def builder(net, op, dtype, **fields):
        inputs = [net.input(x, dtype), *(net.constant(np.zeros(shape), kind) for shape, kind in constants)]
        typed = [one if one and isinstance(one[-1], str) else (one, dtype) for one in results]
        outputs = [net.tensor(*result) for result in typed]
        typing = {"T": SIGNAL_TYPES.get(dtype, 9)} if op in ("SignalRfft", "SignalIrfft", "SignalOverlapAdd") else {}
        net.add(op, inputs, outputs, **typing | defaults | fields)
        return net.returning(*outputs)

    return builder


def _of_type(shape, dtype):
    return lambda net: net.input(shape, dtype)


SAME_PADDING = [[0, 0], [1, 1], [1, 0], [0, 0]]
NO_MARGINS = [[0, 0], [0, 0]]
SMOOTHING = ["alternate_one_minus_smoothing", "alternate_smoothing", "min_signal_remaining", "one_minus_smoothing"]
SMOOTHING += ["smoothing", "smoothing_bits", "spectral_subtraction_bits"]

BUILDERS = {
    **dict.fromkeys(UNARY, plain(ACTIVE)),
    **dict.fromkeys(BINARY, plain(ACTIVE, ACTIVE)),
    **dict.fromkeys(COMPARISONS, plain(ACTIVE, ACTIVE, made="bool")),
    **{op: plain(ACTIVE, ACTIVE, options=f"{op.title()}Options") for op in ("ADD", "SUB", "MUL", "DIV")},
    **dict.fromkeys(["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"], plain(ACTIVE, **POOL)),
    **dict.fromkeys(
        ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ALL"],
        plain(ACTIVE, [1, 2], shape=(1, 8), options="ReducerOptions"),
    ),
    **dict.fromkeys(["SPLIT", "SPLIT_V", "UNPACK"], parts),
    **dict.fromkeys(["VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"], resource),
    **dict.fromkeys(["IF", "WHILE", "CALL_ONCE"], calling),
    "ARG_MAX": plain(ACTIVE, 3, shape=IMAGE[:3], made="int32", options="ArgMaxOptions", OutputType=2),
    "ARG_MIN": plain(ACTIVE, 3, shape=IMAGE[:3], made="int32", options="ArgMinOptions", OutputType=2),
    "BATCH_MATMUL": plain((2, 3, 5), (2, 5, 7), shape=(2, 3, 7), options="BatchMatMulOptions"),
    "BATCH_TO_SPACE_ND": plain((4, 2, 3, 8), [2, 2], NO_MARGINS),
    "BROADCAST_ARGS": plain((1,), (1,), shape=(1,)),
    "BROADCAST_TO": plain((8,), list(IMAGE)),
    "CAST": plain(ACTIVE, made="float32", options="CastOptions"),
    "CIRCULAR_BUFFER": circular,
    "CONCATENATION": plain(ACTIVE, ACTIVE, shape=(2, 4, 6, 8), options="ConcatenationOptions"),
    "CONV_2D": filtering((5, 3, 3, 8), (1, 4, 6, 5), options="Conv2DOptions", **STRIDES),
    "CUMSUM": plain(ACTIVE, 1, options="CumsumOptions"),
    "DEPTHWISE_CONV_2D": filtering(
        (1, 3, 2, 8), IMAGE, 3, options="DepthwiseConv2DOptions", DepthMultiplier=1, **STRIDES
    ),
    "DEPTH_TO_SPACE": plain(ACTIVE, shape=(1, 8, 12, 2), options="DepthToSpaceOptions", BlockSize=2),
    "DEQUANTIZE": plain(ACTIVE, made="float32"),
    "DYNAMIC_UPDATE_SLICE": plain(ACTIVE, (1, 1, 6, 8), [0, 2, 0, 0]),
    "EMBEDDING_LOOKUP": plain([0, 2], (3, 9), shape=(2, 9)),
    "EXPAND_DIMS": plain(ACTIVE, [0], shape=(1, *IMAGE)),
    "FILL": plain(list(IMAGE), ()),
    "FULLY_CONNECTED": filtering((7, 12), (2, 7), x=(2, 12), options="FullyConnectedOptions"),
    "GATHER": plain(ACTIVE, [0, 2], shape=(1, 2, 6, 8), options="GatherOptions", Axis=1),
    "GATHER_ND": plain(ACTIVE, [[0, 1], [0, 2]], shape=(2, 6, 8)),
    "L2_NORMALIZATION": ranged({"scale": 2**-7}, options="L2NormOptions"),
    "LEAKY_RELU": plain(ACTIVE, options="LeakyReluOptions", Alpha=0.25),
    "LOGISTIC": ranged({"scale": 2**-8, "zero": -128}),
    "LOG_SOFTMAX": ranged({"scale": 2**-4, "zero": 127}),
    "MIRROR_PAD": plain(ACTIVE, SAME_PADDING, shape=(1, 6, 7, 8), options="MirrorPadOptions"),
    "PACK": plain(ACTIVE, ACTIVE, shape=(2, *IMAGE), options="PackOptions", ValuesCount=2),
    "PAD": plain(ACTIVE, SAME_PADDING, shape=(1, 6, 7, 8)),
    "PADV2": plain(ACTIVE, SAME_PADDING, (1,), shape=(1, 6, 7, 8)),
    "QUANTIZE": plain(ACTIVE, made="int8"),
    "RESHAPE": plain(ACTIVE, [prod(IMAGE)], shape=(prod(IMAGE),)),
    "RESIZE_BILINEAR": plain(ACTIVE, [8, 9], shape=(1, 8, 9, 8), options="ResizeBilinearOptions"),
    "RESIZE_NEAREST_NEIGHBOR": plain(ACTIVE, [8, 9], shape=(1, 8, 9, 8), options="ResizeNearestNeighborOptions"),
    "REVERSE_V2": plain(ACTIVE, [1]),
    "SELECT_V2": plain(_of_type(IMAGE, "bool"), ACTIVE, ACTIVE),
    "SHAPE": plain(ACTIVE, shape=(4,), made="int32", options="ShapeOptions", OutType=2),
    "SLICE": plain(ACTIVE, [0, 1, 0, 0], [1, 2, 6, 8], shape=(1, 2, 6, 8)),
    "SOFTMAX": ranged({"scale": 2**-8, "zero": -128}, options="SoftmaxOptions", Beta=1.0),
    "SPACE_TO_BATCH_ND": plain(ACTIVE, [2, 2], NO_MARGINS, shape=(4, 2, 3, 8)),
    "SPACE_TO_DEPTH": plain(ACTIVE, shape=(1, 2, 3, 32), options="SpaceToDepthOptions", BlockSize=2),
    "SQUEEZE": plain(ACTIVE, shape=IMAGE[1:], options="SqueezeOptions"),
    "STRIDED_SLICE": plain(
        ACTIVE, [0] * 4, list(IMAGE), [1, 2, 1, 1], shape=(1, 2, 6, 8), options="StridedSliceOptions"
    ),
    "SVDF": svdf,
    "TANH": ranged({"scale": 2**-7}),
    "TRANSPOSE": plain(ACTIVE, [0, 2, 1, 3], shape=(1, 6, 4, 8)),
    "TRANSPOSE_CONV": filtering((5, 2, 2, 8), (1, 8, 12, 5), options="TransposeConvOptions", StrideH=2, StrideW=2),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": lstm,
    "TFLite_Detection_PostProcess": detection,
    "SignalDelay": signal((3, 10), (3, 10), delay_length=7),
    "SignalEnergy": signal((20,), ((10,), "uint32"), end_index=9, start_index=1),
    "SignalFftAutoScale": signal((20,), (20,), ((), "int32")),
    "SignalFilterBank": signal((20,), ((9,), "uint64"), constants=[((10,), "int16")] * 5, num_channels=9),
    "SignalFilterBankLog": signal((9,), ((9,), "int16"), input_correction_bits=3, output_scale=64),
    "SignalFilterBankSpectralSubtraction": signal(
        (9,), (9,), (9,), clamping=False, num_channels=9, **dict.fromkeys(SMOOTHING, 2)
    ),
    "SignalFilterBankSquareRoot": signal((9,), ((9,), "uint32"), constants=[((), "int32")]),
    "SignalFramer": signal((3, 10), (3, 2, 12), ((), "bool"), frame_size=12, frame_step=5, prefill=True),
    "SignalIrfft": signal((2, 66), (2, 64), fft_length=64),
    "SignalOverlapAdd": signal((3, 2, 11), (3, 8), frame_step=4),
    "SignalPCAN": signal((9,), (9,), constants=[((9,), "uint32"), ((200,), "int16")], snr_shift=6),
    "SignalRfft": signal((2, 50), (2, 66), fft_length=64),
    "SignalStacker": signal(
        (9,), (27,), ((), "bool"), num_channels=9, stacker_left_context=1, stacker_right_context=1, stacker_step=1
    ),
    "SignalWindow": signal((2, 10), (2, 10), constants=[((10,), "int16")], shift=12),
}
