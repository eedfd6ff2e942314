"""Convolution kernels in NumPy that allocate nothing: all their working memory is the scratch that they are given.

Each takes `x` and `y` with the channels second. A tensor that is stored with them last is passed as a transposed view.
"""

from collections.abc import Iterator
from itertools import groupby, product
from math import prod

import numpy as np
from numpy.lib.stride_tricks import as_strided

from hmsched.graph.onnx.types import Array
from hmsched.graph.window import Window
from hmsched.targets.arm.convolution import Convolution

Tile = tuple[int, int, int]  # VH, VW, VC

# Winograd's F(m, 3) on the points 0, 1, -1 (and 2, -2) and infinity: the input, weight and output transforms.
_TRANSFORMS = {
    2: (
        [[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]],
        [[1, 0, 0], [1 / 2, 1 / 2, 1 / 2], [1 / 2, -1 / 2, 1 / 2], [0, 0, 1]],
        [[1, 1, 1, 0], [0, 1, -1, -1]],
    ),
    4: (
        [
            [4, 0, -5, 0, 1, 0],
            [0, -4, -4, 1, 1, 0],
            [0, 4, -4, -1, 1, 0],
            [0, -2, -1, 2, 1, 0],
            [0, 2, -1, -2, 1, 0],
            [0, 4, 0, -5, 0, 1],
        ],
        [
            [1 / 4, 0, 0],
            [-1 / 6, -1 / 6, -1 / 6],
            [-1 / 6, 1 / 6, -1 / 6],
            [1 / 24, 1 / 12, 1 / 6],
            [1 / 24, -1 / 12, 1 / 6],
            [0, 0, 1],
        ],
        [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]],
    ),
}


def carve(scratch: Array, *shapes: tuple[int, ...]) -> Iterator[Array]:
    """Arrays of these shapes, one after another in the scratch. Too little scratch is an error."""
    start = 0
    for shape in shapes:
        yield scratch[start : start + prod(shape)].reshape(shape)
        start += prod(shape)


