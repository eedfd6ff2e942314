"""Writes a TFLite file of one subgraph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import flatbuffers
import numpy as np
import tflite
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    shape: tuple[int, ...]
    dtype: str
    scales: Sequence[float] = ()
    zero_point: int = 0
    axis: int = 0  # along which the scales vary
    data: NDArray[Any] | None = None


@dataclass(frozen=True)
class Operator:
    op: str
    version: int
    inputs: Sequence[Tensor]
    output: Tensor
    options: str  # the name of the schema's table
    fields: Mapping[str, object] = field(default_factory=dict)


def tflite_file(description: str, operators: Sequence[Operator]) -> bytes:
    """The first operator's first input is the model's, and so is the last one's output."""
    return _Writer().model(description, operators)


class _Writer:
    def __init__(self) -> None:
        self.builder = flatbuffers.Builder()
        self.buffers = [self.table("Buffer")]  # the first is always empty

    def model(self, description: str, operators: Sequence[Operator]) -> bytes:
        tensors = list(dict.fromkeys(tensor for own in operators for tensor in (*own.inputs, own.output)))
        codes = list(dict.fromkeys((own.op, own.version) for own in operators))
        subgraph = self.table(
            "SubGraph",
            Tensors=self.tables([self.tensor(tensor) for tensor in tensors]),
            Inputs=self.numbers([0]),
            Outputs=self.numbers([tensors.index(operators[-1].output)]),
            Operators=self.tables([self.operator(own, tensors, codes) for own in operators]),
        )
        root = self.table(
            "Model",
            Version=3,
            Description=self.builder.CreateString(description),
            OperatorCodes=self.tables([self.code(*code) for code in codes]),
            Subgraphs=self.tables([subgraph]),
            Buffers=self.tables(self.buffers),
        )
        self.builder.Finish(root, b"TFL3")
        return bytes(self.builder.Output())

    def tensor(self, tensor: Tensor) -> int:
        fields = {"Name": self.builder.CreateString(tensor.name), "Shape": self.numbers(tensor.shape)}
        if tensor.data is not None:
            data = tensor.data.astype(tensor.dtype).tobytes()
            self.builder.Prep(16, len(data))  # TFLite Micro reads weights in place
            fields["Buffer"] = len(self.buffers)
            self.buffers.append(self.table("Buffer", Data=self.builder.CreateByteVector(data)))
        if tensor.scales:
            fields["Quantization"] = self.table(
                "QuantizationParameters",
                Scale=self.numbers(tensor.scales, "float32"),
                ZeroPoint=self.numbers([tensor.zero_point] * len(tensor.scales), "int64"),
                QuantizedDimension=tensor.axis,
            )
        return self.table("Tensor", Type=getattr(tflite.TensorType, tensor.dtype.upper()), **fields)

    def operator(self, operator: Operator, tensors: list[Tensor], codes: list[tuple[str, int]]) -> int:
        return self.table(
            "Operator",
            OpcodeIndex=codes.index((operator.op, operator.version)),
            Inputs=self.numbers([tensors.index(tensor) for tensor in operator.inputs]),
            Outputs=self.numbers([tensors.index(operator.output)]),
            BuiltinOptionsType=getattr(tflite.BuiltinOptions, operator.options),
            BuiltinOptions=self.table(operator.options, **operator.fields),
        )

    def code(self, op: str, version: int) -> int:
        number = getattr(tflite.BuiltinOperator, op)
        return self.table("OperatorCode", BuiltinCode=number, DeprecatedBuiltinCode=number, Version=version)

    def table(self, kind: str, **fields: object) -> int:
        getattr(tflite, f"{kind}Start")(self.builder)
        for name, value in fields.items():
            getattr(tflite, f"{kind}Add{name}")(self.builder, value)
        return int(getattr(tflite, f"{kind}End")(self.builder))

    def tables(self, tables: Sequence[int]) -> int:
        self.builder.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            self.builder.PrependUOffsetTRelative(table)
        return int(self.builder.EndVector())

    def numbers(self, values: ArrayLike, dtype: str = "int32") -> int:
        return int(self.builder.CreateNumpyVector(np.asarray(values, dtype)))
