"""Plans as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence

from hmsched.plans import PlacedTensor, Plan
from hmsched.units import format_shape

_COLUMNS = ("name", "shape", "dtype", "bytes", "offset", "buffer", "first", "last", "bounded", "body")


def to_csv(plan: Plan) -> str:
    """A row for each tensor. Those of a body name it, and count their steps and buffers within it."""
    # Without these, an offset of a plan that has rings or two memories would be misread.
    further = [name for name in ("rows", "memory") if any(getattr(tensor, name) for tensor in plan.tensors)]

    def row(tensor: PlacedTensor, body: str) -> list[object]:
        cells = [tensor.name, format_shape(tensor.shape), tensor.dtype, tensor.bytes, tensor.offset, tensor.buffer]
        cells += [tensor.first, tensor.last, int(tensor.bounded), body]
        return [*cells, *(getattr(tensor, name) for name in further)]

    graphs = [("", plan.tensors), *((path, body.tensors) for path, body in plan.all_bodies())]
    return csv_text((*_COLUMNS, *further), (row(tensor, path) for path, tensors in graphs for tensor in tensors))


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([header, *(map(_inert, row) for row in rows)])
    return text.getvalue()


def _inert(cell: object) -> object:
    """A spreadsheet would run a name such as `=SUM(A1)` as a formula; an apostrophe marks it as text."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
