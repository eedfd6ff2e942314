"""Nodes checked against ONNX's schemas. Those that differ only in their names share a signature, checked once."""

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
class Signature:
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


def attribute_types(schema: onnx.defs.OpSchema) -> dict[str, str]:
    """The type of each attribute, such as INTS."""
    return {name: str(formal.type).rpartition(".")[2] for name, formal in schema.attributes.items()}


class Signatures:
    """The signatures met so far in one model."""

    def __init__(self, opsets: Mapping[str, int]) -> None:
        self._opsets = opsets
        self._signatures: dict[object, Signature] = {}

    def of(self, entry: Entry) -> Signature:
        node = entry.proto
        attributes = [attribute.SerializeToString() for attribute in node.attribute]
        key = (node.op_type, node.domain, len(entry.inputs), tuple(map(bool, entry.outputs)), *attributes)
        if key not in self._signatures:
            self._signatures[key] = self._read(node)
        return self._signatures[key]

    def _read(self, node: onnx.NodeProto) -> Signature:
        op, domain = str(node.op_type), domain_of(node)
        if not domain and domain not in self._opsets:
            raise Error("the model names no opset for ONNX's own operators\nExport the model again.")
        version = self._opsets.get(domain, 1)
        if schema := schema_of(op, domain, version):
            _check(node, schema)
        has_body = any(attribute.HasField("g") or attribute.graphs for attribute in node.attribute)
        kind = f"{domain}.{op}" if domain else op
        return Signature(op, domain, kind, version, FrozenDict(plain_attributes(node)), has_body)


def _check(node: onnx.NodeProto, schema: onnx.defs.OpSchema) -> None:
    """An attribute of the wrong type would otherwise be passed over, and the size be that of its default."""
    cure = "\nExport the model again; onnx.checker.check_model tells more."
    if not schema.min_input <= len(node.input) <= schema.max_input:
        raise Error(f"{node.op_type} does not take {len(node.input)} inputs in this opset{cure}")
    given = {attribute.name: onnx.AttributeProto.AttributeType.Name(attribute.type) for attribute in node.attribute}
    for name, wanted in attribute_types(schema).items():
        if given.get(name, wanted) != wanted:
            raise Error(f"its attribute {name!r} is not of the type {wanted}{cure}")
        if name not in given and schema.attributes[name].required:
            raise Error(f"its attribute {name!r} is missing{cure}")
