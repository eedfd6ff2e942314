"""The geometry of sliding windows: convolutions, their transposes, pools, padding, scaling and slices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmsched.errors import Error
from hmsched.graph.ranges import Dim, Shape, between, ceil_div, either, high, is_fixed, low, maximum, minimum

Places = NDArray[np.int64]


class Span(NamedTuple):
    """The positions along one axis from `start` up to `stop`, which is left out."""

    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start


@dataclass(frozen=True, slots=True)
class Footprint:
    """What a stretch of an output axis reads of an input axis of `size` positions.

    Output position `o` reads from `(o + early) // per * step + start` up to `(o + late) // per * step + stop`.
    """

    size: int
    step: int = 1
    start: int = 0
    stop: int = 1
    per: int = 1
    early: int = 0
    late: int = 0
    head: int = 0  # no stretch reads less than this far into the input,
    tail: int = 0  # or starts closer than this to its end

    @classmethod
    def of_groups(cls, size: int, outputs: int, inputs: int, margin: int = 0) -> "Footprint":
        """Every `outputs` positions come from the next `inputs`, and `margin` more on each side."""
        return cls(size, inputs, -margin, inputs + margin, outputs)

    @classmethod
    def of_padding(cls, size: int, before: int, after: int, mirrored: bool) -> "Footprint":
        """Even a stretch that is all padding needs the edge that it continues."""
        head, tail = (1 + max(0, amount) if mirrored else 1 for amount in (before, after))
        return cls(size, 1, -before, 1 - before, head=head, tail=tail)

    def first(self, starts: Places) -> Places:
        """The first position read by stretches that begin at `starts`."""
        unbounded = (starts + self.early) // self.per * self.step + self.start
        return np.minimum(np.maximum(unbounded, 0), self.size - self.tail)

    def end(self, stops: Places) -> Places:
        """The position after the last one read by stretches that end at `stops`."""
        unbounded = (stops + (self.late - 1)) // self.per * self.step + self.stop
        return np.minimum(np.maximum(unbounded, self.head), self.size)

    def lead(self, stops: NDArray[np.float64]) -> NDArray[np.float64]:
        """`end` as a straight line, which goes on between positions and beyond the edges."""
        return (stops + (self.late - self.per)) * (self.step / self.per) + self.stop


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
        """How many input positions lie between its first tap and its last, both included."""
        return (self.kernel - 1) * self.dilation + 1

    def output_size(self, size: Dim, ceil_mode: bool = False) -> Dim:
        """How many windows fit into `size` positions and their padding."""
        room = size + (self.before + self.after - self.reach)
        if not ceil_mode:
            return room // self.stride + 1
        # A window that would start in the padding at the end is dropped.
        return minimum(ceil_div(room, self.stride) + 1, ceil_div(size + self.before, self.stride))

    def transposed_size(self, size: Dim) -> Dim:
        """The output of a transposed convolution; output padding is a negative `after`."""
        return (size - 1) * self.stride + (self.reach - self.before - self.after)

    def padded_by(self, total: int, mode: str) -> "Window":
        """With `total` positions of padding, the odd one at the end for SAME_UPPER and else at the start."""
        before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        return replace(self, before=before, after=total - before)

    def footprint(self, size: int) -> Footprint:
        return Footprint(size, self.stride, -self.before, self.reach - self.before)

    def transposed_footprint(self, size: int) -> Footprint:
        """A stretch that begins in a gap between windows takes the window before the gap too."""
        early = self.before + min(0, self.stride - self.reach)
        return Footprint(size, per=self.stride, early=early, late=self.before, head=1, tail=1)

    def narrowed(self, made: Span, read: Span) -> "Window":
        """The window that makes `made` out of `read`: only the edges of the whole keep their padding."""
        overhang = (made.stop - 1) * self.stride + self.reach - self.before - read.stop
        before = read.start + self.before - made.start * self.stride
        return replace(self, before=before, after=min(self.after, max(0, overhang)))

    def transposed_narrowed(self, made: Span, read: Span) -> "Window":
        """The transposed window that crops to `made` what it makes out of `read`."""
        after = (read.stop - 1) * self.stride + self.reach - self.before - made.stop
        return replace(self, before=made.start + self.before - read.start * self.stride, after=after)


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
            if pool and window.reach > window.kernel:  # see `pool_dispute`
                count = either(count, count - ceil_div(window.reach - window.kernel, window.stride))
        elif pool and high(count) <= 0 < low(size + (window.before + window.after - window.reach + window.stride)):
            count = 1  # runtimes that divide towards zero still make one window
        elif pool and low(count) <= 0 < high(count) and window.stride > 1:
            count = either(count, 1)
        elif high(count) <= 0 < high(size):
            raise Error(f"its window of {window.reach} is larger than its padded input of {size}")
        result.append(maximum(0, count))
    return tuple(result)


def transposed_sizes(attributes: Mapping[str, Any], sizes: Shape, kernel: Sequence[int]) -> Shape:
    """The spatial dims of a transposed convolution's output."""
    if wanted := attributes.get("output_shape", ())[-len(sizes) :]:
        return tuple(wanted)
    stated, mode = _stated(attributes, len(sizes), kernel)
    extras = _per_axis(attributes, "output_padding", len(sizes), 0)
    result = []
    for window, size, extra in zip(stated, sizes, extras, strict=True):
        if mode.startswith("SAME"):  # see `transposed_dispute`
            spare = window.reach + extra - window.stride
            result.append(size * window.stride + between(min(0, spare), max(0, min(extra, spare))))
        else:
            result.append(window.transposed_size(size) + extra)
    return tuple(result)


def pool_dispute(attributes: Mapping[str, Any], sizes: Shape) -> str:
    """Why runtimes pad this pool differently, or "" if they agree.

    ONNX Runtime works out SAME padding without the dilation, and lets it be negative.
    """
    stated, mode = _stated(attributes, len(sizes), attributes.get("kernel_shape", ()))
    if not mode.startswith("SAME"):
        return ""
    if any(window.reach > window.kernel for window in stated):
        return f"it has both dilations and the auto_pad {mode}"
    for window, size in zip(stated, sizes, strict=True):
        unread = size - (ceil_div(size, window.stride) - 1) * window.stride - window.kernel
        if high(unread) > (1 if mode == "SAME_UPPER" else 2):
            return f"its stride exceeds its window under the auto_pad {mode}"
    return ""


def transposed_dispute(attributes: Mapping[str, Any], kernel: Sequence[int]) -> str:
    """Why runtimes give this transposed convolution different sizes, or "" if they agree.

    Under SAME the standard makes the size times the stride. ONNX Runtime only crops towards that, and ONNX's shape
    inference adds the output padding to it.
    """
    stated, mode = _stated(attributes, len(kernel), kernel)
    if not mode.startswith("SAME") or attributes.get("output_shape"):
        return ""
    if is_fixed(transposed_sizes(attributes, (1,) * len(kernel), kernel)):
        return ""
    if any(window.stride > window.reach for window in stated):
        return f"its stride exceeds its window under the auto_pad {mode}"
    return f"it has both an output_padding and the auto_pad {mode}"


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
