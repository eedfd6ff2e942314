"""ONNX Runtime's CPU provider, under `hmsched.run.session_options()`."""

from dataclasses import dataclass
from pathlib import Path

from hmsched.frozen import FrozenDict
from hmsched.graph import Graph, Node
from hmsched.graph.traits import VIEWS
from hmsched.memory import Sharing
from hmsched.planner.problem import Kernel
from hmsched.plans import Options, Plan
from hmsched.targets.generic import Generic

_ACTIVATIONS = "Relu LeakyRelu Sigmoid Tanh HardSigmoid Elu Selu Softplus Softsign Clip Softmax LogSoftmax Cast"
_EXPANDED = ("HardSwish", "Mish")  # it runs these as a gate and a product, with a tensor between them
_OVERWRITTEN_INPUT = FrozenDict(dict.fromkeys(_ACTIVATIONS.split(), 0) | {"com.microsoft.nchwc.Conv": 3})


@dataclass(frozen=True)
class _RuntimeSharing(Sharing):
    """It allocates every graph output apart, and never writes to the caller's inputs."""

    def viewed(self, graph: Graph, node: Node) -> str | None:
        source = super().viewed(graph, node)
        return None if source and node.outputs[0] in graph.output_set else source

    def overwritable(self, graph: Graph, node: Node) -> list[str]:
        names = super().overwritable(graph, node)
        if not names or node.outputs[0] in graph.output_set or node.parts:
            return []
        if node.kind == "LogSoftmax" and graph.tensors[node.outputs[0]].dtype != "float32":
            return []  # its other kernels give wrong results in place
        position = _OVERWRITTEN_INPUT[node.kind]
        others = node.inputs[:position] + node.inputs[position + 1 :]
        return [name for name in names if name not in others and not self._is_callers(graph, name)]

    def _is_callers(self, graph: Graph, name: str | None) -> bool:
        while name is not None and name in graph.makers:
            name = self.viewed(graph, graph.nodes[graph.makers[name]])
        return name is not None


class OnnxRuntime(Generic):
    name = "onnxruntime"
    is_for_devices = False
    overlap = None  # it allocates each tensor itself
    inplace = _RuntimeSharing(VIEWS, frozenset(_OVERWRITTEN_INPUT))
    fusions = ()
    notes = (
        "ONNX Runtime follows the written order under hmsched.run.session_options(), and allocates each tensor itself: "
        "expect the peak under --io external, plus the inputs, the outputs, the computed constants, any results that "
        "nothing reads, and its kernels' temporaries.",
    )

    def kernel(self, graph: Graph, node: Node, options: Options) -> Kernel:
        return Kernel(scratch_bytes=graph.tensors[node.outputs[0]].bytes if node.kind in _EXPANDED else 0)

    def write(self, plan: Plan, path: Path) -> None:
        from hmsched.targets.onnxruntime.writing import write_onnx

        write_onnx(plan, path)
