"""The table of convolution algorithms.

Work is estimated from counts, as multiplications plus elements moved between memory and registers. A kernel that keeps
a block of r x c sums in registers loads r + c elements for r * c multiplications.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import product
from math import prod
from typing import NamedTuple

from hmsched.graph import Graph, Node
from hmsched.graph.onnx.types import Array
from hmsched.graph.window import Window
from hmsched.planner.problem import Kernel
from hmsched.targets.arm import kernels
from hmsched.targets.arm.convolution import Convolution, convolution_of

_GEMM_BLOCK = 8  # a matrix product keeps 8 x 8 sums
_DIRECT_BLOCK = 4  # a direct kernel keeps one vector of outputs along a row
_REGISTER_SUMS = 96  # 24 of NEON's 32 registers, of four floats each


class Algorithm(NamedTuple):
    """One way to convolve. Counts are in elements."""

    applies: Callable[[Convolution], bool]
    scratch: Callable[[Convolution], int]
    work: Callable[[Convolution], int]
    kernel: Callable[[Convolution, Array, Array, Array, Array], None]  # (sizes, x, prepared weights, y, scratch)
    weights: Callable[[Convolution], int] | None = None  # of its own form, if it has one
    prepare: Callable[[Convolution, Array], Array] = lambda c, weights: weights
    tile: Callable[[Convolution], tuple[int, ...]] = lambda c: ()


class Choice(NamedTuple):
    """An algorithm for one convolution."""

    kernel: Kernel
    work: int
    added_constant_bytes: int

    @property
    def scratch_bytes(self) -> int:
        return self.kernel.scratch_bytes


def _blocked(multiplications: int, rows: int, columns: int) -> int:
    return multiplications + multiplications // max(1, rows) + multiplications // max(1, columns)


def _gemm(multiplications: int, rows: int, columns: int) -> int:
    return _blocked(multiplications, min(rows, _GEMM_BLOCK), min(columns, _GEMM_BLOCK))


def _direct_work(c: Convolution) -> int:
    if c.groups == 1 and all(window == Window(1) for window in c.windows):  # it is a matrix product as it stands
        return _gemm(c.multiplications, c.filters, c.places)
    return _blocked(c.multiplications, 1, min(c.output_sizes[-1], _DIRECT_BLOCK))


def _patches(c: Convolution) -> int:
    return c.places * c.channels * prod(c.kernel)


def _is_dense(c: Convolution) -> bool:
    return c.groups == 1 and c.multiplications > 0


def _can_be_prepared(c: Convolution) -> bool:
    return _is_dense(c) and c.is_float and c.constant_weights and len(c.sizes) == 2


def _pack_scratch(c: Convolution, tile: kernels.Tile) -> int:
    return sum(map(prod, kernels.pack_shapes(c, tile)))


def _pack_work(c: Convolution, tile: kernels.Tile) -> int:
    return _blocked(c.multiplications, tile[0] * tile[1], tile[2]) + 2 * _pack_scratch(c, tile)


@lru_cache(maxsize=1024)
def pack_tile(c: Convolution) -> kernels.Tile:
    """The VH x VW x VC of least work that divides the output and fits the registers."""
    heights, widths, depths = ([d for d in range(1, 17) if size % d == 0] for size in (*c.output_sizes, c.filters))
    tiles = (tile for tile in product(heights, widths, depths) if prod(tile) <= _REGISTER_SUMS)
    return min(tiles, key=partial(_pack_work, c))


def _winograd(m: int) -> Algorithm:
    a = m + 2

    def scratch(c: Convolution) -> int:
        return sum(map(prod, kernels.winograd_shapes(c, m)))

    def work(c: Convolution) -> int:
        tiles = prod(kernels.winograd_shapes(c, m)[0][3:])
        transforms = tiles * (c.channels * 2 * a**3 + c.filters * a * m * (a + m))
        return _gemm(a * a * c.filters * c.channels * tiles, c.filters, tiles) + transforms + 2 * scratch(c)

    return Algorithm(
        applies=lambda c: _can_be_prepared(c) and c.windows == (Window(3, before=1, after=1),) * 2,
        scratch=scratch,
        work=work,
        kernel=partial(kernels.winograd, m=m),
        weights=lambda c: a * a * c.filters * c.channels,
        prepare=lambda c, weights: kernels.winograd_weights(weights, m),
    )


ALGORITHMS = {
    "direct": Algorithm(lambda c: True, lambda c: 0, _direct_work, kernels.direct),
    "im2col": Algorithm(
        applies=_is_dense,
        scratch=_patches,
        work=lambda c: _gemm(c.multiplications, c.filters, c.places) + 2 * _patches(c),
        kernel=kernels.im2col,
    ),
    "spatial-pack": Algorithm(
        applies=_can_be_prepared,
        scratch=lambda c: _pack_scratch(c, pack_tile(c)),
        work=lambda c: _pack_work(c, pack_tile(c)),
        kernel=lambda c, x, weights, y, scratch: kernels.spatial_pack(c, x, weights, y, scratch, pack_tile(c)),
        weights=lambda c: c.weight_count,
        prepare=lambda c, weights: kernels.pack_weights(weights, pack_tile(c)),
        tile=pack_tile,
    ),
    "winograd2": _winograd(2),
    "winograd4": _winograd(4),
}


def choices_of(graph: Graph, node: Node, replaces_weights: bool = False) -> list[Choice]:
    """The algorithms that apply, direct first; none if the node is no convolution."""
    c = convolution_of(graph, node)
    return [
        Choice(
            Kernel(name, row.scratch(c) * c.item_bytes, row.tile(c)),
            row.work(c),
            (row.weights(c) - c.weight_count * replaces_weights) * c.item_bytes if row.weights else 0,
        )
        for name, row in ALGORITHMS.items()
        if c and row.applies(c)
    ]
