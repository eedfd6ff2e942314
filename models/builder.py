"""Collect named nodes and seeded weights, and assemble them into a model."""

import hashlib
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import TensorProto, helper, numpy_helper

OPSET = 17
IR_VERSION = 8


class Tensor(NamedTuple):
    """A value in the graph being built."""

    name: str
    shape: tuple[int, ...]

    @property
    def channels(self) -> int:
        """The size of the second axis."""
        return self.shape[1]


class Builder:
    """A graph that grows one node at a time, in the order of the calls."""

    def __init__(self, name: str, seed: int = 0) -> None:
        self.name = name
        self.seed = seed
        self.nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._constants: dict[str, onnx.TensorProto] = {}
        self._uses: Counter[str] = Counter()

    def input(self, name: str, shape: tuple[int, ...], element_type: int = TensorProto.FLOAT) -> Tensor:
        """Declare a graph input."""
        self._inputs.append(helper.make_tensor_value_info(name, element_type, shape))
        return Tensor(name, shape)

    def constant(self, name: str, value: ArrayLike, dtype: DTypeLike = np.float32) -> Tensor:
        """Return the initializer of this name, which takes its value from the first call."""
        if name not in self._constants:
            self._constants[name] = numpy_helper.from_array(np.asarray(value, dtype), name)
        return Tensor(name, tuple(self._constants[name].dims))

    def weight(self, name: str, shape: tuple[int, ...], norm: float = 1.0) -> Tensor:
        """Return the random initializer of this name, each of whose filters (or whole vector) has the given norm."""
        if name in self._constants:
            return Tensor(name, shape)
        # A hash and integer sums give the same bits everywhere, which NumPy's distributions do not promise.
        noise = hashlib.shake_128(f"{self.seed}:{name}".encode()).digest(2 * math.prod(shape))
        filters = np.frombuffer(noise, "<i2").astype(np.int64).reshape(shape[0] if len(shape) > 1 else 1, -1) | 1
        lengths = np.sqrt((filters * filters).sum(axis=1, keepdims=True))
        return self.constant(name, (filters / lengths * norm).reshape(shape))

    def node(
        self, scope: str, op: str, *inputs: Tensor, shape: tuple[int, ...] | None = None, **attributes: Any
    ) -> Tensor:
        """Add a node named `scope/op`, whose output has the shape of its first input unless told otherwise."""
        name = f"{scope}/{op}"
        repeats = self._uses[name]
        self._uses[name] += 1
        if repeats:
            name += f"_{repeats}"
        output = f"{name}_output_0"
        self.nodes.append(helper.make_node(op, [x.name for x in inputs], [output], name, **attributes))
        return Tensor(output, inputs[0].shape if shape is None else shape)

    def model(self, outputs: Mapping[str, Tensor]) -> onnx.ModelProto:
        """Assemble the model, giving its float outputs the names in the mapping."""
        public = {x.name: name for name, x in outputs.items()}
        for node in self.nodes:
            node.input[:] = [public.get(name, name) for name in node.input]
            node.output[:] = [public.get(name, name) for name in node.output]
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, x.shape) for name, x in outputs.items()]
        graph = helper.make_graph(self.nodes, self.name, self._inputs, results, list(self._constants.values()))
        return helper.make_model(graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)])
