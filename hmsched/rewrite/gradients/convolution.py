"""Convolution's three forms: forward, the gradient of the input, and the gradient of the filter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from hmsched.errors import Error
from hmsched.graph.onnx.stored import plain_attributes
from hmsched.graph.onnx.structure import Entry
from hmsched.graph.window import Window, transposed_windows, windows
from hmsched.rewrite.gradients.forward import Forward, Shape
from hmsched.rewrite.gradients.site import Gradient, Site
from hmsched.rewrite.gradients.sums import contract
from hmsched.rewrite.gradients.tape import Term
from hmsched.units import format_shape


@dataclass(frozen=True)
class Geometry:
    """Windows over `sizes` positions that give `counts` results along each axis."""

    windows: Sequence[Window]
    sizes: Sequence[int]
    counts: Sequence[int]

    @property
    def overhangs(self) -> list[int]:
        """How far the last window reaches past the input; negative where the stride leaves a remainder."""
        return [
            (count - 1) * window.stride + window.reach - window.before - size
            for window, size, count in zip(self.windows, self.sizes, self.counts, strict=True)
        ]

    @property
    def attributes(self) -> dict[str, Any]:
        return {
            "kernel_shape": [window.kernel for window in self.windows],
            "strides": [window.stride for window in self.windows],
            "dilations": [window.dilation for window in self.windows],
            "pads": [*(window.before for window in self.windows), *(max(0, extra) for extra in self.overhangs)],
        }

    def swapped(self) -> "Geometry":
        """With results and taps exchanged: the results of the forward form are the taps of the filter's gradient."""
        pairs = zip(self.windows, self.counts, strict=True)
        taps = [Window(count, window.dilation, window.stride, window.before) for window, count in pairs]
        return Geometry(taps, self.sizes, [window.kernel for window in self.windows])


def convolve(data: Term, filters: Term, geometry: Geometry, group: int) -> Term:
    """The forward form, which computes no more results than the geometry has."""
    axes, sizes, surplus = list(geometry.windows), list(geometry.sizes), []
    for axis, (window, count, overhang) in enumerate(zip(axes, geometry.counts, geometry.overhangs, strict=True)):
        if -overhang >= window.stride and count == 1:
            axes[axis] = replace(window, stride=1 - overhang)
        elif -overhang >= window.stride:
            if sizes[axis] + overhang < 1:  # all its windows lie in the padding
                surplus.append(axis)
            sizes[axis] = max(1, sizes[axis] + overhang)
    if cut := [axis for axis, size in enumerate(sizes) if size != geometry.sizes[axis]]:
        data = data.op("Slice", [0] * len(cut), [sizes[axis] for axis in cut], [axis + 2 for axis in cut])
    result = data.op("Conv", filters, group=group, **Geometry(axes, sizes, geometry.counts).attributes)
    for axis in surplus:
        result = result.slice(axis + 2, 0, geometry.counts[axis])
    return result


def spread(results: Term, filters: Term, geometry: Geometry, group: int) -> Term:
    """The gradient of the input: each result goes back to the positions of its window."""
    remainders = [max(0, -overhang) for overhang in geometry.overhangs]
    return results.op("ConvTranspose", filters, group=group, output_padding=remainders, **geometry.attributes)


