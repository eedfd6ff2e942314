"""What an operator is, whatever its format: the typed specs that `spec_of` gives.

Axes count from 0, and every setting is a known number. An operator that no spec describes, or one with a setting that
only a run decides, is `Opaque`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf, prod
from typing import Literal

from hmsched.frozen import FrozenDict
from hmsched.graph.core import Quantisation, Tensor
from hmsched.graph.window import Window


@dataclass(frozen=True, slots=True)
class Scaling:
    """ONNX's form of quantisation: the names of the tensors that hold the scales and zero points."""

    scale: str
    zero_point: str = ""  # "" stands for zeros
    axis: int = 0  # along which they vary, if there are several
    scale_slot: int | None = None  # among the node's inputs, if they are the node's own
    zero_point_slot: int | None = None


@dataclass(frozen=True, slots=True)
class Operand:
    """A tensor in its role. `quantisation_of` gives the numbers of its `scaling`."""

    tensor: Tensor
    slot: int  # its place among the inputs, or the outputs, of the node (of a fused node: of its main part)
    scaling: Quantisation | Scaling | None = None

    @property
    def name(self) -> str:
        return self.tensor.name

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tensor.shape

    @property
    def dtype(self) -> str:
        return self.tensor.dtype


@dataclass(frozen=True, slots=True)
class Function:
    """What is computed of each element: ONNX's name for it in lower case, and its parameters by ONNX's names.

    ReLU, ReLU6 and their like are all `clip`, with `min` and `max`. Beyond ONNX's there are `rsqrt`, `square`,
    `squareddifference`, `floordiv`, `floormod`, `notequal`, `quickgelu`, `biasgelu`, and `clamp`, which is a
    clip whose bounds are inputs. Parameters are always given, also where the file leaves them to their defaults.
    """

    name: str
    parameters: Mapping[str, float | str] = field(default_factory=FrozenDict)

    @classmethod
    def clip(cls, low: float = -inf, high: float = inf) -> "Function":
        return cls("clip", FrozenDict(min=low, max=high))


@dataclass(frozen=True, kw_only=True)
class Spec:
    """An operator's data, in order, and its results. Weights and settings are not among the data."""

    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    activation: Function | None = None  # applied to the result, inside the kernel

    @property
    def x(self) -> Operand:
        return self.inputs[0]

    @property
    def y(self) -> Operand:
        return self.outputs[0]

    @property
    def multiplications(self) -> int:
        """Those of convolutions and matrix products, which dominate a model's time."""
        return 0


@dataclass(frozen=True, kw_only=True)
class Opaque(Spec):
    """An operator that hmsched knows only by its sizes. It is written back as it was read."""

    reason: str = ""  # if it is of a known kind: why it has no spec, as in "its amounts are known only at run time"
    counted_multiplications: int = 0

    @property
    def multiplications(self) -> int:
        return self.counted_multiplications


@dataclass(frozen=True, kw_only=True)
class Sliding(Spec):
    """A window that slides over the spatial axes of an image."""

    windows: tuple[Window, ...]
    channels_last: bool = False
    auto_padded: bool = False  # the file says SAME, and `windows` holds what that comes to
    blocked: bool = False  # ONNX Runtime's nchwc layout, in which channels lie in blocks

    @property
    def channel_axis(self) -> int:
        return len(self.windows) + 1 if self.channels_last else 1

    @property
    def spatial_axes(self) -> range:
        first = 1 if self.channels_last else 2
        return range(first, first + len(self.windows))

    def channels(self, image: Operand) -> int:
        return image.shape[self.channel_axis]

    def sizes(self, image: Operand) -> tuple[int, ...]:
        return tuple(image.shape[axis] for axis in self.spatial_axes)

    @property
    def taps(self) -> int:
        return prod(window.kernel for window in self.windows)


@dataclass(frozen=True, kw_only=True)
class Filtering(Sliding):
    """A window with weights.

    `weight_order` names the weights' axes: O the outputs, I the inputs, and S all the spatial ones. The first axis
    counts all channels, and the other those of one group. TFLite's depthwise "ISO" has I = 1, and all outputs.
    """

    weights: Operand
    weight_order: Literal["OIS", "OSI", "ISO", "IOS"]
    bias: Operand | None = None
    groups: int = 1

    @property
    def is_depthwise(self) -> bool:
        return self.weight_order == "ISO" or 1 < self.groups == self.channels(self.x)


