"""Planning one version of a model after another, without dragging its weights along."""

import hashlib
from dataclasses import dataclass, replace

import onnx

from hmsched.graph import Graph, Source
from hmsched.graph.onnx import read_graph
from hmsched.graph.specs import multiplications
from hmsched.planner.pipeline import plan_graph
from hmsched.plans import Options, Plan
from hmsched.targets import target_for

_HEAVY_BYTES = 2**16  # far more than any constant that sets a shape
_PACKING_SHARE = 0.2  # of the time limit: what the search for an order leaves when the result is planned


@dataclass(frozen=True)
class Trial:
    """A version of the model, planned in the order of its nodes."""

    model: onnx.ModelProto
    graph: Graph
    plan: Plan
    macs: int
    notes: tuple[str, ...] = ()

    @property
    def arena_bytes(self) -> int:
        return self.plan.arena_bytes


class Trials:
    """Reads and plans the versions of one model, under the user's options."""

    def __init__(self, original: Graph, source: Source, options: Options) -> None:
        self.options, self._source, self._bounds = options, source, original.max_shapes
        self.target = target_for(original, options)
        self.sharing = self.target.sharing(options.reuse)
        self.timed_out = False  # then another run may choose another version
        self._weights: dict[str, onnx.TensorProto] = {}
        # A rewrite brings its own order, and faster kernels would only fill what room is left.
        scheduler = "file" if options.scheduler == "hierarchical" else options.scheduler
        seconds = options.time_limit * _PACKING_SHARE
        self._quick = replace(
            self.target.for_comparing(options), scheduler=scheduler, time_limit=seconds, progress=None
        )

    def lightened(self, model: onnx.ModelProto) -> onnx.ModelProto:
        """A copy with stand-ins for the large weights, which `restored` puts back."""
        result = onnx.ModelProto()
        result.CopyFrom(model)
        for tensor, own in zip(model.graph.initializer, result.graph.initializer, strict=True):
            if tensor.data_type != onnx.TensorProto.INT64 and tensor.ByteSize() > _HEAVY_BYTES:
                self._weights[tensor.name] = tensor
                own.CopyFrom(onnx.TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type))
                own.data_location = onnx.TensorProto.EXTERNAL
        return onnx.ModelProto.FromString(result.SerializeToString())  # which lets go of the copied bytes

    def restored(self, model: onnx.ModelProto) -> onnx.ModelProto:
        result = onnx.ModelProto()
        result.CopyFrom(model)
        for tensor in result.graph.initializer:
            if tensor.name in self._weights:
                tensor.CopyFrom(self._weights[tensor.name])
        return result

    def read(self, model: onnx.ModelProto) -> Graph:
        """The graph of a version, as if its file lay where the original does."""
        data = model.SerializeToString()
        source = replace(self._source, data=data, digest=hashlib.sha256(data).hexdigest())
        return read_graph(source, self.options.dims or {}, self.options.input_shapes or {}, self._bounds)

    def run(self, model: onnx.ModelProto, notes: tuple[str, ...] = ()) -> Trial:
        graph = self.read(model)
        plan = plan_graph(graph, self.target, self._quick)
        self.timed_out |= plan.timed_out
        return Trial(model, graph, plan, multiplications(graph), notes)

    def tick(self, best_bytes: int, goal_bytes: int) -> None:
        if self.options.progress:
            self.options.progress("rewrite", best_bytes, goal_bytes)
