"""The geometry of sliding windows: convolutions, their transposes and pools."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hmsched.errors import Error
from hmsched.graph.ranges import Dim, Shape, ceil_div, either, high, low, maximum, minimum


@dataclass(frozen=True, slots=True)
class Window:
    """A window along one axis, with its padding made explicit."""

    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def reach(self) -> int:
        """How many input places lie between its first tap and its last, both included."""
        return (self.kernel - 1) * self.dilation + 1

    def output_size(self, size: Dim, ceil_mode: bool = False) -> Dim:
        """How many windows fit into `size` places and their padding."""
        room = size + (self.before + self.after - self.reach)
        if not ceil_mode:
            return room // self.stride + 1
        # A window that would start in the padding at the end is dropped.
        return minimum(ceil_div(room, self.stride) + 1, ceil_div(size + self.before, self.stride))

    def transposed_size(self, size: Dim) -> Dim:
        """The output of a transposed convolution; output padding is a negative `after`."""
        return (size - 1) * self.stride + (self.reach - self.before - self.after)

    def padded_by(self, total: int, mode: str) -> "Window":
        """With `total` places of padding, the odd one at the end for SAME_UPPER and else at the start."""
        before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        return replace(self, before=before, after=total - before)


def windows(attributes: Mapping[str, Any], sizes: Sequence[int], kernel: Sequence[int]) -> list[Window]:
    """A convolution's or pool's window along each spatial axis of an input of `sizes`."""
    stated, mode = _stated(attributes, len(sizes), kernel)
    if not mode.startswith("SAME"):
        return stated
    return [
        window.padded_by(max(0, (-(-size // window.stride) - 1) * window.stride + window.reach - size), mode)
        for window, size in zip(stated, sizes, strict=True)
    ]


def transposed_windows(attributes: Mapping[str, Any], sizes: Sequence[int], kernel: Sequence[int]) -> list[Window]:
    """A transposed convolution's windows: `before` and `after` are what it crops from the full result."""
    stated, mode = _stated(attributes, len(sizes), kernel)
    extras = _per_axis(attributes, "output_padding", len(sizes), 0)
    wanted = attributes.get("output_shape", ())[-len(sizes) :]
    result = []
    for axis, (window, size, extra) in enumerate(zip(stated, sizes, extras, strict=True)):
        if wanted or mode.startswith("SAME"):
            full = (size - 1) * window.stride + window.reach + extra
            goal = wanted[axis] if wanted else size * window.stride
            window = window.padded_by(max(0, full - goal), mode)
            extra += max(0, goal - full)
        result.append(replace(window, after=window.after - extra))
    return result


def output_sizes(attributes: Mapping[str, Any], sizes: Shape, kernel: Sequence[int], pool: bool = False) -> Shape:
    """The spatial dims of a convolution's or pool's output."""
    stated, mode = _stated(attributes, len(sizes), kernel)
    result = []
    for window, size in zip(stated, sizes, strict=True):
        count = window.output_size(size, pool and bool(attributes.get("ceil_mode")))
        if mode.startswith("SAME"):
            count = ceil_div(size, window.stride)
        elif pool and high(count) <= 0 < low(size + (window.before + window.after - window.reach + window.stride)):
            count = 1  # runtimes that divide towards zero still make one window
        elif pool and low(count) <= 0 < high(count) and window.stride > 1:
            count = either(count, 1)
        elif high(count) <= 0 < high(size):
            raise Error(f"its window of {window.reach} is larger than its padded input of {size}")
        result.append(maximum(0, count))
    return tuple(result)


def _stated(attributes: Mapping[str, Any], rank: int, kernel: Sequence[int]) -> tuple[list[Window], str]:
    mode = attributes.get("auto_pad") or "NOTSET"
    if mode not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise Error(f"its auto_pad {mode!r} is not one that ONNX defines")
    if rank < 1 or len(kernel) != rank or tuple(attributes.get("kernel_shape", kernel)) != tuple(kernel):
        raise Error(f"its kernel {list(kernel)} does not match its kernel_shape, or its input's {rank} spatial axes")
    if min(kernel) < 1:
        raise Error(f"its kernel {list(kernel)} is empty")
    strides, dilations = _per_axis(attributes, "strides", rank, 1), _per_axis(attributes, "dilations", rank, 1)
    pads = _per_axis(attributes if mode == "NOTSET" else {}, "pads", 2 * rank, 0)
    return [Window(*row) for row in zip(kernel, strides, dilations, pads[:rank], pads[rank:], strict=True)], mode


def _per_axis(attributes: Mapping[str, Any], name: str, length: int, least: int) -> tuple[int, ...]:
    values: tuple[int, ...] = attributes.get(name) or (least,) * length
    if len(values) != length or min(values) < least:
        raise Error(f"its {name} {list(values)} must be {length} numbers of at least {least}")
    return values
