"""A convolution's sizes."""

from dataclasses import dataclass, replace
from math import prod

from hmsched.graph import Graph, Node
from hmsched.graph.core import element_bits
from hmsched.graph.ops import Conv
from hmsched.graph.specs import spec_of
from hmsched.graph.window import Window


@dataclass(frozen=True)
class Convolution:
    """Batch N, C channels in, K out, and a window along each spatial axis."""

    batch: int
    channels: int
    filters: int
    sizes: tuple[int, ...]
    windows: tuple[Window, ...]
    groups: int = 1
    dtype: str = "float32"
    constant_weights: bool = True
    channels_last: bool = False

    @property
    def output_sizes(self) -> tuple[int, ...]:
        return tuple(
            (size + window.before + window.after - window.reach) // window.stride + 1
            for size, window in zip(self.sizes, self.windows, strict=True)
        )

    @property
    def kernel(self) -> tuple[int, ...]:
        return tuple(window.kernel for window in self.windows)

    @property
    def places(self) -> int:
        """Output places, over the whole batch."""
        return self.batch * prod(self.output_sizes)

    @property
    def weight_count(self) -> int:
        return self.filters * self.channels // self.groups * prod(self.kernel)

    @property
    def multiplications(self) -> int:
        return self.places * self.weight_count

    @property
    def item_bytes(self) -> int:
        return element_bits(self.dtype) // 8

    @property
    def is_float(self) -> bool:
        return self.dtype in ("float16", "float32", "float64")


def _conv_spec(graph: Graph, node: Node) -> Conv | None:
    """A fused node counts as its main operator alone. The blocked layout has kernels of its own."""
    spec = spec_of(graph, replace(node, parts=()) if node.parts else node)
    return spec if isinstance(spec, Conv) and not spec.blocked else None


def weights_of(graph: Graph, node: Node) -> str | None:
    """The name of a convolution's weights; None for any other node."""
    spec = _conv_spec(graph, node)
    return spec.weights.name if spec else None


def convolution_of(graph: Graph, node: Node) -> Convolution | None:
    spec = _conv_spec(graph, node)
    if spec is None:
        return None
    return Convolution(
        batch=spec.x.shape[0],
        channels=spec.channels(spec.x),
        filters=spec.weights.shape[0],
        sizes=spec.sizes(spec.x),
        windows=spec.windows,
        groups=spec.groups,
        dtype=spec.x.dtype,
        constant_weights=spec.weights.name in graph.constants,
        channels_last=spec.channels_last,
    )
