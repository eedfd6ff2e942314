"""Gradients of the operators that only move elements. None of them keeps a float tensor."""

from math import prod

import numpy as np

from hmsched.errors import Error
from hmsched.rewrite.gradients.site import Gradient, Site
from hmsched.rewrite.gradients.sums import contract, scatter
from hmsched.rewrite.gradients.tape import Term

_START = -(2**63)  # the end of a slice that runs backwards through the first element
_END = 2**63 - 1
_NEAREST_BLOCKS = {  # the ways of rounding under which a whole factor repeats each element equally often
    ("asymmetric", "floor"),
    ("half_pixel", "round_prefer_floor"),
    ("half_pixel", "round_prefer_ceil"),
}


def _padded(values: Term, rank: int, margins: dict[int, tuple[int, int]]) -> Term:
    pads = [margins.get(axis, (0, 0))[side] for side in (0, 1) for axis in range(rank)]
    return values.op("Pad", pads) if any(pads) else values


def _transpose(site: Site) -> Term:
    order = site.attributes.get("perm")
    return site.dy.op("Transpose", perm=np.argsort(order).tolist() if order else None)


def _concat(site: Site) -> Term:
    axis = site.axis(0)
    sizes = site.fixed(tuple(site.input(index).shape[axis] for index in range(site.index + 1)))
    return site.dy.slice(axis, sum(sizes[:-1]), sum(sizes))


def _split(site: Site) -> Term:
    tape, pairs = site.tape, zip(site.gradients, site.node.output, strict=True)
    parts = [gradient or tape.full(tape.term(name).sizes(), 0, site.x.dtype) for gradient, name in pairs]
    return tape.op("Concat", *parts, axis=site.axis(0))


def _slice(site: Site) -> Term:
    gradient, shape, margins = site.dy, list(site.y.shape), {}
    starts, rank = site.setting(1), len(shape)
    axes = [axis % rank for axis in site.fixed(site.setting(3))] or range(len(starts))
    for axis, start, step in zip(axes, starts, site.fixed(site.setting(4)) or [1] * len(starts), strict=True):
        graphs = site.tape.forward.graphs
        if step == 1 and all(g.tensor(site.x.name).shape[axis] == g.tensor(site.y.name).shape[axis] for g in graphs):
            continue
        size, count, start = site.fixed((site.x.shape[axis], shape[axis], start))
        if not count:
            return site.tape.full(site.x.sizes(), 0, site.x.dtype)
        start = min(max(0, start + size if start < 0 else start), size - 1)
        if step < 0:
            gradient, start, step = gradient.slice(axis, -1, _START, -1), start + (count - 1) * step, -step
        if step > 1 and count > 1:  # each element is followed by the zeros of those that were skipped
            shape[axis] = count = count * step
            gradient = _padded(gradient.op("Unsqueeze", [axis + 1]), rank + 1, {axis + 1: (0, step - 1)})
            gradient = gradient.reshape(tuple(shape))
        margins[axis] = (start, size - start - count)
    return _padded(gradient, rank, margins)


def _pad(site: Site) -> Term:
    pads, rank, mode = site.fixed(site.setting(1)), len(site.x.shape), site.attributes.get("mode", "constant")
    axes = [axis % rank for axis in site.fixed(site.setting(3))] or range(rank)
    margins = {axis: pair for axis, *pair in zip(axes, pads, pads[len(axes) :], strict=False) if any(pair)}
    if mode == "constant":
        return _padded(site.dy, rank, {axis: (-before, -after) for axis, (before, after) in margins.items()})
    gradient = site.dy
    for axis, (before, after) in margins.items():
        gradient = _folded(site, gradient, axis, before, after)
    return gradient


def _folded(site: Site, gradient: Term, axis: int, before: int, after: int) -> Term:
    """The gradient of the margins along one axis, added to the positions that they were copied from."""
    (size,), mode, rank = site.fixed(site.x.shape[axis : axis + 1]), site.attributes["mode"], len(site.x.shape)
    widest = size - 1 if mode == "reflect" else size
    if min(before, after) < 0 or (mode != "edge" and max(before, after) > widest):
        raise Error(f"in {mode} mode its pads must not be negative, nor go round the input more than once")
    total = gradient.slice(axis, before, before + size)
    for leading, width in ((True, before), (False, after)):
        if not width:
            continue
        margin = gradient.slice(axis, 0, width) if leading else gradient.slice(axis, -width, _END)
        if mode == "edge":
            margin, width = margin.sum([axis]), 1
        elif mode == "reflect":
            margin = margin.slice(axis, -1, _START, -1)
        near = {"edge": 0, "reflect": 1, "wrap": size - width}[mode]
        far = size - width - near
        total += _padded(margin, rank, {axis: (near, far) if leading else (far, near)})
    return total


def _gather(site: Site) -> Term:
    axis, shape, picks = site.axis(0), site.x.shape, site.input(1)
    count = None if None in picks.shape else prod(site.fixed(picks.shape))
    values = site.dy.reshape((*shape[:axis], count, *shape[axis + 1 :]))
    indices = picks.cast("int32").reshape((None, *[1] * (len(shape) - axis - 1)))
    indices = indices.op("Expand", values.op("Shape", dtype="int64"))
    return scatter(values, indices, site.x.sizes(), axis)


def _resize(site: Site) -> Term:
    options, old, new = dict(site.attributes), site.x.shape, site.y.shape
    mapping = options.get("coordinate_transformation_mode", "half_pixel")
    if mapping == "tf_crop_and_resize" or options.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise Error("only a plain change of size is supported, without a crop or an aspect ratio")
    axes = [axis % len(old) for axis in options.pop("axes", range(len(old)))]
    scales = {} if site.optional(3) else dict(zip(axes, site.setting(2), strict=True))
    changed = [axis for axis in axes if old[axis] != new[axis] or scales.get(axis, 1) != 1]
    sizes = {axis: site.fixed((old[axis], new[axis])) for axis in changed}
    rounding = (mapping, options.get("nearest_mode", "round_prefer_floor"))
    in_blocks = options.get("mode", "nearest") == "nearest" and rounding in _NEAREST_BLOCKS
    if in_blocks and all(scales.get(axis, b / a) == b // a for axis, (a, b) in sizes.items()):
        split = [(old[axis], sizes[axis][1] // sizes[axis][0] if axis in sizes else 1) for axis in range(len(old))]
        blocks = site.dy.reshape(tuple(size for pair in split for size in pair))
        return blocks.sum(range(1, 2 * len(old), 2), keep=False)
    # Resizing is linear along each axis, so the same node gives its matrix when it resizes the identity.
    gradient, tape, every = site.dy, site.tape, range(len(old))
    for axis, (size, count) in sizes.items():
        identity = tape.full(tape.constant(np.array([size, size], np.int64)), 0, gradient.dtype).op("EyeLike")
        goal = [tape.constant(np.array([1, scales[axis]], np.float32))] if scales else [None, [size, count]]
        matrix = identity.op("Resize", None, *goal, **options)
        result = ["old" if other == axis else other for other in every]
        gradient = contract((gradient, every), (matrix, ["old", axis]), (site.x, result))
    return gradient


ROWS = {
    "Reshape Flatten Squeeze Unsqueeze": Gradient(lambda site: site.dy.reshape_like(site.x)),
    "Transpose": Gradient(_transpose),
    "Concat": Gradient(_concat, None),
    "Split": Gradient(_split, outputs=None),
    "Slice": Gradient(_slice),
    "Pad": Gradient(_pad),
    "Gather": Gradient(_gather),
    "Resize": Gradient(_resize),
}
