"""New flatbuffer tables in front of an old file, to whose tables they may refer.

The old bytes stay as they are. So weights keep their alignment, and fields that are newer than this code survive, as
does anything appended to the flatbuffer, such as a zip of labels.
"""

import struct
from collections.abc import Iterable, Mapping
from typing import Any

import flatbuffers
import numpy as np
import tflite

from hmsched.errors import Error
from hmsched.graph.tflite.parsing import items

_KEPT_ALIGNMENT = 64
_DATA_ALIGNMENT = 16  # what the schema asks of a buffer's data
_REFERENCE = "reference"
_SCALARS = {"Int8": "<b", "Uint8": "<B", "Int32": "<i", "Uint32": "<I", "Uint64": "<Q"}

# The fields of the tables that can be copied, in the schema's order.
_LAYOUTS: dict[str, dict[str, str]] = {
    "Model": {
        "Version": "Uint32",
        **dict.fromkeys(("OperatorCodes", "Subgraphs", "Description", "Buffers", "MetadataBuffer"), _REFERENCE),
        **dict.fromkeys(("Metadata", "SignatureDefs", "ExternalBufferGroups", "ExternalBuffers"), _REFERENCE),
    },
    "SubGraph": {
        **dict.fromkeys(("Tensors", "Inputs", "Outputs", "Operators", "Name"), _REFERENCE),
        "DebugMetadataIndex": "Int32",
    },
    "Operator": {
        "OpcodeIndex": "Uint32",
        "Inputs": _REFERENCE,
        "Outputs": _REFERENCE,
        "BuiltinOptionsType": "Uint8",
        "BuiltinOptions": _REFERENCE,
        "CustomOptions": _REFERENCE,
        "CustomOptionsFormat": "Int8",
        "MutatingVariableInputs": _REFERENCE,
        "Intermediates": _REFERENCE,
        "LargeCustomOptionsOffset": "Uint64",
        "LargeCustomOptionsSize": "Uint64",
        "BuiltinOptions2Type": "Uint8",
        "BuiltinOptions2": _REFERENCE,
        "DebugMetadataIndex": "Int32",
    },
}
_MOST_FIELDS = 64
_BUFFER_OFFSET_FIELD = 1
_LARGE_OPTIONS_FIELD = list(_LAYOUTS["Operator"]).index("LargeCustomOptionsOffset")


def _field_place(table: Any, number: int) -> int | None:
    """Where in the file a table's field is, if it is there. The generated readers give only values."""
    offset = table._tab.Offset(4 + 2 * number)
    return table._tab.Pos + offset if offset else None


class Overlay:
    """Each method gives a reference to what it makes, for use in later tables."""

    def __init__(self, data: bytes) -> None:
        self.root = tflite.Model.GetRootAs(data)
        self._data = data
        # A builder writes from the end backwards, and aligns by the distance from the end.
        self._padding = -len(data) % _KEPT_ALIGNMENT
        self._builder = flatbuffers.Builder(len(data) + 2**16)
        self._builder.Prep(_KEPT_ALIGNMENT, 0)
        self._builder.CreateByteVector(data + bytes(self._padding))

    def old(self, table: Any) -> int:
        """A table of the old file."""
        return self._old_place(table._tab.Pos)

    def table(self, kind: str, **fields: Any) -> int:
        """A new table, by the generated builders' names. A field that is None is left out."""
        getattr(tflite, f"{kind}Start")(self._builder)
        for name, value in fields.items():
            if value is not None:
                getattr(tflite, f"{kind}Add{name}")(self._builder, value)
        return int(self._builder.EndObject())

    def copy(self, table: Any, **changes: int) -> int:
        """A table of the old file with some of its fields changed."""
        layout: Mapping[str, str] = _LAYOUTS[type(table).__name__]
        if any(_field_place(table, number) for number in range(len(layout), _MOST_FIELDS)):
            raise Error("the file has parts that are newer than this release, and would be lost; upgrade hmsched")
        self._builder.StartObject(len(layout))
        for number, (name, kind) in enumerate(layout.items()):
            value = changes[name] if name in changes else self._stored(table, number, kind)
            if value is None:
                continue
            if kind == _REFERENCE:
                self._builder.PrependUOffsetTRelativeSlot(number, value, 0)
            else:
                getattr(self._builder, f"Prepend{kind}Slot")(number, value, None)
        return int(self._builder.EndObject())

    def vector(self, references: Iterable[int]) -> int:
        references = list(references)
        self._builder.StartVector(4, len(references), 4)
        for reference in reversed(references):
            self._builder.PrependUOffsetTRelative(reference)
        return int(self._builder.EndVector())

    def numbers(self, values: Iterable[float], dtype: str = "int32") -> int:
        return int(self._builder.CreateNumpyVector(np.array(list(values), dtype)))

    def text(self, value: str) -> int:
        return int(self._builder.CreateString(value))

    def buffer(self, content: bytes) -> int:
        self._builder.Prep(_DATA_ALIGNMENT, len(content))
        return self.table("Buffer", Data=self._builder.CreateByteVector(content))

    def finish(self, root: int) -> bytes:
        """The whole file, with `root` as its model."""
        self._builder.Finish(root, b"TFL3")
        result = self._builder.Output()
        del result[len(result) - self._padding :]
        _shift_absolute_offsets(result, len(result) - len(self._data))
        return bytes(result)

    def _old_place(self, place: int) -> int:
        return len(self._data) + self._padding - place

    def _stored(self, table: Any, number: int, kind: str) -> int | None:
        place = _field_place(table, number)
        if place is None:
            return None
        if kind == _REFERENCE:
            return self._old_place(table._tab.Indirect(place))
        return int(struct.unpack_from(_SCALARS[kind], self._data, place)[0])


def _shift_absolute_offsets(data: bytearray, distance: int) -> None:
    """What a converter puts behind the flatbuffer is found by its distance from the start of the file."""
    root = tflite.Model.GetRootAs(data)
    operators = (operator for subgraph in items(root, "Subgraphs") for operator in items(subgraph, "Operators"))
    places = {_field_place(buffer, _BUFFER_OFFSET_FIELD) for buffer in items(root, "Buffers")}
    places |= {_field_place(operator, _LARGE_OPTIONS_FIELD) for operator in operators}
    for place in filter(None, places):
        (offset,) = struct.unpack_from("<Q", data, place)
        if offset > 1:
            struct.pack_into("<Q", data, place, offset + distance)
