"""The forward model, made ready to be differentiated: a recent opset, a good order, and every shape."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import onnx

from hmsched.errors import Error, about
from hmsched.graph import Graph, ModelSource, Node, Source, Tensor, load
from hmsched.graph.loading import InputValues, Shapes
from hmsched.graph.onnx import read_graph
from hmsched.graph.onnx.inputs import stored_dims
from hmsched.graph.onnx.opsets import raise_opset
from hmsched.graph.onnx.parsing import opset_versions, parse_model
from hmsched.graph.onnx.steering import specialise
from hmsched.graph.onnx.structure import Entry, sorted_entries
from hmsched.graph.onnx.types import dtype_code
from hmsched.graph.window import pool_dispute, transposed_dispute, windows

Shape = tuple[int | None, ...]  # None: the dim changes with the batch

_OPSET = 16  # the first in which a scatter can add, which overlapping pools need
_TRUE_POOLS_OPSET = 22
_OTHER_BATCH = 24
_POOLS = ("AveragePool", "LpPool", "MaxPool")
GIVE_PADS = "give it pads in place of its auto_pad"


@dataclass(frozen=True)
class Forward:
    """A model that may be changed, with its sizes at one batch, or at two if the batch stays symbolic."""

    model: onnx.ModelProto
    graphs: tuple[Graph, ...]
    batch: str = ""
    copies: dict[str, str] = field(default_factory=dict)  # an initializer that was added -> the one that it equals

    def _tensors(self, name: str) -> list[Tensor]:
        return [graph.tensor(self.copies.get(name, name)) for graph in self.graphs]

    def is_bounded(self, name: str) -> bool:
        return self._tensors(name)[0].bounded

    def dispute(self) -> str:
        """Names the first node whose size runtimes disagree on, with the cause and the cure; "" if there is none."""
        graph = self.graphs[0]
        for node in graph.nodes:
            if node.kind in (*_POOLS, "ConvTranspose") and graph.tensor(node.outputs[0]).bounded:
                if node.kind in _POOLS:
                    cause = pool_dispute(node.attributes, graph.tensor(node.inputs[0]).shape[2:])
                else:
                    cause = transposed_dispute(node.attributes, graph.tensor(node.inputs[1]).shape[2:])
                if cause:
                    return f"runtimes disagree on the size of {node.op} {node.name!r}, since {cause}; {GIVE_PADS}"
        return ""

    def shape(self, name: str) -> Shape:
        shapes = (tensor.shape for tensor in self._tensors(name))
        return tuple(sizes[0] if sizes[0] == sizes[-1] else None for sizes in zip(*shapes, strict=True))

    def dtype(self, name: str) -> str:
        return self._tensors(name)[0].dtype

    def is_float(self, name: str) -> bool:
        return self.dtype(name) in ("float16", "bfloat16", "float32", "float64")

    def setting(self, name: str) -> tuple[Any, ...]:
        """The value of a small constant, with None where it changes with the batch."""
        name = self.copies.get(name, name)
        if any(name not in graph.settings for graph in self.graphs):
            raise Error(f"it needs {name!r} to be a constant")
        values = zip(*(graph.settings[name] for graph in self.graphs), strict=True)
        return tuple(pair[0] if pair[0] == pair[-1] else None for pair in values)

    def fixed(self, sizes: Shape) -> list[int]:
        """These sizes as numbers, or a refusal that asks for the batch."""
        if None in sizes:
            raise Error(f"it needs a size that changes with the batch; fix that with {self.batch_flag}")
        return [size for size in sizes if size is not None]

    @property
    def batch_flag(self) -> str:
        named = self.batch in self.graphs[0].dims
        return f"--dim {self.batch}=N" if named else "--input-shape"

    def value_info(self, name: str, like: str) -> onnx.ValueInfoProto:
        """The declaration of an input or output that has the type of the tensor `like`."""
        tensor = self.graphs[0].tensor(like)
        pairs = zip(tensor.shape, self.graphs[-1].tensor(like).shape, strict=True)
        dims = [None if tensor.bounded else self._declared_dim(*pair) for pair in pairs]
        return onnx.helper.make_tensor_value_info(name, dtype_code(tensor.dtype), dims)

    def _declared_dim(self, at_one: int, at_other_batch: int) -> int | str | None:
        """A number, a multiple of the batch, or None if it is neither."""
        if at_one == at_other_batch:
            return at_one
        if at_one * _OTHER_BATCH != at_other_batch:
            return None
        return self.batch if at_one == 1 else f"{at_one}*{self.batch}"

    def entries(self) -> list[Entry]:
        """The nodes, with those that only prepare weights just before their first use, so that each ends early."""
        dynamic = set(self.graphs[0].inputs)
        waiting: dict[str, Entry] = {}
        order: dict[int, Entry] = {}
        nodes = sorted_entries(self.model.graph)
        for entry in nodes:
            if dynamic.isdisjoint(entry.inputs + entry.captured):
                waiting.update((name, entry) for name in entry.outputs if name)
                continue
            dynamic.update(filter(None, entry.outputs))
            pending = [entry]
            while pending:
                needed = (waiting[name] for name in pending[-1].inputs + pending[-1].captured if name in waiting)
                if missing := [other for other in needed if other.position not in order]:
                    pending += missing
                else:
                    order[pending[-1].position] = pending[-1]
                    pending.pop()
        return [*order.values(), *(entry for entry in nodes if entry.position not in order)]


def prepare(
    model: ModelSource,
    dims: Mapping[str, int] | None,
    input_shapes: Shapes | None,
    max_shapes: Shapes | None,
    input_values: InputValues | None,
) -> Forward:
    """A batch that was not given stays symbolic, provided that the model runs at another."""
    if isinstance(model, Graph):
        raise Error("backward needs the model itself, not its Graph; pass a path, bytes or an onnx.ModelProto")
    graph = load(model, dims=dims, input_shapes=input_shapes, max_shapes=max_shapes, input_values=input_values)
    dims, input_shapes = dims or {}, input_shapes or {}
    with about(graph.name):
        if not graph.source or graph.source.format != "onnx":
            raise Error("only an ONNX model can be differentiated; convert it first")
        source, proto = graph.source, parse_model(graph.source)
        specialise(proto, graph)
        opset = _TRUE_POOLS_OPSET if any(_is_miscounted(graph, node) for node in graph.nodes) else _OPSET
        if opset_versions(proto).get("", 0) < opset:
            raise_opset(proto, graph, opset)
            source = replace(source, data=proto.SerializeToString())
            graph = read_graph(source, dims, input_shapes, graph.max_shapes)
        return _with_batch(proto, graph, source, dims, input_shapes)


def _with_batch(
    model: onnx.ModelProto, graph: Graph, source: Source, dims: Mapping[str, int], input_shapes: Shapes
) -> Forward:
    """Read the model at a second batch too, if the reader took one dim as a batch of 1."""
    declared = {value.name: stored_dims(value.type) or [] for value in model.graph.input if value.name in graph.inputs}
    given = {*dims, *(dim for name in input_shapes for dim in declared[name])}
    assumed = [name for name in graph.dims if name not in given]
    unnamed = [name for name, axes in declared.items() if name not in input_shapes and axes[:1] == [None]]
    if len(assumed) == 1 or (unnamed and not assumed and "batch" not in graph.dims):
        larger_dims = {**dims, **dict.fromkeys(assumed, _OTHER_BATCH)}
        larger_shapes = {name: (_OTHER_BATCH, *graph.tensors[name].shape[1:]) for name in unnamed}
        with suppress(Error):
            shapes = {**input_shapes, **larger_shapes}
            larger = read_graph(source, larger_dims, shapes, graph.max_shapes, graph.input_values)
            if _ranks(larger) == _ranks(graph):
                return Forward(model, (graph, larger), assumed[0] if assumed else "batch")
    return Forward(model, (graph,))


def _ranks(graph: Graph) -> dict[str, int]:
    return {name: len(tensor.shape) for name, tensor in (*graph.tensors.items(), *graph.constants.items())}


def _is_miscounted(graph: Graph, node: Node) -> bool:
    """Older opsets count a last window that starts in the padding, so runtimes refuse its gradient's true size."""
    if node.kind not in _POOLS or not node.attributes.get("ceil_mode"):
        return False
    sizes, counts = graph.tensor(node.inputs[0]).shape[2:], graph.tensor(node.outputs[0]).shape[2:]
    axes = zip(windows(node.attributes, sizes, node.attributes["kernel_shape"]), sizes, counts, strict=True)
    return any(size + w.before + w.after - w.reach > (count - 1) * w.stride for w, size, count in axes)
