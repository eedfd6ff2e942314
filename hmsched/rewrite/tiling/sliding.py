"""Rules for operators that read a neighbourhood: convolutions, pools, padding, resizing and slices."""

from collections.abc import Sequence
from dataclasses import replace

from hmsched.graph import ops
from hmsched.graph.edit import Box
from hmsched.graph.window import Footprint, Span, Window
from hmsched.rewrite.tiling.rules import SUMMED, Axis, Link, Piece, Rule, Site, scaling_slots

# Coordinate modes under which a stretch of the image is resized as it is within the whole.
_SHIFTABLE = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "asymmetric", "tf_half_pixel_for_nn")
_ROUNDING_DOWN = ("asymmetric", "tf_half_pixel_for_nn")  # under these, `floor` repeats each element
_HALOS = {"nearest": 1, "linear": 1, "cubic": 2}
_UNCLEAR_PADDING = "runtimes disagree on its SAME padding. Export it with explicit pads"


def convolution(site: Site, spec: ops.Conv) -> Rule:
    rule = _windows(site, spec)
    if rule.obstacle:
        return rule
    rule = _with_channels(site, spec, rule)
    if spec.residual is None:
        return rule
    slot, axes = spec.residual.slot, dict(rule.axes)
    for number in axes.keys() - {SUMMED}:
        residual = site.broadcast([number], [slot])[number]
        axes[number] = replace(axes[number], links={**axes[number].links, **residual.links})
    return replace(rule, axes=axes)


def pool(site: Site, spec: ops.Pool) -> Rule:
    is_padded = any(window.before or window.after for window in spec.windows)
    rule = _windows_with_halo(site, spec) if is_padded and not site.dialect.states_padding else _windows(site, spec)
    if rule.obstacle:
        return rule
    return replace(rule, axes={**rule.axes, **site.same([spec.channel_axis], spec.x)})


def transposed_convolution(site: Site, spec: ops.TransposedConv) -> Rule:
    if any(-window.after >= window.stride for window in spec.windows):
        return Rule({}, obstacle="its result reaches a whole stride beyond its last window. Pad the result instead")
    axes = site.same([0], spec.x)
    for axis, window in zip(spec.spatial_axes, spec.windows, strict=True):
        link = Link(axis, window.transposed_footprint(spec.x.shape[axis]))
        crops = not site.dialect.states_padding
        axes[axis] = Axis(site.output[axis], {spec.x.slot: link}, window.stride, priced_by_input=True, needs_copy=crops)

    def restate(made: Box, read: Sequence[Box]) -> Piece:
        pairs = zip(spec.spatial_axes, spec.windows, strict=True)
        windows = tuple(window.transposed_narrowed(made[axis], read[spec.x.slot][axis]) for axis, window in pairs)
        return Piece(replace(spec, windows=windows), made)

    return _with_channels(site, spec, Rule(axes, restate))


def _windows(site: Site, spec: ops.Sliding) -> Rule:
    """The batch and the spatial axes of a convolution or pool. Only the pieces at an edge keep its padding."""
    axes, states_padding = site.same([0], spec.x), site.dialect.states_padding
    for axis, window in zip(spec.spatial_axes, spec.windows, strict=True):
        size = spec.x.shape[axis]
        unread = size - (site.output[axis] - 1) * window.stride - window.reach
        if spec.auto_padded and states_padding and (window.dilation > 1 or unread > 1):
            return Rule({}, obstacle=_UNCLEAR_PADDING)
        if max(window.before, window.after) < window.reach:  # else a piece might read nothing
            pads = not states_padding and bool(window.before or window.after)
            axes[axis] = Axis(site.output[axis], {spec.x.slot: Link(axis, window.footprint(size))}, needs_copy=pads)

    def restate(made: Box, read: Sequence[Box]) -> Piece:
        windows, given = [], read[spec.x.slot]
        for axis, window in zip(spec.spatial_axes, spec.windows, strict=True):
            is_whole = (made[axis].length, given[axis].length) == (site.output[axis], spec.x.shape[axis])
            windows.append(window if is_whole else window.narrowed(made[axis], given[axis]))
        return Piece(replace(spec, windows=tuple(windows)), made)

    return Rule(axes, restate)