@dataclass(frozen=True, kw_only=True)
class Conv(Filtering):
    """A convolution: plain, grouped or depthwise, float or quantised."""

    residual: Operand | None = None  # added to the result before the activation

    @property
    def multiplications(self) -> int:
        return prod(self.y.shape) * self.taps * (self.channels(self.x) // self.groups)


@dataclass(frozen=True, kw_only=True)
class TransposedConv(Filtering):
    """Its windows' `before` and `after` are what it crops from the full result."""

    @property
    def multiplications(self) -> int:
        return prod(self.x.shape) * self.taps * (self.channels(self.y) // self.groups)


@dataclass(frozen=True, kw_only=True)
class Pool(Sliding):
    """A pool with a window. One over the whole image is a `Reduce`."""

    kind: Literal["max", "average", "lp"]
    counts_padding: bool = False  # an average divides by the window's size, padding included
    ceil_mode: bool = False  # the last window may reach beyond the padding


@dataclass(frozen=True, kw_only=True)
class Dense(Spec):
    """`alpha * x @ weights + beta * bias`, with NumPy's broadcasting. The weights need not be constant."""

    weights: Operand
    bias: Operand | None = None
    depth: int  # the length of each sum
    transposed_x: bool = False
    transposed_weights: bool = False  # they are stored as outputs by inputs
    flattens: bool = False  # x is taken as rows of `depth`, whatever its shape, as FULLY_CONNECTED does
    packed: bool = False  # the weights, or the batch axes, lie in a form of the runtime's own
    alpha: float = 1.0
    beta: float = 1.0

    @property
    def multiplications(self) -> int:
        return prod(self.y.shape) * self.depth


@dataclass(frozen=True, kw_only=True)
class Elementwise(Spec):
    """Each element of the result is a function of the inputs' elements at its place, with NumPy's broadcasting."""

    function: Function


@dataclass(frozen=True, kw_only=True)
class Quantise(Spec):
    """The same values in another quantisation. An operand without `scaling` is float: so this also dequantises."""


@dataclass(frozen=True, kw_only=True)
class BatchNorm(Spec):
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias`, along axis 1."""

    scale: Operand
    bias: Operand
    mean: Operand
    variance: Operand
    epsilon: float


@dataclass(frozen=True, kw_only=True)
class Normalise(Spec):
    """Each element depends on those that differ from it along `axes` alone.

    The later inputs are scales and biases: by channel for `instance` and `group`, and otherwise broadcast.
    """

    kind: Literal["softmax", "logsoftmax", "hardmax", "layer", "instance", "group", "lp", "lrn"]
    axes: tuple[int, ...]
    beta: float = 1.0  # softmax multiplies its input by this


@dataclass(frozen=True, kw_only=True)
class Reduce(Spec):
    """`kind` is mean, sum, max, min, prod, argmax and so on. The result's rank tells whether the axes are kept."""

    kind: str
    axes: tuple[int, ...]
    is_pool: bool = False  # the file calls it a global pool

    @property
    def keeps_axes(self) -> bool:
        return len(self.y.shape) == len(self.x.shape)


@dataclass(frozen=True, kw_only=True)
class Pad(Spec):
    """Negative amounts crop."""

    amounts: tuple[tuple[int, int], ...]  # before and after, for every axis
    mode: Literal["constant", "edge", "reflect", "symmetric", "wrap"] = "constant"
    value: float = 0  # as stored in the result, so quantised if that is
    value_operand: Operand | None = None  # in place of `value`, if only a run tells it


@dataclass(frozen=True, kw_only=True)
class Concat(Spec):
    axis: int


@dataclass(frozen=True, kw_only=True)
class Split(Spec):
    """The outputs' shapes give the parts' sizes."""

    axis: int


@dataclass(frozen=True, kw_only=True)
class Slice(Spec):
    """The result may also drop or add axes of size 1."""

    ranges: tuple[range, ...]  # the places that it takes, for every axis of x


@dataclass(frozen=True, kw_only=True)
class Gather(Spec):
    """The inputs are the data and the indices, which may be constant."""

    axis: int


@dataclass(frozen=True, kw_only=True)
class Reshape(Spec):
    """The same elements in the same order, under the result's shape."""


@dataclass(frozen=True, kw_only=True)
class Transpose(Spec):
    order: tuple[int, ...]  # for each axis of the result, the axis of x


@dataclass(frozen=True, kw_only=True)
class Broadcast(Spec):
    """x, repeated to the result's shape."""


@dataclass(frozen=True, kw_only=True)
class Resize(Spec):
    """In ONNX's terms. TFLite's `half_pixel_centers` is `half_pixel`, or `tf_half_pixel_for_nn` if it is nearest."""

    mode: Literal["nearest", "linear", "cubic"]
    scales: tuple[float, ...]  # for every axis
    coordinates: str  # ONNX's coordinate_transformation_mode
    rounding: str = "floor"  # ONNX's nearest_mode
    antialias: bool = False


@dataclass(frozen=True, kw_only=True)
class Blocks(Spec):
    """Depth to space, or space to depth."""

    to_space: bool
    size: int
    channels_last: bool = False
    channel_major: bool = False  # ONNX's mode CRD


@dataclass(frozen=True, kw_only=True)
class Update(Spec):
    """The result is x with some elements replaced. The later inputs say which, and by what."""

    updates: Operand


@dataclass(frozen=True, kw_only=True)
class Einsum(Spec):
    equation: str  # without spaces

    @property
    def multiplications(self) -> int:
        sizes: dict[str | int, int] = {}
        terms = self.equation.partition("->")[0].split(",")
        for term, operand in zip(terms, self.inputs, strict=True):
            head, _, tail = term.partition("...")
            unnamed = range(len(head) + len(tail) - len(operand.shape), 0)
            labels: list[str | int] = [*head, *unnamed, *tail]
            for label, size in zip(labels, operand.shape, strict=True):
                sizes[label] = max(size, sizes.get(label, 0))
        return prod(sizes.values()) * (len(self.inputs) - 1)


@dataclass(frozen=True, kw_only=True)
class Attention(Spec):
    """ONNX's own operator. The inputs are the queries, keys and values, then any mask and cache."""

    past_length: int = 0
    has_cache: bool = False
    heads_on_axis: bool = True  # else they are folded into the last axis
    by_position: bool = False  # causal or windowed: a query's place decides what it sees

    @property
    def multiplications(self) -> int:
        """Each query meets each key once for its score and once for its value."""
        keys = self.past_length + self.inputs[1].shape[-2]
        return (prod(self.x.shape) + prod(self.y.shape)) * keys


@dataclass(frozen=True, kw_only=True)
class Chain(Spec):
    """A fused node that is more than one quantised operator: its parts, in running order."""

    parts: tuple[Spec, ...]
    main: Spec

    @property
    def multiplications(self) -> int:
        return sum(part.multiplications for part in self.parts)
