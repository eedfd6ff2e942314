"""The scratch buffers of CMSIS-NN 7's kernels, read from its source and not measured."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod

from hmsched.graph import Graph, Node, Tensor
from hmsched.graph.tflite.operators import DOMAIN, SAME
from hmsched.graph.window import Window, transposed_windows, windows
from hmsched.targets.tflm.reference import reference_requests
from hmsched.units import round_up

_QUANTISED = ("int8", "uint8", "int16", "uint16")


@dataclass(frozen=True)
class _Call:
    """One quantised operator, of either format."""

    graph: Graph
    node: Node
    x: Tensor
    weights: Tensor
    y: Tensor
    mve: bool

    @property
    def wide(self) -> bool:
        return self.x.dtype.endswith("16")

    @property
    def in_tflite(self) -> bool:
        return self.node.domain == DOMAIN

    def channels(self, tensor: Tensor) -> int:
        return tensor.shape[-1 if self.in_tflite or self.node.attributes.get("channels_last") else 1]

    def sizes(self, tensor: Tensor) -> tuple[int, ...]:
        """The spatial dims of an image or of a filter."""
        return tensor.shape[1:3] if self.in_tflite else tensor.shape[2:]

    def windows(self, transposed: bool = False) -> Sequence[Window]:
        """At least two: a convolution along one axis is one over a single row."""
        options = self.node.attributes
        if self.in_tflite:
            options = {
                "auto_pad": "SAME_UPPER" if options["padding"] == SAME else "VALID",
                "strides": (options["stride_h"], options["stride_w"]),
                "dilations": (options.get("dilation_h_factor", 1), options.get("dilation_w_factor", 1)),
            }
        found = (transposed_windows if transposed else windows)(options, self.sizes(self.x), self.sizes(self.weights))
        return [Window(1), *found] if len(found) == 1 else found

    @property
    def taps(self) -> int:
        return prod(self.sizes(self.weights))


def cmsis_requests(graph: Graph, node: Node, mve: bool) -> list[int]:
    """The bytes of each buffer, with Helium (`mve`) or with the DSP extension."""
    # A fused step computes on what its DequantizeLinear parts read.
    quantised = {part.outputs[0]: part.inputs[0] for part in node.parts if part.op == "DequantizeLinear"}
    for part in node.unfused:
        if part.kind in _RULES:
            rule, *places = _RULES[part.kind]
            x, weights = (graph.tensor(quantised.get(part.inputs[place], part.inputs[place])) for place in places)
            if x.dtype in _QUANTISED:
                return rule(_Call(graph, part, x, weights, graph.tensor(node.outputs[0]), mve))
    return reference_requests(graph, node)


def _columns(call: _Call) -> int:
    """The general convolution unrolls two windows as 16-bit values, or four as they are with Helium."""
    length = call.taps * call.channels(call.x)
    if call.wide:
        return 8 * round_up(length, 8) if call.mve else 4 * length
    return 4 * round_up(length, 16 if call.mve else 4)


def _convolution(call: _Call) -> list[int]:
    channels, along = call.channels(call.x), call.windows()
    grouped = call.channels(call.weights) != channels
    if not call.in_tflite and grouped and call.channels(call.weights) == 1:
        return _depthwise(call)
    if call.wide or grouped or along[-1].dilation != 1:
        return [_columns(call)]
    if all((window.kernel, window.before, window.dilation) == (1, 0, 1) for window in along):
        return []
    is_row = prod(call.sizes(call.x)[:-1]) == 1 and call.taps == along[-1].kernel
    if call.mve and is_row and along[-1].stride * channels % 4 == 0 and call.weights.dtype != "int4":
        return [_row(call, along[-1])]
    return [_columns(call)]


def _row(call: _Call, window: Window) -> int:
    """Along a single row, Helium copies only the ends that padding reaches."""
    width, count = call.sizes(call.x)[-1], call.sizes(call.y)[-1]
    uneven = ((count - 1) * window.stride + window.kernel - width) % 2
    left, right = -(-window.before // window.stride), -(-(window.before + uneven) // window.stride)
    if left + right > count:
        return _columns(call)
    return call.channels(call.x) * (window.kernel + max(window.before, (right if uneven else window.before) - 1))


def _depthwise(call: _Call) -> list[int]:
    channels, made, along = call.channels(call.x), call.channels(call.y), call.windows()
    is_plain = not call.wide and call.weights.dtype != "int4"
    if call.mve and is_plain and channels == 1 < made:  # it becomes a convolution, with its filter transposed
        one_channel = (made, *call.sizes(call.weights), 1) if call.in_tflite else call.weights.shape
        as_convolution = replace(call, weights=replace(call.weights, shape=one_channel))
        return [sum(_convolution(as_convolution)) + made * call.taps]
    if channels != made or any(window.dilation != 1 for window in along):
        return []
    if call.wide:
        return [8 * channels * call.taps + 8 if call.mve else 2 * channels * call.taps] if call.taps < 512 else []
    if call.x.shape[0] != 1:
        return []
    if call.mve:
        return [496 * call.taps]
    return [] if is_plain and all(w.kernel == 3 and w.before <= 1 for w in along) else [2 * channels * call.taps]


def _transposed(call: _Call) -> list[int]:
    if call.wide:
        return reference_requests(call.graph, call.node)
    channels, made = call.channels(call.x), call.channels(call.y)
    *_, down, across = call.windows(transposed=True)
    if channels > 16 and max(down.stride, across.stride) <= 2:  # a convolution with the filter reversed
        return [_columns(call), call.taps * channels * made]
    row = (call.sizes(call.x)[-1] - 1) * across.stride + max(across.kernel, down.stride)
    return [4 * made * row * max(down.kernel, down.stride)]


def _product(call: _Call) -> list[int]:
    return [4 * call.y.shape[-1]] if call.mve and not call.wide and call.y.shape else []


def _fully_connected(call: _Call) -> list[int]:
    if call.wide or call.weights.dtype == "int4":
        return []
    if len(call.y.shape) > 2 and call.weights.shape[-1] % 4 == 0:  # a 1x1 convolution, which scales by channel
        return [] if call.node.attributes.get("per_channel") else [8 * call.y.shape[-1]]
    return _product(call)


def _average(call: _Call) -> list[int]:
    return [] if call.mve else [4 * call.channels(call.x)]


def _svdf(call: _Call) -> list[int]:
    return [*reference_requests(call.graph, call.node), 4 * call.weights.shape[0] if call.mve else 0]


def _lstm(call: _Call) -> list[int]:
    return reference_requests(call.graph, call.node)[:3]


# The rule, and the places of the activation and of the weights among the inputs.
_RULES: dict[str, tuple[Callable[[_Call], list[int]], int, int]] = {
    "tflite.AVERAGE_POOL_2D": (_average, 0, 0),
    "tflite.BATCH_MATMUL": (_product, 0, 1),
    "tflite.CONV_2D": (_convolution, 0, 1),
    "tflite.DEPTHWISE_CONV_2D": (_depthwise, 0, 1),
    "tflite.FULLY_CONNECTED": (_fully_connected, 0, 1),
    "tflite.SVDF": (_svdf, 0, 1),
    "tflite.TRANSPOSE_CONV": (_transposed, 2, 1),
    "tflite.UNIDIRECTIONAL_SEQUENCE_LSTM": (_lstm, 0, 0),
    "AveragePool": (_average, 0, 0),
    "Conv": (_convolution, 0, 1),
    "ConvInteger": (_convolution, 0, 1),
    "ConvTranspose": (_transposed, 0, 1),
    "Gemm": (_product, 0, 0),
    "GlobalAveragePool": (_average, 0, 0),
    "MatMul": (_product, 0, 0),
    "MatMulInteger": (_product, 0, 0),
    "QLinearConv": (_convolution, 0, 3),
    "QLinearMatMul": (_product, 0, 0),
    "com.microsoft.QGemm": (_product, 0, 0),
    "com.microsoft.QLinearAveragePool": (_average, 0, 0),
    "com.microsoft.QLinearGlobalAveragePool": (_average, 0, 0),
}
