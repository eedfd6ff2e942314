"""Playing one kernel's reads and writes through, byte by byte."""

import numpy as np

from hmsched.memory.accesses import Accesses, Numbers, Touches

_NEVER = np.iinfo(np.int64).max


def first_spoiled_read(accesses: Accesses, source_bytes: int, distance: int) -> int | None:
    """The lowest offset of a read that comes too late, if the output starts `distance` bytes below the source."""
    moments, starts, stops = _within(accesses.writes, -distance, source_bytes)
    lengths = stops - starts
    # Each written byte: its range's start, plus its place within that range.
    written = np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())
    overwritten_at = np.full(source_bytes + 1, _NEVER)
    np.minimum.at(overwritten_at, written, np.repeat(moments, lengths))

    moments, starts, stops = _within(accesses.reads, 0, source_bytes)
    if not len(starts):
        return None
    # `reduceat` also takes the minimum between one read and the next, so sorted reads keep its work linear.
    order = np.argsort(starts, kind="stable")
    edges = np.stack([starts[order], stops[order]], axis=1).ravel()
    spoiled = starts[order][np.minimum.reduceat(overwritten_at, edges)[::2] <= moments[order]]
    return int(spoiled[0]) if len(spoiled) else None


def _within(touches: Touches, shift: int, size: int) -> tuple[Numbers, Numbers, Numbers]:
    """The moments, starts and stops of the touches, moved by `shift` and cut to the bytes from 0 to `size`."""
    moments, starts, lengths = (array.ravel() for array in np.broadcast_arrays(*touches))
    starts, stops = np.maximum(starts + shift, 0), np.minimum(starts + shift + lengths, size)
    inside = starts < stops
    return moments[inside], starts[inside], stops[inside]
