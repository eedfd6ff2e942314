"""The TFLite file again, with its operators in the planned order and an offset for every tensor.

The old bytes stay as they are, behind a new root table. So weights keep their alignment, and fields that are newer
than this code survive, as does anything appended to the flatbuffer.
"""

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tflite

from hmsched.errors import Error
from hmsched.files import write_file
from hmsched.graph.tflite.model import PLAN_KEY
from hmsched.graph.tflite.parsing import Damaged, items
from hmsched.plans import Plan
from hmsched.targets.tflm.kernels import ALIGNMENT
from hmsched.targets.tflm.planned_file import PlannedFile

# Fields by their number in the schema. All the model's fields but its version are references.
_MODEL_FIELDS, _BUFFERS, _METADATA = 10, 4, 6
_OPERATORS, _BUFFER_OFFSET, _LARGE_OPTIONS_OFFSET = 3, 1, 9
_KEPT_ALIGNMENT = 64
_PLAN_VERSION = 1


def write_tflite(plan: Plan, path: Path) -> None:
    """Write the planned model, unless it could need more than the original."""
    file = PlannedFile.of(plan)
    if fault := file.misfit():
        raise Error(f"the plan cannot be put into the file: {fault}; plan the model again")
    reason = file.reason_to_keep
    if reason and not file.original_serves:
        raise Error(f"{path} is not written, since {reason}; {_cure(file)}")
    write_file(path, file.data if reason else planned_bytes(file))


def _cure(file: PlannedFile) -> str:
    if file.stored_fault or (file.unknown and file.model.offsets):
        return "plan the file that the converter wrote, which has no offline plan"
    plan = file.plan
    costly = {"--io kept": plan.io == "kept", "--state": plan.state, "--align": plan.alignment != ALIGNMENT}
    if flags := " and ".join(flag for flag, is_given in costly.items() if is_given):
        return f"use the original, or leave out {flags}"
    return "use the original" if plan.scheduler == "file" else "use the original, or try --scheduler file"


def planned_bytes(file: PlannedFile) -> bytes:
    """The file with the plan in it, whatever that is worth."""
    data = bytearray(file.data)
    root = tflite.Model.GetRootAs(file.data)
    offsets = file.offset_list()
    payload = struct.pack(f"<{3 + len(offsets)}i", _PLAN_VERSION, len(file.model.subgraphs), len(offsets), *offsets)
    try:
        for number, order in file.orders.items():
            _reorder(data, root.Subgraphs(number), order)
        if (place := _earlier_plan(file, root, len(payload))) is not None:
            data[place : place + len(payload)] = payload
            return bytes(data)
        front = _front(root, payload)
        _shift_absolute_offsets(data, root, len(front))
    except (struct.error, TypeError):
        raise Damaged("a table reaches outside it") from None
    return front + data


def _field(table: Any, number: int) -> int | None:
    """Where in the file a table's field is, if it is there. The generated readers give only values."""
    offset = table._tab.Offset(4 + 2 * number)
    return table._tab.Pos + offset if offset else None


def _referent(table: Any, number: int) -> int | None:
    place = _field(table, number)
    return place and int(table._tab.Indirect(place))


def _reorder(data: bytearray, subgraph: Any, order: Sequence[int]) -> None:
    if vector := _referent(subgraph, _OPERATORS):
        for slot, position in enumerate(order, 1):
            place = vector + 4 * slot
            struct.pack_into("<I", data, place, subgraph.Operators(position)._tab.Pos - place)


def _earlier_plan(file: PlannedFile, root: Any, size: int) -> int | None:
    """Where an earlier plan lies, if the new one can take its very bytes."""
    entries = list(items(root, "Metadata"))
    own = [entry.Buffer() for entry in entries if entry.Name() == PLAN_KEY.encode()]
    used = [entry.Buffer() for entry in entries] + [b for one in file.model.subgraphs for b in one.buffers.values()]
    if len(own) == 1 and used.count(own[0]) == 1 and (buffer := root.Buffers(own[0])).DataLength() == size:
        return 4 + (_referent(buffer, 0) or 0)
    return None