def _windows_with_halo(site: Site, spec: ops.Pool) -> Rule:
    """Padding is no part of a pool's result, so no copy can stand in for it.

    A piece keeps SAME padding. It reads so much more that the results which its false edges spoil can be cropped.
    """
    axes = site.same([0], spec.x)
    for axis, window in zip(spec.spatial_axes, spec.windows, strict=True):
        link = Link(axis, _aligned_footprint(window, spec.x.shape[axis]))
        axes[axis] = Axis(site.output[axis], {spec.x.slot: link}, needs_copy=True)

    def restate(made: Box, read: Sequence[Box]) -> Piece:
        box = list(made)
        for axis, window in zip(spec.spatial_axes, spec.windows, strict=True):
            start, stop = read[spec.x.slot][axis]
            box[axis] = Span(start // window.stride, -(-stop // window.stride))
        return Piece(spec, tuple(box))

    return Rule(axes, restate)


def _aligned_footprint(window: Window, size: int) -> Footprint:
    """SAME pads a stretch as it pads the whole, if both begin and end alike relative to the stride."""
    start = -window.before // window.stride * window.stride
    stop = window.reach - window.before
    return Footprint(size, window.stride, start, stop + (size - stop) % window.stride)


def _with_channels(site: Site, spec: ops.Filtering, spatial: Rule) -> Rule:
    """Add the channels to a convolution's rule: whole groups if it has several, or else any filters, or a sum."""
    x, weights, axis = spec.x, spec.weights, spec.channel_axis
    given, made = spec.channels(x), site.output[axis]
    weight_axes = list(spec.weight_order.replace("S", "S" * len(spec.windows)))
    per_filter = [*scaling_slots(weights), *([spec.bias.slot] if spec.bias else [])]
    links = {**site.direct(made, {weights.slot: weight_axes.index("O"), **dict.fromkeys(per_filter, 0)}).links}
    if spec.groups == 1:
        axes = {**spatial.axes, axis: Axis(made, links, by_filter=True)}
        if x.scaling is None:
            axes[SUMMED] = site.direct(given, {x.slot: axis, weights.slot: weight_axes.index("I")})
        return replace(spatial, axes=axes, bias_slot=weights.slot + 1)

    grain = made // spec.groups
    groups = Footprint.of_groups(given, grain, given // spec.groups)
    links[x.slot] = Link(axis, groups)
    if spec.weight_order == "IOS":
        links[weights.slot] = Link(0, groups)

    def restate(box: Box, read: Sequence[Box]) -> Piece:
        assert spatial.restate is not None
        narrowed = spatial.restate(box, read).spec
        assert isinstance(narrowed, ops.Filtering)
        return Piece(replace(narrowed, groups=box[axis].length // grain), box)

    return Rule({**spatial.axes, axis: Axis(made, links, grain, by_filter=True)}, restate)


def pad(site: Site, spec: ops.Pad) -> Rule:
    axes, mirrors = {}, spec.mode in ("reflect", "symmetric")
    for axis, (size, (before, after)) in enumerate(zip(spec.x.shape, spec.amounts, strict=True)):
        continues = spec.mode != "wrap" and 0 <= min(before, after) <= max(before, after) < size
        if spec.mode == "constant" or continues or before == after == 0:
            axes[axis] = Axis(site.output[axis], {0: Link(axis, Footprint.of_padding(size, before, after, mirrors))})

    def restate(made: Box, read: Sequence[Box]) -> Piece:
        amounts, box = list(spec.amounts), list(made)
        for axis in axes:
            if read[0][axis].length < spec.x.shape[axis] or made[axis].length < site.output[axis]:
                start, stop = (index + spec.amounts[axis][0] for index in read[0][axis])
                before, after = amounts[axis] = (max(0, start - made[axis].start), max(0, made[axis].stop - stop))
                box[axis] = Span(start - before, stop + after)
        return Piece(replace(spec, amounts=tuple(amounts)), tuple(box))

    obstacle = "its padding wraps around, or is wider than its input" if len(axes) < site.rank else ""
    return Rule(axes, restate, obstacle=obstacle)


def resize(site: Site, spec: ops.Resize) -> Rule:
    """Enlarging by a whole factor looks the same everywhere, so a piece is right but for a halo at its edges."""
    if spec.coordinates not in (*_SHIFTABLE, "align_corners"):
        return Rule({}, obstacle=f"its coordinates are {spec.coordinates}. Export it with half_pixel coordinates")
    rounding = "floor" if spec.coordinates in _ROUNDING_DOWN else "round"
    repeats = spec.mode == "nearest" and spec.rounding.startswith(rounding)
    # ONNX's tf_half_pixel_for_nn shifts even an axis that keeps its size, unless it rounds down.
    shifts = spec.coordinates == "tf_half_pixel_for_nn" and not repeats
    axes, obstacle = {}, ""
    for axis, (size, factor) in enumerate(zip(spec.x.shape, spec.scales, strict=True)):
        reason = "its coordinates are tf_half_pixel_for_nn" if shifts else _resize_obstacle(site, spec, factor)
        if reason:
            obstacle = reason
        else:
            halo = 0 if factor == 1 or repeats else _HALOS[spec.mode]
            link = Link(axis, Footprint.of_groups(size, int(factor), 1, halo))
            axes[axis] = Axis(site.output[axis], {0: link}, int(factor))

    def restate(made: Box, read: Sequence[Box]) -> Piece:
        box = list(made)
        for number, axis in axes.items():
            box[number] = Span(read[0][number].start * axis.grain, read[0][number].stop * axis.grain)
        return Piece(spec, tuple(box))

    return Rule(axes, restate, obstacle=obstacle)


def _resize_obstacle(site: Site, spec: ops.Resize, factor: float) -> str:
    if factor == 1:
        return ""
    if spec.coordinates == "align_corners":
        return (
            "under align_corners every row and column is sampled differently. "
            "Export it with half_pixel coordinates (align_corners=False)"
        )
    if factor != int(factor):
        return f"its scale of {factor:.4g} is not a whole number. Choose a whole scale"
    if site.dialect.bit_exact and int(factor).bit_count() > 1:
        return f"at a scale of {factor:g} its pieces would round differently. Choose a power of 2"
    return ""


def strided_slice(site: Site, spec: ops.Slice) -> Rule:
    if site.output != tuple(map(len, spec.ranges)):
        return Rule({}, obstacle="it also drops an axis")
    axes = {}
    for axis, (size, taken) in enumerate(zip(spec.x.shape, spec.ranges, strict=True)):
        if taken.step > 0:
            link = Link(axis, Footprint(size, taken.step, taken.start, taken.start + 1))
            axes[axis] = Axis(len(taken), {spec.x.slot: link})

    def restate(made: Box, read: Sequence[Box]) -> Piece:
        ranges = list(spec.ranges)
        for axis in axes:
            taken, origin = ranges[axis][slice(*made[axis])], read[spec.x.slot][axis].start
            ranges[axis] = range(taken[0] - origin, taken[-1] - origin + 1, taken.step)
        return Piece(replace(spec, ranges=tuple(ranges)), made)

    return Rule(axes, restate)
