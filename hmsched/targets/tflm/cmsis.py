"""The paths that CMSIS-NN's integer kernels take, and the scratch that TFLite Micro requests for each."""

from collections.abc import Sequence
from math import prod

from hmsched.graph.ops import Conv, Dense, Pool, Reduce, Sliding, TransposedConv
from hmsched.graph.tflite.operators import DOMAIN
from hmsched.graph.window import Window
from hmsched.targets.tflm.kernels import Call
from hmsched.units import round_up

_INTEGERS = ("int8", "uint8", "int16", "uint16")  # a converter turns ONNX's unsigned ones into signed ones
_DEPTHWISE_BLOCK = 124  # channels that Helium's depthwise kernel takes at a time: CH_IN_BLOCK_MVE
_REVERSING_CHANNELS = 16  # with more, a transposed convolution runs as a plain one: REVERSE_TCOL_EFFICIENT_THRESHOLD


def cmsis_requests(call: Call) -> list[int] | None:
    """The bytes of each scratch buffer, or None if the operator is left to its reference kernel."""
    spec = call.spec
    if not spec.inputs or spec.x.dtype not in _INTEGERS:
        return None
    match spec:
        case Conv():
            size = _depthwise_bytes(call, spec) if spec.is_depthwise else _convolution_bytes(call, spec)
        case TransposedConv() if not _is_wide(spec):
            return _transposed_requests(call, spec)
        case Dense():
            return _dense_requests(call, spec)
        case Pool(kind="average"):
            size = _average_bytes(call, spec.channels(spec.x))
        case Reduce(kind="mean", is_pool=True):
            size = _average_bytes(call, prod(spec.y.shape[1:]))
        case _:
            return None
    return [size] if size else []


def runs_as_convolution(call: Call, conv: Conv) -> bool:
    """Whether Helium turns a depthwise layer of one input channel into a plain convolution."""
    least_outputs = 9 if call.kernels.arm_compiler else 2
    is_int8 = not _is_wide(conv) and conv.weights.dtype != "int4"
    return call.kernels.has_helium and is_int8 and conv.channels(conv.x) == 1 and conv.channels(conv.y) >= least_outputs


def runs_as_pointwise(dense: Dense) -> bool:
    """Whether an int8 fully connected layer runs as a 1x1 convolution."""
    return len(dense.y.shape) > 2 and dense.depth % 4 == 0


def has_kernel_sums(call: Call, dense: Dense) -> bool:
    """Whether the kernel needs the sum of each output channel's weights."""
    if not call.kernels.has_helium or _is_wide(dense) or dense.weights.dtype == "int4":
        return False
    return not (_is_fully_connected(call, dense) and runs_as_pointwise(dense))


def keeps_kernel_sums(call: Call, dense: Dense) -> bool:
    """Whether those sums are made once and kept in the tail, as the default build does, and not in scratch."""
    operands = [dense.weights, *([dense.bias] if dense.bias else [])]
    return _is_fully_connected(call, dense) and all(call.is_constant(operand.tensor) for operand in operands)


