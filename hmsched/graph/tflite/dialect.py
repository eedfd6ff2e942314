"""From specs back to TFLite's builtin operators, whose windows know only SAME and VALID padding."""

from collections.abc import Iterable, Sequence

import tflite

from hmsched.graph import ops
from hmsched.graph.core import Graph, Node, Tensor
from hmsched.graph.edit import Box, Dialect, Editor, stop_of, whole_box
from hmsched.graph.tflite.operators import DOMAIN
from hmsched.graph.window import Span, Window

_SLICEABLE = frozenset(("bool", "float32", "int8", "int16", "int32"))  # the types that SLICE and CONCATENATION take
_SLICEABLE_CONSTANTS = _SLICEABLE | {"int64"}  # the writer slices those itself
_HIGHEST_RANK = 4
_LONGEST_STEM = 24  # names take flash, and a converter's can have hundreds of characters


class TfliteDialect(Dialect):
    """The operators that every interpreter has."""

    domain = DOMAIN
    channels_last = True
    states_padding = False
    folds_constants = False
    bit_exact = True

    def __init__(self, graph: Graph) -> None:
        subgraphs = (graph, *graph.other_subgraphs)
        self.names = {name for subgraph in subgraphs for name in (*subgraph.tensors, *subgraph.constants)}

    def can_slice(self, tensor: Tensor, constant: bool = False) -> bool:
        if tensor.variable or tensor.compressed or not tensor.bytes:
            return False
        if constant:
            return tensor.dtype in _SLICEABLE_CONSTANTS
        has_one_scale = not tensor.quantisation or len(tensor.quantisation.scales) == 1
        return tensor.dtype in _SLICEABLE and len(tensor.shape) <= _HIGHEST_RANK and has_one_scale

    def can_pad(self, spec: ops.Sliding) -> bool:
        padding = _padding(spec.windows, spec.x.shape, spec.y.shape)
        return padding is not None and not _is_strided_row(spec, spec.x.tensor)

    def stem(self, name: str) -> str:
        """A converter joins the paths of all the operators that it has fused. The end of the first tells most."""
        path = name.partition(";")[0]
        return path if len(path) <= _LONGEST_STEM else path[-_LONGEST_STEM:].split("/", 1)[-1]

    def slice(self, editor: Editor, source: Tensor, box: Box, output: Tensor) -> None:
        if editor.is_constant(source.name):
            editor.store(output)
        else:
            starts = _integers(editor, (span.start for span in box))
            editor.new_node("SLICE", [source.name, starts, _integers(editor, output.shape)], output)

    def concat(self, editor: Editor, parts: Sequence[str], axis: int, output: Tensor) -> None:
        editor.new_node("CONCATENATION", parts, output, axis=axis)

    def add(self, editor: Editor, terms: Sequence[str], output: Tensor) -> None:
        editor.new_node("ADD", terms, output, fused_activation_function=tflite.ActivationFunctionType.NONE)

    def restate(self, editor: Editor, node: Node, spec: ops.Spec, inputs: Sequence[str], output: Tensor) -> None:
        if isinstance(spec, ops.TransposedConv):
            _transposed_convolution(editor, node, spec, inputs, output)
        elif isinstance(spec, ops.Sliding):
            _sliding(editor, node, spec, inputs, output)
        elif isinstance(spec, ops.Reshape):
            editor.new_node("RESHAPE", [inputs[0], _integers(editor, output.shape)], output)
        elif isinstance(spec, ops.Broadcast):
            editor.copy_node(node, [inputs[0], _integers(editor, output.shape)], output)
        elif isinstance(spec, ops.Resize):
            editor.copy_node(node, [inputs[0], _integers(editor, output.shape[1:3])], output)
        elif isinstance(spec, ops.Pad):
            editor.copy_node(node, [inputs[0], _amounts(editor, spec.amounts), *inputs[2:]], output)
        elif isinstance(spec, ops.Slice):
            self._take(editor, editor.tensor(inputs[spec.x.slot]), spec.ranges, output)
        else:
            editor.copy_node(node, inputs, output)

    def _take(self, editor: Editor, source: Tensor, ranges: Sequence[range], output: Tensor) -> None:
        if all(indices.step == 1 for indices in ranges):
            self.slice(editor, source, tuple(Span(indices.start, indices.stop) for indices in ranges), output)
            return
        starts, steps = [indices.start for indices in ranges], [indices.step for indices in ranges]
        ends = [stop_of(indices, size) for indices, size in zip(ranges, source.shape, strict=True)]
        bounds = [_integers(editor, values) for values in (starts, ends, steps)]
        editor.new_node("STRIDED_SLICE", [source.name, *bounds], output, begin_mask=0, end_mask=0)


