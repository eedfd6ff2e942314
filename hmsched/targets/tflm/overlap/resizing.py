"""Which input places TFLite Micro's resize kernels read, in their own arithmetic."""

import numpy as np

from hmsched.graph.ops import Resize
from hmsched.memory.accesses import Numbers

_ONE = 1 << 10  # in the fixed point of the integer bilinear kernel


def first_sources(spec: Resize, axis: int) -> Numbers:
    """For each output place along an axis, the first input place that it reads."""
    given, made = spec.x.shape[axis], spec.y.shape[axis]
    aligns_corners = spec.coordinates == "align_corners"
    span, steps = (given - 1, made - 1) if aligns_corners and made > 1 else (given, made)
    is_centred = "half_pixel" in spec.coordinates
    places = np.arange(made, dtype=np.int64)
    if spec.mode == "linear" and not spec.x.dtype.startswith("float"):
        step = (_ONE * span + steps // 2) // steps
        sources = (places * step + (step // 2 - _ONE // 2 if is_centred else 0)) // _ONE
    else:
        exact = (places + (0.5 if is_centred else 0.0)) * float(np.float32(span) / np.float32(steps))
        rounded = exact.astype(np.float32).astype(np.float64)
        if spec.mode == "nearest":
            sources = np.floor(rounded + (0.5 if aligns_corners else 0.0)).astype(np.int64)
        else:  # a compiler may fuse the product with the subtraction, and then does not round it
            sources = np.floor(np.minimum(exact, rounded) - (0.5 if is_centred else 0.0)).astype(np.int64)
    return np.clip(sources, 0, given - 1)
