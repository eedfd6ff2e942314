"""The scratch buffers that TFLite Micro's reference kernels ask for."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any

from hmsched.graph import Graph, Node, Tensor
from hmsched.graph.tflite.operators import DETECTION, DOMAIN

_Inputs = Sequence[Tensor]
_Options = Mapping[str, Any]
_ABSENT = Tensor("", (0,), "", 0)
_POINTER_BYTES = 8  # on the host; a 32-bit device needs less


def reference_requests(graph: Graph, node: Node) -> list[int]:
    """The bytes of each buffer, in the order in which the kernel asks."""
    if node.domain != DOMAIN or node.op not in _RULES:
        return []
    inputs = [graph.tensor(name) if name else _ABSENT for name in node.inputs]
    return _RULES[node.op](inputs, graph.tensor(node.outputs[0]), node.attributes)


def _unpacked_weights(inputs: _Inputs, output: Tensor, options: _Options) -> list[int]:
    return [prod(inputs[1].shape)] if inputs[1].dtype == "int4" else []


def _transposed_convolution(inputs: _Inputs, output: Tensor, options: _Options) -> list[int]:
    sums = {"int8": 4, "int16": 8}.get(inputs[2].dtype, 0) * prod(output.shape)
    widened_bias = [8 * prod(bias.shape) for bias in inputs[3:] if bias.dtype == "int16"]
    return [*widened_bias, sums]


def _counters(inputs: _Inputs, output: Tensor, options: _Options) -> list[int]:
    return [4 * len(inputs[0].shape), 4 * prod(inputs[1].shape)]


def _sums(inputs: _Inputs, output: Tensor, options: _Options) -> list[int]:
    sums = 4 * prod(output.shape) if inputs[0].dtype in ("int8", "int16") else 0
    return [sums, *_counters(inputs, output, options)]


def _svdf(inputs: _Inputs, output: Tensor, options: _Options) -> list[int]:
    by_filter = 4 * inputs[0].shape[0] * inputs[1].shape[0]
    return [by_filter, by_filter // options["rank"]] if inputs[0].dtype == "int8" else [by_filter]


def _lstm(inputs: _Inputs, output: Tensor, options: _Options) -> list[int]:
    cell_state = inputs[19]
    return [cell_state.bytes] * 4


def _detection(inputs: _Inputs, output: Tensor, options: _Options) -> list[int]:
    boxes, most = inputs[0].shape[1], options["max_detections"]
    words = [4 * boxes, prod(inputs[1].shape[1:]), boxes, boxes, boxes * most, boxes * most, boxes, boxes * most]
    words += [boxes * max(options["num_classes"], most), boxes * min(boxes, most)]
    return [boxes, *(4 * count for count in words)]


_RULES: dict[str, Callable[[_Inputs, Tensor, _Options], list[int]]] = {
    "ADD_N": lambda inputs, output, options: [_POINTER_BYTES * len(inputs)],
    "CONV_2D": _unpacked_weights,
    "DEPTHWISE_CONV_2D": _unpacked_weights,
    "FULLY_CONNECTED": _unpacked_weights,
    "MEAN": _sums,
    "MIRROR_PAD": lambda inputs, output, options: [4 * len(inputs[0].shape)] * 2,
    "REDUCE_ALL": _counters,
    "REDUCE_MAX": _counters,
    "REDUCE_MIN": _counters,
    "SUM": _sums,
    "SVDF": _svdf,
    "SignalRfft": lambda inputs, output, options: [options["fft_length"] * inputs[0].bytes // prod(inputs[0].shape)],
    "TRANSPOSE_CONV": _transposed_convolution,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm,
    DETECTION: _detection,
}