def _shift_absolute_offsets(data: bytearray, root: Any, distance: int) -> None:
    """What a converter puts behind the flatbuffer is found by its distance from the start of the file."""
    operators = (operator for subgraph in items(root, "Subgraphs") for operator in items(subgraph, "Operators"))
    places = {_field(buffer, _BUFFER_OFFSET) for buffer in items(root, "Buffers")}
    places |= {_field(operator, _LARGE_OPTIONS_OFFSET) for operator in operators}
    for place in filter(None, places):
        if (offset := struct.unpack_from("<Q", data, place)[0]) > 1:
            struct.pack_into("<Q", data, place, offset + distance)


class _Front:
    """Bytes that will stand before the old file. They refer to labels of their own, or to places in that file."""

    def __init__(self) -> None:
        self._bytes = bytearray()
        self._labels: dict[str, int] = {}
        self._references: dict[int, str | int] = {}

    def put(self, content: bytes, alignment: int = 1) -> None:
        self._bytes += content
        self._bytes += bytes(-len(self._bytes) % alignment)

    def word(self, value: int) -> None:
        self.put(struct.pack("<I", value))

    def label(self, name: str) -> None:
        self._labels[name] = len(self._bytes)

    def refer(self, referent: str | int) -> None:
        self._references[len(self._bytes)] = referent
        self.word(0)

    def table(self, name: str, present: Sequence[bool]) -> None:
        """Begin a table with a word for each field that is present."""
        places = [4 * sum(present[: number + 1]) * there for number, there in enumerate(present)]
        start = len(self._bytes)
        self.put(struct.pack(f"<{2 + len(places)}H", 4 + 2 * len(places), 4 + 4 * sum(present), *places), 4)
        self.label(name)
        self.word(len(self._bytes) - start)

    def vector(self, name: str, referents: Sequence[str | int]) -> None:
        self.label(name)
        self.word(len(referents))
        for referent in referents:
            self.refer(referent)

    def finished(self) -> bytes:
        self.put(b"", _KEPT_ALIGNMENT)
        for place, referent in self._references.items():
            goal = self._labels[referent] if isinstance(referent, str) else len(self._bytes) + referent
            struct.pack_into("<I", self._bytes, place, goal - place)
        return bytes(self._bytes)


def _front(root: Any, payload: bytes) -> bytes:
    """A new root, with one more buffer and one more metadata entry."""
    if any(_field(root, number) for number in range(_MODEL_FIELDS, 64)):
        raise Error("the file has parts that are newer than this release, and would be lost; upgrade hmsched")
    fields: list[str | int | None] = [_referent(root, number) if number else None for number in range(_MODEL_FIELDS)]
    fields[_BUFFERS], fields[_METADATA] = "buffers", "metadata"
    buffers: list[str | int] = [buffer._tab.Pos for buffer in items(root, "Buffers")] or ["no data"]
    entries = [entry._tab.Pos for entry in items(root, "Metadata") if entry.Name() != PLAN_KEY.encode()]

    front = _Front()
    front.refer("root")
    front.put(b"TFL3")
    front.table("root", [True, *(field is not None for field in fields[1:])])
    front.word(root.Version())
    for field in filter(None, fields):
        front.refer(field)
    front.vector("buffers", [*buffers, "buffer"])
    front.vector("metadata", [*entries, "entry"])
    front.table("no data", [])  # the first buffer is that of all tensors without data
    front.table("entry", [True, True])
    front.refer("name")
    front.word(len(buffers))
    front.label("name")
    front.word(len(PLAN_KEY))
    front.put(PLAN_KEY.encode() + b"\0", 4)
    front.table("buffer", [True])
    front.refer("payload")
    front.put(b"", 16)
    front.put(bytes(12))  # so that the data behind the length is aligned to 16, as the schema asks
    front.label("payload")
    front.word(len(payload))
    front.put(payload)
    return front.finished()
