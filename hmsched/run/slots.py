"""Where each tensor's bytes lie during a run."""

from dataclasses import dataclass
from math import prod

import numpy as np

from hmsched.errors import Error
from hmsched.graph import Tensor
from hmsched.graph.core import size_in_bytes
from hmsched.graph.onnx.types import Array
from hmsched.run.sessions import Value, from_bytes, to_bytes
from hmsched.units import format_shape

_VECTOR_BYTES = 64


def aligned_bytes(size: int, alignment: int = _VECTOR_BYTES) -> Array:
    """A new buffer whose address is a multiple of `alignment`, and of what vector loads like."""
    alignment = int(np.lcm(alignment, _VECTOR_BYTES))
    block = np.zeros(size + alignment, np.uint8)
    start = -block.ctypes.data % alignment
    return block[start : start + size]


@dataclass(eq=False)
class Slot:
    """A tensor's planned bytes, and the shape that they hold now; a sequence has one for each part."""

    tensor: Tensor
    raw: Array
    shapes: list[tuple[int, ...]]

    @property
    def is_plain(self) -> bool:
        """Whether its shape is the same in every run, so that a kernel can be bound to it once."""
        return not (self.tensor.bounded or self.tensor.sequence)

    def read(self) -> Value:
        """The value, as views of the bytes where that is possible."""
        parts, start = [], 0
        for shape in self.shapes:
            size = size_in_bytes(shape, self.tensor.dtype)
            parts.append(from_bytes(self.raw[start : start + size], shape, self.tensor.dtype))
            start += size
        return parts if self.tensor.sequence else parts[0] if parts else None

    def array(self) -> Array:
        value = self.read()
        assert isinstance(value, np.ndarray)
        return value

    def write(self, value: Value) -> None:
        parts = value if isinstance(value, list) else [] if value is None else [value]
        shapes = [part.shape for part in parts]
        if sum(size_in_bytes(shape, self.tensor.dtype) for shape in shapes) > len(self.raw):
            size = shapes[0] if len(shapes) == 1 else (sum(map(prod, shapes)),)
            raise Error(
                f"{self.tensor.name!r} is {format_shape(size)} in this run, beyond the planned "
                f"{format_shape(self.tensor.shape)}; raise the --max-shape that it follows from"
            )
        start = 0
        for raw in [to_bytes(part) for part in parts]:
            self.raw[start : start + len(raw)] = raw
            start += len(raw)
        self.shapes = shapes


def copied(value: Value) -> Value:
    return [part.copy() for part in value] if isinstance(value, list) else None if value is None else value.copy()