def _integers(editor: Editor, values: Iterable[int]) -> str:
    return editor.integers(values, "int32")


def _amounts(editor: Editor, amounts: Sequence[tuple[int, int]]) -> str:
    return editor.integers((amount for pair in amounts for amount in pair), "int32", (len(amounts), 2))


def _padding(windows: Sequence[Window], given: Sequence[int], made: Sequence[int]) -> int | None:
    """VALID or SAME, if one of them makes an image of the shape `made` just as the windows do."""
    axes = list(zip(windows, given[1:3], made[1:3], strict=True))
    if all(window.before == 0 and (size - window.reach) // window.stride + 1 == count for window, size, count in axes):
        return int(tflite.Padding.VALID)
    for window, size, count in axes:
        overhang = max(0, (count - 1) * window.stride + window.reach - size)
        if count != -(-size // window.stride) or window.before != overhang // 2:
            return None
    return int(tflite.Padding.SAME)


def _sliding(editor: Editor, node: Node, spec: ops.Sliding, inputs: Sequence[str], output: Tensor) -> None:
    """A convolution or a pool. Where neither kind of padding will do, a PAD comes first, which suits no pool."""
    image = editor.tensor(inputs[0])
    padding = _padding(spec.windows, image.shape, output.shape)
    if padding is None or _is_strided_row(spec, image):
        assert isinstance(spec, ops.Conv)
        image, padding = _as_read(editor, image, spec, output), tflite.Padding.VALID
    attributes = {"padding": padding}
    if "depth_multiplier" in node.attributes:
        attributes["depth_multiplier"] = output.shape[-1] // image.shape[-1]
    editor.copy_node(node, [image.name, *inputs[1:]], output, **attributes)


def _is_strided_row(spec: ops.Sliding, image: Tensor) -> bool:
    """CMSIS-NN has a kernel of its own for these, which is right only if VALID windows end where the row does."""
    down, across = spec.windows
    is_one_row = image.shape[1] == down.kernel == 1 < across.kernel
    return isinstance(spec, ops.Conv) and is_one_row and across.stride > 1


def _as_read(editor: Editor, image: Tensor, spec: ops.Conv, output: Tensor) -> Tensor:
    """The image with the padding that the windows reach."""
    amounts, box = [(0, 0)] * len(image.shape), list(whole_box(image.shape))
    for axis, window in zip(spec.spatial_axes, spec.windows, strict=True):
        end = (output.shape[axis] - 1) * window.stride + window.reach - window.before
        amounts[axis] = (window.before, max(0, end - image.shape[axis]))
        box[axis] = Span(0, min(end, image.shape[axis]))
    if _is_strided_row(spec, image) and tuple(box) != whole_box(image.shape):
        image = editor.tensor(editor.slice(image.name, tuple(box)))
    if not any(before or after for before, after in amounts):
        return image
    padded = editor.piece_of(image.name, [size + sum(pair) for size, pair in zip(image.shape, amounts, strict=True)])
    editor.new_node("PAD", [image.name, _amounts(editor, amounts)], padded)
    return padded


def _transposed_convolution(
    editor: Editor, node: Node, spec: ops.TransposedConv, inputs: Sequence[str], output: Tensor
) -> None:
    """It makes its whole result, which a SLICE then crops."""
    shape, kept = list(output.shape), list(whole_box(output.shape))
    given = editor.tensor(inputs[spec.x.slot]).shape
    for axis, window in enumerate(spec.windows, 1):
        shape[axis] = given[axis] * window.stride + max(0, window.reach - window.stride)
        kept[axis] = Span(window.before, window.before + output.shape[axis])
    whole = output if tuple(shape) == output.shape else editor.piece_of(spec.y.name, shape)
    editor.copy_node(node, [_integers(editor, shape), *inputs[1:]], whole, padding=tflite.Padding.VALID)
    if whole is not output:
        editor.dialect.slice(editor, whole, tuple(kept), output)
