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
_LONGEST_TILE_SIDE = 16


class Algorithm(NamedTuple):
    """One way to convolve. Counts are in elements."""

    applies: Callable[[Convolution], bool]
    scratch: Callable[[Convolution], int]
    work: Callable[[Convolution], int]
    kernel: Callable[[Convolution, Array, Array, Array, Array], None]  # (sizes, x, prepared weights, y, scratch)
    weights: Callable[[Convolution], int] | None = None  # of its own form, if it has one
    prepare: Callable[[Convolution, Array], Array] = lambda conv, weights: weights
    tile: Callable[[Convolution], tuple[int, ...]] = lambda conv: ()


class Choice(NamedTuple):
    """An algorithm for one convolution."""

    kernel: Kernel
    work: int
    added_constant_bytes: int

    @property
    def scratch_bytes(self) -> int:
        return self.kernel.scratch_bytes


def _blocked(multiplications: int, rows: int, columns: int) -> int:
    """The work of a kernel that keeps so many rows and columns of sums in registers."""
    return multiplications + multiplications // max(1, rows) + multiplications // max(1, columns)


def _gemm(multiplications: int, rows: int, columns: int) -> int:
    return _blocked(multiplications, min(rows, _GEMM_BLOCK), min(columns, _GEMM_BLOCK))


def _direct_work(conv: Convolution) -> int:
    if conv.groups == 1 and all(window == Window(1) for window in conv.windows):  # it is a matrix product as it stands
        return _gemm(conv.multiplications, conv.filters, conv.places)
    return _blocked(conv.multiplications, 1, min(conv.output_sizes[-1], _DIRECT_BLOCK))


def _patches(conv: Convolution) -> int:
    return conv.places * conv.channels * prod(conv.kernel)


def _is_dense(conv: Convolution) -> bool:
    return conv.groups == 1 and conv.multiplications > 0


def _can_be_prepared(conv: Convolution) -> bool:
    return _is_dense(conv) and conv.is_float and conv.constant_weights and len(conv.sizes) == 2


def _pack_scratch(conv: Convolution, tile: kernels.Tile) -> int:
    return sum(map(prod, kernels.pack_shapes(conv, tile)))


def _pack_work(conv: Convolution, tile: kernels.Tile) -> int:
    return _blocked(conv.multiplications, tile[0] * tile[1], tile[2]) + 2 * _pack_scratch(conv, tile)


@lru_cache(maxsize=1024)
def pack_tile(conv: Convolution) -> kernels.Tile:
    """The VH x VW x VC of least work that divides the output and fits the registers."""
    heights, widths, depths = map(_tile_sides, (*conv.output_sizes, conv.filters))
    tiles = (tile for tile in product(heights, widths, depths) if prod(tile) <= _REGISTER_SUMS)
    return min(tiles, key=partial(_pack_work, conv))


def _tile_sides(size: int) -> list[int]:
    return [side for side in range(1, _LONGEST_TILE_SIDE + 1) if size % side == 0]


def _winograd(m: int) -> Algorithm:
    """F(m, 3), which makes m x m outputs from each tile of a x a inputs."""
    a = m + 2

    def scratch(conv: Convolution) -> int:
        return sum(map(prod, kernels.winograd_shapes(conv, m)))

    def work(conv: Convolution) -> int:
        tiles = prod(kernels.winograd_shapes(conv, m)[0][3:])
        transforms = tiles * (conv.channels * 2 * a**3 + conv.filters * a * m * (a + m))
        return _gemm(a * a * conv.filters * conv.channels * tiles, conv.filters, tiles) + transforms + 2 * scratch(conv)

    return Algorithm(
        applies=lambda conv: _can_be_prepared(conv) and conv.windows == (Window(3, before=1, after=1),) * 2,
        scratch=scratch,
        work=work,
        kernel=partial(kernels.winograd, m=m),
        weights=lambda conv: a * a * conv.filters * conv.channels,
        prepare=lambda conv, weights: kernels.winograd_weights(weights, m),
    )


ALGORITHMS = {
    "direct": Algorithm(lambda conv: True, lambda conv: 0, _direct_work, kernels.direct),
    "im2col": Algorithm(
        applies=_is_dense,
        scratch=_patches,
        work=lambda conv: _gemm(conv.multiplications, conv.filters, conv.places) + 2 * _patches(conv),
        kernel=kernels.im2col,
    ),
    "spatial-pack": Algorithm(
        applies=_can_be_prepared,
        scratch=lambda conv: _pack_scratch(conv, pack_tile(conv)),
        work=lambda conv: _pack_work(conv, pack_tile(conv)),
        kernel=lambda conv, x, weights, y, scratch: kernels.spatial_pack(conv, x, weights, y, scratch, pack_tile(conv)),
        weights=lambda conv: conv.weight_count,
        prepare=lambda conv, weights: kernels.pack_weights(weights, pack_tile(conv)),
        tile=pack_tile,
    ),
    "winograd2": _winograd(2),
    "winograd4": _winograd(4),
}


def choices_of(graph: Graph, node: Node, replaces_weights: bool = False) -> list[Choice]:
    """The algorithms that apply, direct first; none if the node is no convolution."""
    conv = convolution_of(graph, node)
    if conv is None:
        return []
    dropped_weights, choices = conv.weight_count if replaces_weights else 0, []
    for name, algorithm in ALGORITHMS.items():
        if algorithm.applies(conv):
            kernel = Kernel(name, algorithm.scratch(conv) * conv.item_bytes, algorithm.tile(conv))
            added_weights = algorithm.weights(conv) - dropped_weights if algorithm.weights else 0
            choices.append(Choice(kernel, algorithm.work(conv), added_weights * conv.item_bytes))
    return choices
