"""A convolution's sizes."""

from dataclasses import dataclass
from math import prod

from hmsched.graph import Graph, Node
from hmsched.graph.core import element_bits
from hmsched.graph.window import Window, windows

_WEIGHTS_INPUT = {"Conv": 1, "ConvInteger": 1, "QLinearConv": 3, "com.microsoft.FusedConv": 1}
_CHANNELS_LAST = {"com.microsoft.NhwcConv": 1, "com.microsoft.NhwcFusedConv": 1}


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
        spans = (
            (size + w.before + w.after - w.reach, w.stride) for size, w in zip(self.sizes, self.windows, strict=True)
        )
        return tuple(span // stride + 1 for span, stride in spans)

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


def weights_of(node: Node) -> str | None:
    """The name of a convolution's weights; None for any other node."""
    index = (_WEIGHTS_INPUT | _CHANNELS_LAST).get(node.kind)
    return None if index is None else node.inputs[index]


def convolution_of(graph: Graph, node: Node) -> Convolution | None:
    if not (name := weights_of(node)):
        return None
    data, weights, last = graph.tensor(node.inputs[0]), graph.tensor(name), node.kind in _CHANNELS_LAST
    batch, channels, *sizes = (data.shape[0], data.shape[-1], *data.shape[1:-1]) if last else data.shape
    own = tuple(windows(node.attributes, sizes, weights.shape[1:-1] if last else weights.shape[2:]))
    groups = node.attributes.get("group", 1)
    return Convolution(
        batch, channels, weights.shape[0], tuple(sizes), own, groups, data.dtype, name in graph.constants, last
    )
