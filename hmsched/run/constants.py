"""The constants of a graph, as its steps need them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from hmsched.graph import Graph, Tensor
from hmsched.graph.onnx.stored import constant_tensor, read_array
from hmsched.graph.onnx.structure import ANY_OUTER_NAME, Entry, sorted_entries
from hmsched.graph.onnx.types import dtype_code
from hmsched.run.sessions import Value, call, numpy_type, open_session, refusing


class Constants:
    """Stored constants go into a step's session as initializers. Computed ones are worked out once, and fed to it.

    That is how ONNX Runtime sees them in the whole model, so it picks the same kernels and gives the same bits.
    """

    def __init__(
        self,
        graph: Graph,
        proto: onnx.GraphProto,
        model: onnx.ModelProto,
        folder: Path | None,
        outer: "Constants | None",
    ) -> None:
        self.folder, self._graph, self._model, self._outer = folder, graph, model, outer
        self._stored: dict[str, onnx.TensorProto | onnx.SparseTensorProto] = {t.name: t for t in proto.initializer}
        self._stored |= {sparse.values.name: sparse for sparse in proto.sparse_initializer}
        self._overridable = {value.name for value in proto.input} if model.ir_version > 3 else set()
        self._makers: dict[str, Entry] = {}
        self._computed: dict[str, Value] = {}
        self._rank: dict[int, int] = {}
        for entry in sorted_entries(proto, ANY_OUTER_NAME):
            self._rank[entry.position] = len(self._rank)
            if entry.proto.op_type == "Constant" and entry.outputs[0] in graph.constants:
                self._stored[entry.outputs[0]] = constant_tensor(entry.proto)
            else:
                self._makers |= {name: entry for name in entry.outputs if name in graph.constants}

    def small_model(
        self,
        nodes: Sequence[onnx.NodeProto],
        inputs: Iterable[onnx.ValueInfoProto],
        outputs: Iterable[str],
        stored: Iterable[str],
    ) -> onnx.ModelProto:
        """A model of a few nodes, with the `stored` constants as its initializers."""
        model = onnx.ModelProto(ir_version=max(4, self._model.ir_version), opset_import=self._model.opset_import)
        graph = model.graph
        graph.name = "step"
        graph.node.extend(nodes)
        graph.input.extend(inputs)
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        for name in stored:
            home = self._home(name)
            tensor = home._stored[name]
            if isinstance(tensor, onnx.SparseTensorProto) or tensor.data_location == onnx.TensorProto.EXTERNAL:
                tensor = numpy_helper.from_array(read_array(tensor, self.folder))
            graph.initializer.append(tensor)
            graph.initializer[-1].name = name
            if name in home._overridable:
                graph.input.append(helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
        return model

    def is_stored(self, name: str) -> bool:
        return name in self._home(name)._stored

    def dequantiser(self, name: str) -> onnx.NodeProto | None:
        """The node that makes a constant from stored integers, which an integer kernel takes in its place."""
        entry = self._home(name)._makers.get(name)
        return entry.proto if entry and entry.proto.op_type == "DequantizeLinear" else None

    def value(self, name: str) -> Value:
        home = self._home(name)
        if name in home._stored:
            return read_array(home._stored[name], self.folder)
        home.compute([name])
        return home._computed[name]

    def compute(self, names: Iterable[str]) -> None:
        """Work out those of `names` that are computed here, in one session."""
        wanted = [name for name in dict.fromkeys(names) if name in self._makers and name not in self._computed]
        entries: dict[int, Entry] = {}
        given: dict[str, None] = {}
        pending = list(wanted)
        while pending:
            name = pending.pop()
            if name not in self._makers:
                given[name] = None
            elif (entry := self._makers[name]).position not in entries:
                entries[entry.position] = entry
                pending += filter(None, entry.inputs + entry.captured)
        if not wanted:
            return
        feeds = {
            name: self._fed(name) for name in given if name not in self._graph.constants or not self.is_stored(name)
        }
        nodes = [entries[position].proto for position in sorted(entries, key=self._rank.__getitem__)]
        inputs = [described(self._graph.tensor(name)) for name in feeds]
        with refusing("the model's constants"):
            session = open_session(self.small_model(nodes, inputs, wanted, given.keys() - feeds.keys()), self.folder)
            self._computed |= zip(wanted, call(session, feeds), strict=True)

    def _fed(self, name: str) -> Value:
        if name in self._graph.constants:
            return self.value(name)
        tensor = self._graph.tensor(name)  # only its shape or type is read, and untouched zeros take no memory
        return np.zeros(tensor.shape, numpy_type(tensor.dtype))

    def _home(self, name: str) -> "Constants":
        return self if name in self._stored or name in self._makers or self._outer is None else self._outer._home(name)


def described(tensor: Tensor, shaped: bool = True) -> onnx.ValueInfoProto:
    if tensor.sequence:
        return helper.make_tensor_sequence_value_info(tensor.name, dtype_code(tensor.dtype), None)
    shape = tensor.shape if shaped and not tensor.bounded else None
    return helper.make_tensor_value_info(tensor.name, dtype_code(tensor.dtype), shape)
