"""Gradients of the matrix products and the normalisations."""

from collections.abc import Sequence

from hmsched.errors import Error
from hmsched.rewrite.gradients.site import Gradient, Site
from hmsched.rewrite.gradients.sums import contract, labels, unbroadcast
from hmsched.rewrite.gradients.tape import Term


def _gemm(site: Site) -> Term:
    """Gemm's own flags do every transposition, so that nothing is copied."""
    a, b, dy = site.input(0), site.input(1), site.dy
    flip_a, flip_b = site.attributes.get("transA", 0), site.attributes.get("transB", 0)
    if site.index == 2:
        return unbroadcast(dy, site.y.shape, site.x) * float(site.attributes.get("beta", 1))
    if site.index == 0:
        left, right, flips = (b, dy, (flip_b, 1)) if flip_a else (dy, b, (0, not flip_b))
    else:
        left, right, flips = (dy, a, (1, flip_a)) if flip_b else (a, dy, (not flip_a, 0))
    return left.op("Gemm", right, transA=int(flips[0]), transB=int(flips[1]), alpha=site.attributes.get("alpha", 1.0))


def _matmul(site: Site) -> Term:
    a, b = site.input(0), site.input(1)
    if len(a.shape) == len(b.shape) == 2:
        return _gemm(site)
    rows = ["row"] if len(a.shape) > 1 else []  # a vector has only the inner axis
    columns = ["column"] if len(b.shape) > 1 else []
    batch = site.y.shape[: len(site.y.shape) - len(rows + columns)]
    operands = [
        (a, [*labels(a.shape[:-2], batch), *rows, "inner"]),
        (b, [*labels(b.shape[:-2], batch), "inner", *columns]),
    ]
    return contract((site.dy, [*labels(batch, batch), *rows, *columns]), operands[1 - site.index], operands[site.index])


def _epsilon(site: Site) -> float:
    return float(site.attributes.get("epsilon", 1e-5))


def _by_channel(values: Term, rank: int) -> Term:
    return values.op("Unsqueeze", list(range(1, rank - 1))) if rank > 2 else values


def _channel_sums(site: Site, factor: Term | None = None) -> Term:
    """The output's gradient, times `factor`, summed over every axis but the channels."""
    axes = range(len(site.y.shape))
    if factor:
        return contract((site.dy, axes), (factor, axes), (site.input(1), [1]))
    return site.dy.sum([axis for axis in axes if axis != 1], keep=False)


def _batch_normalization(site: Site) -> Term:
    """The statistics are frozen, so only the scale's gradient needs the input."""
    if site.attributes.get("training_mode") or len(site.y.shape) < 2:
        raise Error("only frozen statistics by channel are supported; export the model in evaluation mode")
    dtype = site.dy.dtype
    if site.index == 2:
        return _channel_sums(site).cast(site.x.dtype)
    deviation = (site.input(4) + _epsilon(site)).op("Sqrt").cast(dtype)
    if site.index == 0:
        return site.dy * _by_channel(site.input(1).cast(dtype) / deviation, len(site.y.shape))
    centred = _channel_sums(site, site.input(0)) - _channel_sums(site) * site.input(3).cast(dtype)
    return (centred / deviation).cast(site.x.dtype)


def _mean(site: Site, values: Term, axes: Sequence[int]) -> Term:
    return values.sum(axes) * site.input(0).share(axes)


def _standardised(site: Site, axes: Sequence[int]) -> tuple[Term, Term]:
    """The input at mean 0 and deviation 1, and the deviation that it had; both are made again from the input."""
    centred = site.input(0) - _mean(site, site.input(0), axes)
    deviation = (_mean(site, centred * centred, axes) + _epsilon(site)).op("Sqrt")
    return centred / deviation, deviation


def _through_statistics(site: Site, scale: Term, axes: Sequence[int]) -> Term:
    standard, deviation = _standardised(site, axes)
    gradient = site.dy * scale
    along = _mean(site, gradient * standard, axes)
    return (gradient - _mean(site, gradient, axes) - standard * along) / deviation


def _layer_normalization(site: Site) -> Term:
    full = site.y.shape
    axes = range(site.axis(-1), len(full))
    if site.index == 0:
        return _through_statistics(site, site.input(1), axes)
    if site.index == 2:
        return unbroadcast(site.dy, full, site.x)
    every = labels(full, full)
    return contract((site.dy, every), (_standardised(site, axes)[0], every), (site.x, labels(site.x.shape, full)))


def _instance_normalization(site: Site) -> Term:
    axes = range(2, len(site.y.shape))
    if site.index == 0:
        return _through_statistics(site, _by_channel(site.input(1), len(site.y.shape)), axes)
    return _channel_sums(site, _standardised(site, axes)[0] if site.index == 1 else None)


ROWS = {
    "Gemm": Gradient(_gemm, 3, bias=2),
    "MatMul": Gradient(_matmul, 2),
    "BatchNormalization": Gradient(_batch_normalization, 3, bias=2),
    "LayerNormalization": Gradient(_layer_normalization, 3, bias=2),
    "InstanceNormalization": Gradient(_instance_normalization, 3, bias=2),
}
