"""The constants of a graph, as its steps need them."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from hmsched.graph import Graph, Source, Tensor
from hmsched.graph.onnx.stored import Stored, constant_tensor
from hmsched.graph.onnx.structure import ANY_OUTER_NAME, Entry, sorted_entries
from hmsched.graph.onnx.types import Array, dtype_code, numpy_dtype
from hmsched.run.embedded import is_large, weight_array
from hmsched.run.sessions import Value, call, has_only_tensors, open_session, refusing
from hmsched.run.slots import Slot, bound_run


class Constants:
    """Stored constants go into a step's session as initializers. Computed ones are worked out once, and fed to it.

    That is how ONNX Runtime sees them in the whole model, so it picks the same kernels and gives the same bits.
    """

    def __init__(
        self, graph: Graph, proto: onnx.GraphProto, model: onnx.ModelProto, source: Source, outer: "Constants | None"
    ) -> None:
        self._graph, self._model, self._source, self._outer = graph, model, source, outer
        self._stored: dict[str, Stored] = {tensor.name: tensor for tensor in proto.initializer}
        self._stored |= {sparse.values.name: sparse for sparse in proto.sparse_initializer}
        self._overridable = {value.name for value in proto.input} if model.ir_version > 3 else set()
        self._makers: dict[str, Entry] = {}
        self._computed: dict[str, Value] = {}
        self._slots: dict[str, Slot] = {}
        self._rank: dict[int, int] = {}
        for entry in sorted_entries(proto, ANY_OUTER_NAME):
            self._rank[entry.position] = len(self._rank)
            if entry.proto.op_type == "Constant" and entry.outputs[0] in graph.constants:
                self._stored[entry.outputs[0]] = constant_tensor(entry.proto)
            else:
                self._makers |= {name: entry for name in entry.outputs if name in graph.constants}

    def is_stored(self, name: str) -> bool:
        return name in self._graph.constants and name in self._home(name)._stored

    def is_large(self, name: str) -> bool:
        return is_large(self._home(name)._stored[name])

    def dequantiser(self, name: str) -> onnx.NodeProto | None:
        """The node that makes a constant from stored integers, which an integer kernel takes in its place."""
        entry = self._home(name)._makers.get(name)
        return entry.proto if entry and entry.proto.op_type == "DequantizeLinear" else None

    def value(self, name: str) -> Value:
        home = self._home(name)
        if name in home._stored:
            return weight_array(home._stored[name], self._source)
        home.compute([name])
        return home._computed[name]

    def slot(self, name: str) -> Slot:
        """A computed constant, in bytes of its own that all its readers share."""
        home = self._home(name)
        value = self.value(name)
        if name not in home._slots:
            home._slots[name] = Slot.holding(self._graph.tensor(name), value)
        return home._slots[name]

    def small_model(
        self,
        nodes: Sequence[onnx.NodeProto],
        inputs: Iterable[onnx.ValueInfoProto],
        outputs: Iterable[str],
        stored: Iterable[str],
    ) -> onnx.ModelProto:
        """A model of a few nodes, with the `stored` constants as its initializers. `open` fills in the large ones."""
        model = onnx.ModelProto(ir_version=max(4, self._model.ir_version), opset_import=self._model.opset_import)
        graph = model.graph
        graph.name = "step"
        graph.node.extend(nodes)
        graph.input.extend(inputs)
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        for name in stored:
            graph.initializer.append(self._initializer(name))
            initializer = graph.initializer[-1]
            initializer.name = name
            if name in self._home(name)._overridable:
                graph.input.append(helper.make_tensor_value_info(name, initializer.data_type, initializer.dims))
        return model

    def open(self, model: onnx.ModelProto, **settings: Any) -> Any:
        """A session for a small model."""
        names = (tensor.name for tensor in model.graph.initializer)
        weights = {name: np.asarray(self.value(name)) for name in names if self.is_large(name)}
        return open_session(model, self._source.path and self._source.path.parent, weights=weights, **settings)

    def compute(self, names: Iterable[str]) -> None:
        """Work out those of `names` that are computed here, in one session."""
        wanted = [name for name in dict.fromkeys(names) if name in self._makers and name not in self._computed]
        if not wanted:
            return
        nodes, given = self._ancestors(wanted)
        feeds = {name: self._fed(name) for name in given if not self.is_stored(name)}
        inputs = [described(self._graph.tensor(name)) for name in feeds]
        tensors = [self._graph.constants[name] for name in wanted]
        with refusing("the model's constants"):
            session = self.open(self.small_model(nodes, inputs, wanted, filter(self.is_stored, given)))
            if all(map(_can_be_bound, (*tensors, *map(self._graph.tensor, feeds)))) and has_only_tensors(session):
                slots = {tensor.name: Slot.apart(tensor) for tensor in tensors}
                fed = {name: Slot.over(self._graph.tensor(name), np.asarray(feeds[name])) for name in feeds}
                bound_run(session, fed, slots)()
                self._slots |= slots
                self._computed |= {name: slot.read() for name, slot in slots.items()}
            else:
                self._computed |= zip(wanted, call(session, feeds), strict=True)

    def _ancestors(self, names: list[str]) -> tuple[list[onnx.NodeProto], list[str]]:
        """The nodes that these constants come from, in running order, and the names that those start from."""
        entries: dict[int, Entry] = {}
        given: dict[str, None] = {}
        pending = list(names)
        while pending:
            name = pending.pop()
            if name not in self._makers:
                given[name] = None
            elif (entry := self._makers[name]).position not in entries:
                entries[entry.position] = entry
                pending += filter(None, entry.inputs + entry.captured)
        return [entries[position].proto for position in sorted(entries, key=self._rank.__getitem__)], list(given)

    def _initializer(self, name: str) -> onnx.TensorProto:
        tensor = self._home(name)._stored[name]
        if isinstance(tensor, onnx.TensorProto) and is_large(tensor):
            stand_in = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, data_location="EXTERNAL")
            stand_in.external_data.add(key="location", value="memory")
            return stand_in
        if isinstance(tensor, onnx.TensorProto) and tensor.data_location != onnx.TensorProto.EXTERNAL:
            return tensor
        return numpy_helper.from_array(weight_array(tensor, self._source))

    def _fed(self, name: str) -> Value:
        if name in self._graph.constants:
            return self.value(name)
        tensor = self._graph.tensor(name)  # only its shape or type is read, and untouched zeros take no memory
        zeros: Array = np.zeros(tensor.shape, numpy_dtype(tensor.dtype))
        return zeros

    def _home(self, name: str) -> "Constants":
        """The graph that holds a constant: this one, or one around it."""
        if name in self._stored or name in self._makers or self._outer is None:
            return self
        return self._outer._home(name)


def described(tensor: Tensor, name: str = "", dims: Sequence[int | None] | None = None) -> onnx.ValueInfoProto:
    """A graph input for a tensor, perhaps under another name or with other dims."""
    if tensor.sequence:
        return helper.make_tensor_sequence_value_info(name or tensor.name, dtype_code(tensor.dtype), None)
    shape = None if tensor.bounded else dims or tensor.shape
    return helper.make_tensor_value_info(name or tensor.name, dtype_code(tensor.dtype), shape)


def _can_be_bound(tensor: Tensor) -> bool:
    return not (tensor.bounded or tensor.sequence)
