"""Rules for operators that read a neighbourhood: convolutions, pools, Pad, Resize and Slice."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hmsched.graph.window import Footprint, Span, Window, transposed_windows, windows
from hmsched.rewrite.tiling.rules import SUMMED, Axis, Box, Changes, Link, Rule, RuleMaker, Site, box_shape

_SHIFTABLE = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "asymmetric")
_MARGINS = {"nearest": 1, "linear": 1, "cubic": 2}


def convolution(weight: int, per_filter: Sequence[int], summable: bool = False) -> RuleMaker:
    """`weight` is the filters' slot, and `per_filter` those that may hold a number for each filter."""

    def rule(site: Site) -> Rule:
        sliding = _sliding(site, site.shapes[weight][2:])
        if not sliding.axes:
            return sliding
        filters = site.direct(site.output[1], dict.fromkeys((weight, *per_filter), 0))
        summed = site.direct(site.shapes[0][1], {0: 1, weight: 1}) if summable else None
        return _with_channels(site, sliding, filters, summed)

    return rule


def pool(site: Site) -> Rule:
    sliding = _sliding(site, site.attributes["kernel_shape"])
    return replace(sliding, axes={**sliding.axes, **site.leading([1])}) if sliding.axes else sliding


def transposed_convolution(site: Site) -> Rule:
    sizes = site.shapes[0][2:]
    own = transposed_windows(site.attributes, sizes, site.shapes[1][2:])
    if any(-window.after >= window.stride for window in own):  # no output_padding can say this
        return Rule({})
    axes = site.leading([0])
    for axis, (window, size) in enumerate(zip(own, sizes, strict=True), 2):
        axes[axis] = Axis(site.output[axis], {0: Link(axis, window.transposed_footprint(size))}, window.stride, True)

    def restate(made: Box, read: Sequence[Box]) -> Changes:
        parts = [window.transposed_narrowed(*spans) for window, *spans in zip(own, made[2:], read[0][2:], strict=True)]
        extra = [max(0, -window.after) for window in parts]
        return Changes({**explicit_padding(parts), "output_shape": None, "output_padding": extra})

    channels, groups = site.shapes[0][1], site.attributes.get("group", 1)
    filters = site.direct(site.output[1], {1: 1, 2: 0})
    if groups > 1:
        grouped = Footprint.of_groups(channels, site.output[1] // groups, channels // groups)
        filters = replace(filters, links={**filters.links, 1: Link(0, grouped)})
    return _with_channels(site, Rule(axes, restate), filters, site.direct(channels, {0: 1, 1: 0}))


def _sliding(site: Site, kernel: Sequence[int]) -> Rule:
    """The batch and the spatial axes of a convolution or pool."""
    if site.attributes.get("channels_last"):
        return Rule({})
    sizes = site.shapes[0][2:]
    own = windows(site.attributes, sizes, kernel)
    automatic = site.attributes.get("auto_pad", "").startswith("SAME")
    axes = site.leading([0])
    for axis, (window, size) in enumerate(zip(own, sizes, strict=True), 2):
        unread = size - (site.output[axis] - 1) * window.stride - window.reach
        if automatic and (window.dilation > 1 or unread > 1):  # runtimes disagree about the padding then
            return Rule({})
        if max(window.before, window.after) < window.reach:  # else a piece might read nothing
            axes[axis] = Axis(site.output[axis], {0: Link(axis, window.footprint(size))})

    def restate(made: Box, read: Sequence[Box]) -> Changes:
        rows = zip(own, sizes, site.output[2:], made[2:], read[0][2:], strict=True)
        parts = [w if (a.length, b.length) == (count, size) else w.narrowed(a, b) for w, size, count, a, b in rows]
        return Changes(explicit_padding(parts))

    return Rule(axes, restate)


def explicit_padding(parts: Sequence[Window]) -> dict[str, Any]:
    return {"auto_pad": None, "pads": [*(part.before for part in parts), *(max(0, part.after) for part in parts)]}


def _with_channels(site: Site, spatial: Rule, filters: Axis, summed: Axis | None) -> Rule:
    """Add the channels to a convolution's rule: whole groups if it has several, or else any filters, or a sum."""
    groups, channels = site.attributes.get("group", 1), site.shapes[0][1]
    if groups == 1:
        return Rule({**spatial.axes, 1: filters, **({SUMMED: summed} if summed else {})}, spatial.restate, addend=2)
    grain = filters.size // groups
    links = {**filters.links, 0: Link(1, Footprint.of_groups(channels, grain, channels // groups))}

    def restate(made: Box, read: Sequence[Box]) -> Changes:
        return Changes({**spatial.restate(made, read).attributes, "group": made[1].length // grain})

    return Rule({**spatial.axes, 1: Axis(filters.size, links, grain)}, restate)


def pad(site: Site) -> Rule:
    mode, sizes = site.attributes.get("mode", "constant"), site.shapes[0]
    amounts, named = site.setting("pads", 1), site.setting("axes", 3, range(site.rank))
    stated = {axis % site.rank: (amounts[index], amounts[index + len(named)]) for index, axis in enumerate(named)}
    pads = [stated.get(axis, (0, 0)) for axis in range(site.rank)]
    axes = {}
    for axis, (size, (before, after)) in enumerate(zip(sizes, pads, strict=True)):
        continues = mode in ("edge", "reflect") and 0 <= min(before, after) <= max(before, after) < size
        if mode == "constant" or continues or before == after == 0:
            footprint = Footprint.of_padding(size, before, after, mode == "reflect")
            axes[axis] = Axis(site.output[axis], {0: Link(axis, footprint)})

    def restate(made: Box, read: Sequence[Box]) -> Changes:
        own, spans = list(pads), list(made)
        for axis in axes:
            start, stop = (place + pads[axis][0] for place in read[0][axis])
            if read[0][axis].length < sizes[axis] or made[axis].length < site.output[axis]:
                own[axis] = (max(0, start - made[axis].start), max(0, made[axis].stop - stop))
                spans[axis] = Span(start - own[axis][0], stop + own[axis][1])
        flat = [pair[side] for side in (0, 1) for pair in own]
        if "pads" in site.attributes:
            return Changes({"pads": flat}, made=tuple(spans))
        return Changes(inputs={1: flat, 3: None}, made=tuple(spans))

    return Rule(axes, restate)


def resize(site: Site) -> Rule:
    """Enlarging by a whole factor looks the same everywhere, so a piece is right but for a margin at its edges."""
    attributes, sizes, modern = site.attributes, site.shapes[0], site.node.op == "Resize" and site.opset > 10
    placing = attributes.get("coordinate_transformation_mode", "half_pixel") if modern else "asymmetric"
    if (
        placing not in (*_SHIFTABLE, "align_corners")
        or attributes.get("keep_aspect_ratio_policy", "stretch") != "stretch"
    ):
        return Rule({})
    named = [axis % site.rank for axis in attributes.get("axes", range(site.rank))]
    by_size = modern and site.has(3) and site.shapes[3] != (0,)
    scales = [site.output[axis] / sizes[axis] for axis in named] if by_size else site.setting("scales", 1 + modern)
    factors = dict(zip(named, scales, strict=True))
    mode, rounding = attributes.get("mode", "nearest"), attributes.get("nearest_mode", "round" if modern else "floor")
    repeats = mode == "nearest" and rounding.startswith("floor" if placing == "asymmetric" else "round")
    axes = {}
    for axis, size in enumerate(sizes):
        factor = factors.get(axis, 1)
        if factor == 1 or (factor == int(factor) and placing in _SHIFTABLE):
            margin = 0 if factor == 1 or repeats else _MARGINS[mode]
            links = {0: Link(axis, Footprint.of_groups(size, int(factor), 1, margin))}
            axes[axis] = Axis(site.output[axis], links, int(factor))

    def restate(made: Box, read: Sequence[Box]) -> Changes:
        spans = list(made)
        for axis, own in axes.items():
            spans[axis] = Span(read[0][axis].start * own.grain, read[0][axis].stop * own.grain)
        shape = box_shape(tuple(spans))
        return Changes(inputs={3: [shape[axis] for axis in named]} if by_size else {}, made=tuple(spans))

    return Rule(axes, restate)


def strided_slice(site: Site) -> Rule:
    starts, ends, sizes = site.setting("starts", 1), site.setting("ends", 2), site.shapes[0]
    named, steps = site.setting("axes", 3, range(len(starts))), site.setting("steps", 4, [1] * len(starts))
    stated = {axis % site.rank: row for axis, *row in zip(named, starts, ends, steps, strict=True)}
    axes = {}
    for axis, size in enumerate(sizes):
        start, _, step = slice(*stated.get(axis, [None])).indices(size)
        if step > 0:
            axes[axis] = Axis(site.output[axis], {0: Link(axis, Footprint(size, step, start, start + 1))})

    def restate(made: Box, read: Sequence[Box]) -> Changes:
        rows = dict(stated)
        for axis in stated.keys() & axes.keys():
            footprint = axes[axis].links[0].footprint
            start = footprint.start + made[axis].start * footprint.step - read[0][axis].start
            rows[axis] = [start, start + (made[axis].length - 1) * footprint.step + 1, footprint.step]
        first, last, strides = zip(*rows.values(), strict=True)
        if "starts" in site.attributes:
            return Changes({"starts": first, "ends": last, "axes": list(rows)})
        return Changes(inputs={1: first, 2: last, 3: list(rows), 4: strides})

    return Rule(axes, restate)
