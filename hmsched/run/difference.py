"""How a value differs from the reference's."""

from typing import Any

import numpy as np

from hmsched.graph.onnx.types import Array
from hmsched.run.sessions import Value, to_bytes
from hmsched.run.slots import parts_of
from hmsched.units import format_shape

_TOLERANCE = 1e-4  # of a tensor's range
_COARSE_TOLERANCES = {"float16": 2**-8, "bfloat16": 2**-5}  # 1e-4 is below their last bit
# Below these a float has few bits left, or is flushed to zero.
_UNDERFLOW, _FLOAT16_UNDERFLOW = 2**-126, 2**-22
_QUANTISED = ("int4", "uint4", "int8", "uint8", "int16", "uint16")


def difference(found: Value, wanted: Value, exact: bool) -> str:
    """The end of a sentence about `found`, or nothing if it matches."""
    if isinstance(found, np.ndarray) and isinstance(wanted, np.ndarray):
        return _tensor_difference(found, wanted, exact)
    found_parts, wanted_parts = parts_of(found), parts_of(wanted)
    if len(found_parts) != len(wanted_parts):
        return f"has {len(found_parts)} parts instead of {len(wanted_parts)}"
    for part, wanted_part in zip(found_parts, wanted_parts, strict=True):
        if text := _tensor_difference(part, wanted_part, exact):
            return text
    return ""


def _tensor_difference(found: Array, wanted: Array, exact: bool) -> str:
    if found.shape != wanted.shape:
        return f"is {format_shape(found.shape)} instead of {format_shape(wanted.shape)}"
    if np.array_equal(to_bytes(found), to_bytes(wanted)):
        return ""
    with np.errstate(all="ignore"):
        ours, theirs = found.astype(np.float64), wanted.astype(np.float64)
        extent = float(np.ptp(np.append(theirs[np.isfinite(theirs)], 0)))
        allowed = 0.0 if exact else _allowance(wanted.dtype, extent)
        matches = (np.abs(ours - theirs) <= allowed) | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    if not matches.all():
        return f"is wrong in {int((~matches).sum()):,} of {matches.size:,} elements"
    return "differs in its bits" if exact and not np.isnan(theirs).any() else ""  # NaNs may differ in their bits


def _allowance(dtype: np.dtype[Any], extent: float) -> float:
    if "float" not in dtype.name:
        return 1 if dtype.name in _QUANTISED else 0
    underflow = _FLOAT16_UNDERFLOW if dtype.name == "float16" else _UNDERFLOW
    return max(extent * _COARSE_TOLERANCES.get(dtype.name, _TOLERANCE), underflow)