def row_ends(call: Call, conv: Conv) -> tuple[int, int] | None:
    """If Helium's kernel for a single row runs: how many outputs it computes from padded copies, left and right."""
    *_, across = windows = _windows(conv)
    is_row = prod(conv.sizes(conv.x)[:-1]) == 1 and conv.taps == across.kernel and across.dilation == 1
    if not call.kernels.has_helium or not is_row or _is_wide(conv) or _is_pointwise(windows):
        return None
    if conv.groups > 1 or across.stride * conv.channels(conv.x) % 4:
        return None
    padding_right = across.before + row_padding(conv) % 2
    left, right = -(-across.before // across.stride), -(-padding_right // across.stride)
    return (left, right) if left + right <= conv.sizes(conv.y)[-1] else None


def row_padding(conv: Conv) -> int:
    """The padding of a row on both sides together. It is negative if the last window ends before the row does."""
    across = conv.windows[-1]
    return (conv.sizes(conv.y)[-1] - 1) * across.stride + across.kernel - conv.sizes(conv.x)[-1]


def row_is_miscomputed(call: Call, conv: Conv) -> bool:
    """Whether Helium's kernel for a single row reads other bytes than the row and its padding.

    For the right end it copies all but one pixel of a window, and pads that. With a stride, the copy may not end where
    the row does, or the padding may be too short.
    """
    ends, across = _ends_in_use(call, conv), conv.windows[-1]
    if not ends or not (right := ends[1]):
        return False
    copy_start = (conv.sizes(conv.y)[-1] - right) * across.stride - across.before
    padding = right if row_padding(conv) % 2 else across.before
    return copy_start + across.kernel - 1 != conv.sizes(conv.x)[-1] or (right - 1) * across.stride >= padding


def row_is_refused(call: Call, conv: Conv) -> bool:
    """That kernel fails if the windows leave two or more pixels at the end of the row."""
    return _ends_in_use(call, conv) is not None and row_padding(conv) <= -2


def transposed_is_miscomputed(conv: TransposedConv) -> bool:
    """Whether the kernel loses rows: it crops the top only by whole strides, and by no more than the input makes."""
    if conv.x.dtype != "int8" or _runs_reversed(conv) or len(conv.windows) < 2:
        return False
    down = conv.windows[-2]
    return down.before % down.stride != 0 or down.before > conv.sizes(conv.x)[-2] * down.stride


def _runs_reversed(conv: TransposedConv) -> bool:
    """Whether it runs as a plain convolution, with its filter reversed."""
    return conv.channels(conv.x) > _REVERSING_CHANNELS and all(window.stride <= 2 for window in conv.windows)


def _ends_in_use(call: Call, conv: Conv) -> tuple[int, int] | None:
    """int4 weights get the scratch of that kernel, but run in another."""
    is_plain = not conv.is_depthwise or runs_as_convolution(call, conv)
    return row_ends(call, conv) if is_plain and conv.x.dtype == conv.weights.dtype == "int8" else None


def _is_wide(spec: Sliding | Dense) -> bool:
    return spec.x.dtype.endswith("16")


def _is_fully_connected(call: Call, dense: Dense) -> bool:
    """Otherwise it is a BATCH_MATMUL. A converter makes the first of an ONNX product with constant weights."""
    return dense.flattens or (call.node.domain != DOMAIN and call.is_constant(dense.weights.tensor))


def _windows(spec: Sliding) -> Sequence[Window]:
    """At least two: a convolution along one axis is one over a single row."""
    return [Window(1), *spec.windows] if len(spec.windows) == 1 else spec.windows


def _is_pointwise(windows: Sequence[Window]) -> bool:
    return all((window.kernel, window.before, window.dilation) == (1, 0, 1) for window in windows)


def _column_bytes(call: Call, spec: Conv | TransposedConv) -> int:
    """The general convolution unrolls two windows as 16-bit values, or four as they are with Helium."""
    length = spec.taps * spec.channels(spec.x)
    if _is_wide(spec):
        return 8 * round_up(length, 8) if call.kernels.has_helium else 4 * length
    return 4 * round_up(length, 16 if call.kernels.has_helium else 4)


def _pointwise_bytes(call: Call, channels: int) -> int:
    """At stride 1. Arm Compiler's kernel copies two pixels as 16-bit values."""
    return 4 * channels if call.kernels.arm_compiler and not call.kernels.has_helium else 0


def _convolution_bytes(call: Call, conv: Conv) -> int:
    """int4 weights get what int8 weights would."""
    channels, across = conv.channels(conv.x), conv.windows[-1]
    if _is_pointwise(conv.windows) and conv.groups == 1 and not _is_wide(conv):
        return _pointwise_bytes(call, channels) if all(window.stride == 1 for window in conv.windows) else 0
    if ends := row_ends(call, conv):
        padding_right = ends[1] if row_padding(conv) % 2 else across.before
        return channels * (across.kernel + max(across.before, padding_right - 1))
    return _column_bytes(call, conv)


def _depthwise_bytes(call: Call, conv: Conv) -> int:
    channels, made, windows = conv.channels(conv.x), conv.channels(conv.y), _windows(conv)
    if _is_wide(conv):
        return 0
    if runs_as_convolution(call, conv):
        transposed_filter = made * conv.taps
        return _convolution_bytes(call, conv) + transposed_filter
    if channels != made or conv.x.shape[0] != 1 or any(window.dilation != 1 for window in windows):
        return 0
    if call.kernels.has_helium:
        return 4 * _DEPTHWISE_BLOCK * conv.taps
    has_own_kernel = conv.weights.dtype != "int4" and all(one.kernel == 3 and one.before <= 1 for one in windows)
    return 0 if has_own_kernel else 2 * channels * conv.taps


def _transposed_requests(call: Call, conv: TransposedConv) -> list[int]:
    """The second buffer holds the reversed filter, and is requested even when it is empty."""
    channels, made = conv.channels(conv.x), conv.channels(conv.y)
    *_, down, across = _windows(conv)
    if _runs_reversed(conv):
        return [_column_bytes(call, conv), conv.taps * channels * made]
    row = (conv.sizes(conv.x)[-1] - 1) * across.stride + max(across.kernel, down.stride)  # `down`, as in the source
    return [4 * made * row * max(down.kernel, down.stride), 0]


def _dense_requests(call: Call, dense: Dense) -> list[int]:
    channels = dense.y.shape[-1] if dense.y.shape else 1
    if has_kernel_sums(call, dense):
        return [] if keeps_kernel_sums(call, dense) else [4 * channels]
    is_int8 = not _is_wide(dense) and dense.weights.dtype != "int4"
    if is_int8 and _is_fully_connected(call, dense) and runs_as_pointwise(dense):
        scales = 0 if call.is_per_channel(dense.weights) else 8 * channels  # the convolution wants them by channel
        return [size for size in (scales, _pointwise_bytes(call, dense.depth)) if size]
    return []


def _average_bytes(call: Call, channels: int) -> int:
    """Helium sums in registers."""
    return 0 if call.kernels.has_helium else 4 * channels
