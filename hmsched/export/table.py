"""Plans as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence

from hmsched.plans import Plan
from hmsched.units import format_shape

_COLUMNS = ("name", "shape", "dtype", "bytes", "offset", "buffer", "first", "last", "bounded", "body")


def to_csv(plan: Plan) -> str:
    """A row for each tensor. Those of a body name it, and count their steps and buffers within it."""
    return csv_text(
        _COLUMNS,
        (
            (t.name, format_shape(t.shape), t.dtype, t.bytes, t.offset, t.buffer, t.first, t.last, int(t.bounded), path)
            for path, tensors in [("", plan.tensors), *((path, body.tensors) for path, body in plan.all_bodies())]
            for t in tensors
        ),
    )


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([header, *(map(_inert, row) for row in rows)])
    return text.getvalue()


def _inert(cell: object) -> object:
    """A spreadsheet would run a name such as `=SUM(A1)` as a formula; an apostrophe marks it as text."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
