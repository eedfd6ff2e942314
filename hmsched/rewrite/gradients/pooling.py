"""Gradients of the pools and reductions."""

from collections.abc import Sequence
from functools import reduce
from math import prod

import numpy as np
from onnx import helper

from hmsched.errors import Error
from hmsched.graph.window import pool_dispute, windows
from hmsched.rewrite.gradients.convolution import Geometry, spread
from hmsched.rewrite.gradients.forward import GIVE_PADS
from hmsched.rewrite.gradients.site import Gradient, Site
from hmsched.rewrite.gradients.sums import scatter
from hmsched.rewrite.gradients.tape import Term


def _geometry(site: Site) -> Geometry:
    sizes = site.fixed(site.x.shape[2:])
    if cause := pool_dispute(site.attributes, tuple(sizes)):
        raise Error(f"runtimes disagree on its padding, since {cause}; {GIVE_PADS}")
    return Geometry(
        windows(site.attributes, sizes, site.attributes["kernel_shape"]), sizes, site.fixed(site.y.shape[2:])
    )


def _to_windows(site: Site, values: Term, weight: float) -> Term:
    """Each value, times `weight`, added to every position of its window."""
    geometry, (channels,) = _geometry(site), site.fixed(site.x.shape[1:2])
    sizes = site.tape.constant(np.array([channels, 1, *site.attributes["kernel_shape"]], np.int64))
    return spread(values, site.tape.full(sizes, weight, values.dtype), geometry, channels)


def _average_pool(site: Site) -> Term:
    geometry, gradient, weight = _geometry(site), site.dy, 1.0
    padded = site.attributes.get("count_include_pad", 0)
    overflows = any(over > window.after for over, window in zip(geometry.overhangs, geometry.windows, strict=True))
    if padded and overflows and not site.attributes.get("ceil_mode"):
        raise Error("runtimes disagree on its divisor, since its window is larger than its padded input; give it pads")
    factors = []
    for axis, (window, size, count) in enumerate(zip(geometry.windows, geometry.sizes, geometry.counts, strict=True)):
        taps = np.arange(count)[:, None] * window.stride + np.arange(window.kernel) * window.dilation - window.before
        counted = np.maximum(1, (taps < size + window.after if padded else (taps >= 0) & (taps < size)).sum(1))
        if counted.min() == counted.max():
            weight /= counted[0]
        else:
            shape = (count, *[1] * (len(geometry.sizes) - 1 - axis))
            factors.append(site.tape.constant(1 / counted.reshape(shape), gradient.dtype))
    return _to_windows(site, gradient * reduce(Term.__mul__, factors) if factors else gradient, float(weight))


def _max_pool(site: Site) -> Term:
    """Keeps where in its plane each maximum was, in the narrowest type that holds it, and not the input."""
    tape, node, plane = site.tape, site.node, prod(site.fixed(site.x.shape[2:]))
    indices = Term(tape, tape.names.new(f"{site.y.name}_indices"), "int64")
    if any(node.output[1:]) or site.attributes.get("storage_order"):  # the model's own may count in another order
        attributes = {name: value for name, value in site.attributes.items() if name != "storage_order"}
        outputs = [tape.names.new(f"{site.y.name}_again"), indices.name]
        tape.nodes.append(helper.make_node("MaxPool", [site.x.name], outputs, indices.name, **attributes))
    else:
        node.output[1:] = [indices.name]
    narrowest = next((f"uint{bits}" for bits in (8, 16) if plane <= 2**bits), "int32")
    with tape.early(indices):
        positions = indices.op("Mod", plane).cast(narrowest)
    flat = (None, prod(site.fixed(site.y.shape[2:])))
    overlap = any(window.stride < window.reach for window in _geometry(site).windows)
    return _scattered(site, positions.cast("int32").reshape(flat), site.dy.reshape(flat), plane, collide=overlap)


def _global_max_pool(site: Site) -> Term:
    plane = prod(site.fixed(site.x.shape[2:]))
    with site.tape.early(site.x):
        positions = site.x.reshape((None, plane)).op("ArgMax", axis=1, dtype="int64")
    return _scattered(site, positions, site.dy.reshape((None, 1)), plane, collide=False)


def _scattered(site: Site, positions: Term, values: Term, plane: int, collide: bool) -> Term:
    tape, x = site.tape, site.x
    if None in x.shape:
        sizes = x.sizes().slice(0, 0, 2).op("ReduceProd").op("Concat", [plane], axis=0)
    else:
        sizes = tape.constant(np.array([prod(site.fixed(x.shape[:2])), plane], np.int64))
    return scatter(values, positions, sizes, 1, collide).reshape_like(site.x)


def _lp_pool(site: Site) -> Term:
    power, x, y = site.attributes.get("p", 2), site.x, site.y
    scaled = site.tape.op("Where", y.op("Greater", 0.0, dtype="bool"), site.dy / y.op("Pow", power - 1.0), 0.0)
    shares = _to_windows(site, scaled, 1) if site.node.op_type == "LpPool" else scaled
    return shares * (x if power == 2 else x.op("Sign") * x.op("Abs").op("Pow", power - 1.0))


def _reduced_axes(site: Site) -> Sequence[int]:
    rank = len(site.x.shape)
    if site.node.op_type.startswith("Global"):
        return range(2, rank)
    axes = sorted({axis % rank for axis in site.fixed(site.setting(1, "axes"))})
    return axes or range(0 if site.attributes.get("noop_with_empty_axes") else rank)


def _with_axes(site: Site, reduced: Term) -> Term:
    """A reduction's result or its gradient, with the reduced axes back at size 1."""
    axes = list(_reduced_axes(site))
    return reduced if site.attributes.get("keepdims", 1) or not axes else reduced.op("Unsqueeze", axes)


def _sum(site: Site) -> Term:
    return _with_axes(site, site.dy).op("Expand", site.x.sizes())


def _mean(site: Site) -> Term:
    return _with_axes(site, site.dy * site.x.share(_reduced_axes(site))).op("Expand", site.x.sizes())


def _extreme(site: Site) -> Term:
    """Equal extremes share the gradient."""
    with site.tape.early(site.x):
        hits = site.x.op("Equal", _with_axes(site, site.y), dtype="bool")
    weights = hits.cast(site.x.dtype)
    return weights * (_with_axes(site, site.dy) / weights.sum(_reduced_axes(site)))


ROWS = {
    "AveragePool": Gradient(_average_pool),
    "MaxPool": Gradient(_max_pool),
    "GlobalMaxPool": Gradient(_global_max_pool),
    "LpPool GlobalLpPool": Gradient(_lp_pool),
    "GlobalAveragePool ReduceMean": Gradient(_mean),
    "ReduceSum": Gradient(_sum),
    "ReduceMax ReduceMin": Gradient(_extreme),
}
