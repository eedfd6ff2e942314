"""What nodes that differ only in their names have in common, read and checked once for all of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import onnx

from hmsched.errors import Error
from hmsched.frozen import FrozenDict
from hmsched.graph.onnx.parsing import domain_of
from hmsched.graph.onnx.stored import plain_attributes
from hmsched.graph.onnx.structure import Entry


@dataclass(frozen=True, slots=True, eq=False)
class Form:
    """An operator with its attributes."""

    op: str
    domain: str
    kind: str
    version: int
    attributes: Mapping[str, Any]
    has_body: bool


@cache
def schema_of(op_type: str, domain: str, version: int) -> onnx.defs.OpSchema | None:
    try:
        return onnx.defs.get_schema(op_type, version, domain)
    except (onnx.defs.SchemaError, TypeError):
        return None


class Forms:
    """The forms met so far in one model."""

    def __init__(self, opsets: Mapping[str, int]) -> None:
        self._opsets = opsets
        self._known: dict[object, Form] = {}

    def of(self, entry: Entry) -> Form:
        node = entry.proto
        attributes = [attribute.SerializeToString() for attribute in node.attribute]
        key = (node.op_type, node.domain, len(entry.inputs), tuple(map(bool, entry.outputs)), *attributes)
        if key not in self._known:
            self._known[key] = self._read(node)
        return self._known[key]

    def _read(self, node: onnx.NodeProto) -> Form:
        op, domain = str(node.op_type), domain_of(node)
        if not domain and domain not in self._opsets:
            raise Error("the model names no opset for ONNX's own operators\nExport the model again.")
        version = self._opsets.get(domain, 1)
        if schema := schema_of(op, domain, version):
            _check(node, schema)
        has_body = any(attribute.HasField("g") or attribute.graphs for attribute in node.attribute)
        kind = f"{domain}.{op}" if domain else op
        return Form(op, domain, kind, version, FrozenDict(plain_attributes(node)), has_body)


def _check(node: onnx.NodeProto, schema: onnx.defs.OpSchema) -> None:
    """An attribute of the wrong type would otherwise be passed over, and the size be that of its default."""
    cure = "\nExport the model again; onnx.checker.check_model tells more."
    if not schema.min_input <= len(node.input) <= schema.max_input:
        raise Error(f"{node.op_type} does not take {len(node.input)} inputs in this opset{cure}")
    given = {attribute.name: onnx.AttributeProto.AttributeType.Name(attribute.type) for attribute in node.attribute}
    for name, formal in schema.attributes.items():
        wanted = str(formal.type).rpartition(".")[2]
        if given.get(name, wanted) != wanted:
            raise Error(f"its attribute {name!r} is not of the type {wanted}{cure}")
        if name not in given and formal.required:
            raise Error(f"its attribute {name!r} is missing{cure}")