def correlate(data: Term, results: Term, filters: Term, batch: int | None, geometry: Geometry, group: int) -> Term:
    """The gradient of the filter, in whichever form needs the fewest bytes besides."""
    outputs, inputs, *kernel = data.tape.forward.fixed(filters.shape)
    spatial_axes = list(range(len(kernel)))
    if group == 1 and geometry.sizes == geometry.counts and all(_is_pointwise(w) for w in geometry.windows):
        unit = [None] * len(kernel)
        return contract(
            (results, ["n", "m", *spatial_axes]), (data, ["n", "c", *spatial_axes]), (filters, ["m", "c", *unit])
        )
    size = outputs * inputs * prod(kernel)
    if batch and (inputs == 1 or len(kernel) < 3):  # runtimes stop at three spatial axes
        copies = batch * (group * inputs * prod(geometry.sizes) + outputs * prod(geometry.counts))
        if batch * size <= copies + size:
            by_sample = _by_sample(data, results, batch, (outputs, inputs), geometry.swapped(), group)
            return (
                by_sample.reshape((batch, *filters.shape)).sum([0], keep=False)
                if batch > 1
                else by_sample.reshape_like(filters)
            )
    # The batch becomes the channels that are summed over, and the input's channels become the batch.
    swap = [1, 0, *(axis + 2 for axis in spatial_axes)]
    if group == 1:
        data = data.op("Transpose", perm=swap)
    else:
        data = data.reshape((None, group, inputs, prod(geometry.sizes))).op("Transpose", perm=[2, 1, 0, 3])
        data = data.reshape((inputs, None, *geometry.sizes))
    result = convolve(data, results.op("Transpose", perm=swap), geometry.swapped(), group)
    return result.op("Transpose", perm=swap) if inputs > 1 else result.reshape_like(filters)


def _by_sample(data: Term, results: Term, batch: int, channels: tuple[int, int], taps: Geometry, group: int) -> Term:
    """Each sample's own gradient, from views alone: samples become groups, and a group's channels an axis."""
    outputs, inputs = channels
    if inputs > 1:
        taps = Geometry([Window(1), *taps.windows], [inputs, *taps.sizes], [inputs, *taps.counts])
    data = data.reshape((1, batch * group, *taps.sizes))
    results = results.reshape((batch * outputs, 1, *(window.kernel for window in taps.windows)))
    return convolve(data, results, taps, batch * group)


def _is_pointwise(window: Window) -> bool:
    return (window.kernel, window.stride, window.before) == (1, 1, 0)


def _convolution(site: Site) -> Term:
    """A transposed convolution is the gradient of a plain one, so its own gradients are the other two forms."""
    x, filters, group = site.input(0), site.input(1), site.attributes.get("group", 1)
    sizes, counts, kernel = site.fixed(x.shape[2:]), site.fixed(site.y.shape[2:]), site.fixed(filters.shape[2:])
    if site.index == 2:
        return site.dy.sum([0, *range(2, len(x.shape))], keep=False)
    if site.node.op_type == "Conv":
        geometry = Geometry(windows(site.attributes, sizes, kernel), sizes, counts)
        if site.index == 0:
            return spread(site.dy, filters, geometry, group)
        return correlate(x, site.dy, filters, x.shape[0], geometry, group)
    geometry = Geometry(transposed_windows(site.attributes, sizes, kernel), counts, sizes)
    if site.index == 0:
        return convolve(site.dy, filters, geometry, group)
    return correlate(site.dy, x, filters, x.shape[0], geometry, group)


def _check(forward: Forward, entry: Entry) -> None:
    """Refuse what no runtime would run, though its sizes can be planned."""
    attributes, (_, filters, *bias) = plain_attributes(entry.proto), entry.inputs
    group, first, channels = attributes.get("group", 1), forward.shape(filters)[0], forward.shape(entry.outputs[0])[1]
    if group < 1 or (first or 0) % group:
        fault = f"its filter's first axis of {first} does not divide into {group} groups"
    elif any(bias) and forward.shape(bias[0]) != (channels,):
        fault = f"its bias is {format_shape(forward.shape(bias[0]))}, and it makes {channels} channels"
    elif any(attributes.get("pads", ())) and attributes.get("auto_pad", "NOTSET") != "NOTSET":
        fault = f"it has both pads and the auto_pad {attributes['auto_pad']}"
    elif _shrinks(forward.shape(entry.inputs[0]), attributes.get("output_shape", ())):
        fault = "its output_shape is smaller than its input, which ONNX's shape inference does not allow"
    else:
        return
    raise Error(f"{entry.label} is inconsistent: {fault}; mend the node, or export the model again")


def _shrinks(data: Shape, output_shape: Sequence[int]) -> bool:
    return any(wanted < (size or 0) for wanted, size in zip(reversed(output_shape), reversed(data[2:]), strict=False))


ROWS = {"Conv ConvTranspose": Gradient(_convolution, 3, bias=2, check=_check)}
