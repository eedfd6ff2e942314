"""The elements of an ONNX model's constants, read or computed only when they are asked for."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hmsched.errors import Error
from hmsched.graph.core import Source, Tensor
from hmsched.graph.onnx.evaluation import run_reference_kernel
from hmsched.graph.onnx.parsing import opset_versions, parse_model
from hmsched.graph.onnx.stored import Stored, constant_tensor, read_array
from hmsched.graph.onnx.structure import Entry, entries
from hmsched.graph.onnx.types import Array, numpy_dtype


@dataclass(frozen=True)
class _Contents:
    stored: Mapping[str, Stored]
    makers: Mapping[str, Entry]
    opsets: Mapping[str, int]


class Weights(Mapping[str, Array]):
    """Those of the main graph, by name."""

    def __init__(self, source: Source, constants: Mapping[str, Tensor], tensors: Mapping[str, Tensor]) -> None:
        self._source, self._constants, self._tensors = source, constants, tensors

    def __getitem__(self, name: str) -> Array:
        if name not in self._constants:
            raise KeyError(name)
        values: dict[str, Any] = {}
        pending = [name]
        while pending:
            wanted = pending.pop()
            maker = self._contents.makers.get(wanted) if wanted in self._constants else None
            if maker is None:
                values[wanted] = self._given(wanted)
            elif missing := [other for other in maker.inputs + maker.captured if other and other not in values]:
                pending += [wanted, *missing]
            elif wanted not in values:
                values |= self._computed(maker, values)
        return np.asarray(values[name])

    def __contains__(self, name: object) -> bool:
        return name in self._constants

    def __iter__(self) -> Iterator[str]:
        return iter(self._constants)

    def __len__(self) -> int:
        return len(self._constants)

    def __reduce__(self) -> tuple[Any, ...]:
        return Weights, (self._source, self._constants, self._tensors)

    @cached_property
    def _contents(self) -> _Contents:
        model = parse_model(self._source)
        stored: dict[str, Stored] = {tensor.name: tensor for tensor in model.graph.initializer}
        stored |= {sparse.values.name: sparse for sparse in model.graph.sparse_initializer}
        makers: dict[str, Entry] = {}
        for entry in entries(model.graph):
            if entry.proto.op_type == "Constant":
                stored[entry.outputs[0]] = constant_tensor(entry.proto)
            else:
                makers |= dict.fromkeys(entry.outputs, entry)
        return _Contents(stored, makers, opset_versions(model))

    def _given(self, name: str) -> Array:
        if name in self._contents.stored:
            return read_array(self._contents.stored[name], self._source.path and self._source.path.parent)
        if name not in self._tensors:
            raise Error(f"the constant {name!r} has no stored value")
        # A constant can depend only on the shape and type of a run-time tensor.
        tensor = self._tensors[name]
        return np.broadcast_to(np.zeros((), numpy_dtype(tensor.dtype)), tensor.shape)

    def _computed(self, maker: Entry, values: Mapping[str, Any]) -> dict[str, Any]:
        feeds = {name: values[name] for name in maker.inputs + maker.captured if name}
        made = [name for name in maker.outputs if name]
        try:
            return dict(zip(made, run_reference_kernel(maker.proto, feeds, made, self._contents.opsets), strict=True))
        except Exception as error:
            raise Error(
                f"the constant that {maker.label} makes cannot be computed ({str(error)[:100]}); "
                "fold the model's constants first, as onnxsim does"
            ) from None