def direct(conv: Convolution, x: Array, weights: Array, y: Array, scratch: Array) -> None:
    """Sums the products straight from the input, one region of equal padding at a time."""
    if _is_matrix_product(conv):
        _multiply(conv, weights, x, y)
        return
    rank = len(conv.sizes)
    n, g, k, i = range(4)  # einsum's labels for the batch, the group, the filter and the input channel
    places, taps = list(range(4, 4 + rank)), list(range(4 + rank, 4 + 2 * rank))
    grouped = weights.reshape(conv.groups, conv.filters // conv.groups, *weights.shape[1:])
    for region in product(*map(_regions, conv.windows, conv.sizes, conv.output_sizes)):
        outputs, used, starts = zip(*region, strict=True)
        out, filters = y[:, :, *outputs], grouped[:, :, :, *used]
        out = as_strided(
            out,
            (conv.batch, *filters.shape[:2], *out.shape[2:]),
            (y.strides[0], y.strides[1] * filters.shape[1], *y.strides[1:]),
        )
        by_group = (x.strides[0], x.strides[1] * filters.shape[2], x.strides[1])
        patches = as_strided(
            x[:, :, *(slice(start, None) for start in starts)],
            (conv.batch, conv.groups, filters.shape[2], *out.shape[3:], *filters.shape[3:]),
            (*by_group, *_steps(conv, x, "stride"), *_steps(conv, x, "dilation")),
        )
        # With the places as the innermost axes, each weight is applied to whole rows at once.
        np.einsum(patches, [n, g, i, *places, *taps], filters, [g, k, i, *taps], [n, g, k, *places], out=out)


def im2col(conv: Convolution, x: Array, weights: Array, y: Array, scratch: Array) -> None:
    """Lays the patches out as one matrix, and multiplies."""
    (patches,) = carve(scratch, (conv.batch, conv.channels, *conv.kernel, *conv.output_sizes))
    patches.fill(0)
    for taps in np.ndindex(*conv.kernel):
        starts = [tap * window.dilation - window.before for tap, window in zip(taps, conv.windows, strict=True)]
        _gather(x, patches[:, :, *taps], starts, [window.stride for window in conv.windows])
    _multiply(conv, weights, patches, y)


def pack_shapes(conv: Convolution, tile: Tile) -> tuple[tuple[int, ...], ...]:
    """The padded input, its tiles, and the packed output."""
    (vh, vw, vc), (height, width), (rows, columns) = tile, conv.output_sizes, conv.windows
    padded = [size + window.before + window.after for size, window in zip(conv.sizes, conv.windows, strict=True)]
    grid = (conv.batch, height // vh, width // vw)
    if max(rows.dilation, columns.dilation) > 1:
        each = (*conv.kernel, vh, vw)
    else:
        each = (vh * rows.stride + rows.kernel - 1, vw * columns.stride + columns.kernel - 1)
    return (conv.batch, conv.channels, *padded), (*grid, conv.channels, *each), (*grid, conv.filters // vc, vh, vw, vc)


def pack_weights(weights: Array, tile: Tile) -> Array:
    """K/VC x C x KH x KW x VC."""
    return np.ascontiguousarray(np.moveaxis(weights.reshape(-1, tile[2], *weights.shape[1:]), 1, -1))


def spatial_pack(conv: Convolution, x: Array, weights: Array, y: Array, scratch: Array, tile: Tile) -> None:
    """Cuts the padded input into tiles that each make VH x VW x VC outputs from adjacent memory."""
    (vh, vw, vc), (rows, columns) = tile, conv.windows
    padded, tiles, packed = carve(scratch, *pack_shapes(conv, tile))
    padded.fill(0)
    _gather(x, padded, [-rows.before, -columns.before], [1, 1])
    batch, channel, *pixel = padded.strides
    origin = (batch, vh * rows.stride * pixel[0], vw * columns.stride * pixel[1], channel)
    if max(rows.dilation, columns.dilation) > 1:  # each tile holds its patches one by one
        patches, steps = tiles, (*_steps(conv, padded, "dilation"), *_steps(conv, padded, "stride"))
        np.copyto(tiles, as_strided(padded, tiles.shape, (*origin, *steps)))
    else:
        used = tiles[..., : (vh - 1) * rows.stride + rows.kernel, : (vw - 1) * columns.stride + columns.kernel]
        np.copyto(used, as_strided(padded, used.shape, (*origin, *pixel)))
        patches = as_strided(
            tiles, (*tiles.shape[:4], *conv.kernel, vh, vw), (*tiles.strides, *_steps(conv, tiles, "stride"))
        )
    np.einsum("nhwcijab,kcijv->nhwkabv", patches, weights, out=packed)
    batch, channel, row, column = y.strides
    np.copyto(as_strided(y, packed.shape, (batch, vh * row, vw * column, vc * channel, row, column, channel)), packed)


def winograd_shapes(conv: Convolution, m: int) -> tuple[tuple[int, ...], ...]:
    """The transformed input and the products."""
    tiles = (conv.batch, *(-(-size // m) for size in conv.output_sizes))
    return (m + 2, m + 2, conv.channels, *tiles), (m + 2, m + 2, conv.filters, *tiles)


def winograd_weights(weights: Array, m: int) -> Array:
    """a x a x K x C."""
    g = np.array(_TRANSFORMS[m][1])
    return np.ascontiguousarray(np.einsum("ai,kcij,bj->abkc", g, weights, g, optimize=True), weights.dtype)


def winograd(conv: Convolution, x: Array, weights: Array, y: Array, scratch: Array, m: int) -> None:
    """F(m, 3). Each of its two arrays is the working memory for the other's transform."""
    a = m + 2
    inputs, products = carve(scratch, *winograd_shapes(conv, m))
    inputs.fill(0)
    for i, j in np.ndindex(a, a):
        _gather(x, inputs[i, j].swapaxes(0, 1), [i - 1, j - 1], [m, m])
    _transform(np.array(_TRANSFORMS[m][0], x.dtype), inputs.reshape(a, a, -1), products.reshape(a, a, -1))
    np.matmul(weights, inputs.reshape(a, a, conv.channels, -1), out=products.reshape(a, a, conv.filters, -1))
    _transform(np.array(_TRANSFORMS[m][2], x.dtype), products.reshape(a, a, -1), inputs.reshape(a, a, -1))
    for i, j in np.ndindex(m, m):
        out = y[:, :, i::m, j::m]
        np.copyto(out, products[i, j].swapaxes(0, 1)[:, :, : out.shape[2], : out.shape[3]])


def _transform(matrix: Array, tiles: Array, spare: Array) -> None:
    """Replace the top left of each tile t by matrix @ t @ matrix.T, as many at a time as `spare` holds."""
    rows = len(matrix)
    for start in range(0, tiles.shape[2], spare.shape[2]):
        part = tiles[:, :, start : start + spare.shape[2]]
        half = spare[:, :rows, : part.shape[2]]
        np.matmul(matrix, part, out=half)
        np.matmul(matrix, half.swapaxes(0, 1), out=part[:rows, :rows].swapaxes(0, 1))


def _is_matrix_product(conv: Convolution) -> bool:
    return conv.groups == 1 and all(window == Window(1, dilation=window.dilation) for window in conv.windows)


def _multiply(conv: Convolution, weights: Array, columns: Array, y: Array) -> None:
    matrix, columns = weights.reshape(conv.filters, -1), columns.reshape(conv.batch, -1, prod(conv.output_sizes))
    out = y.reshape(conv.batch, conv.filters, -1)
    if conv.channels_last:  # BLAS wants the output's rows contiguous
        np.matmul(columns.swapaxes(1, 2), matrix.T, out=out.swapaxes(1, 2))
    else:
        np.matmul(matrix, columns, out=out)


def _steps(conv: Convolution, array: Array, kind: str) -> list[int]:
    """The byte strides of the last axes, times each window's stride or dilation."""
    strides = array.strides[-len(conv.windows) :]
    return [getattr(window, kind) * stride for window, stride in zip(conv.windows, strides, strict=True)]


def _gather(x: Array, out: Array, starts: list[int], strides: list[int]) -> None:
    """out[..., p] = x[..., start + p * stride] wherever that lies inside `x`."""
    firsts = [max(0, -(start // stride)) for start, stride in zip(starts, strides, strict=True)]
    axes = zip(starts, firsts, strides, strict=True)
    source = x[:, :, *(slice(start + first * stride, None, stride) for start, first, stride in axes)]
    target = out[:, :, *(slice(first, first + size) for first, size in zip(firsts, source.shape[2:], strict=True))]
    np.copyto(target, source[tuple(map(slice, target.shape))])


def _regions(window: Window, size: int, count: int) -> Iterator[tuple[slice, slice, int]]:
    """Runs of outputs that use the same taps: (outputs, taps, where the first output's first tap reads)."""

    def taps(place: int) -> range:
        start = place * window.stride - window.before
        first_inside, first_beyond = -(start // window.dilation), -((start - size) // window.dilation)
        return range(max(0, first_inside), max(0, min(window.kernel, first_beyond)))

    for used, run in groupby(range(count), taps):
        places = list(run)
        start = places[0] * window.stride - window.before + used.start * window.dilation
        yield slice(places[0], places[-1] + 1), slice(used.start, used.stop), max(0, start)
