"""Which of ONNX Runtime's kernels work in place."""

from dataclasses import dataclass

from hmsched.frozen import FrozenDict
from hmsched.graph import Graph, Node
from hmsched.graph.traits import VIEWS
from hmsched.memory import REUSE, Sharing
from hmsched.targets.onnxruntime.kernels import has_kernel

_OVER_FIRST_INPUT = """
    Cast CastLike Celu Clip Elu HardSigmoid LeakyRelu LogSoftmax Relu Selu Shrink Sigmoid Softmax Softplus Softsign Tanh
    ThresholdedRelu Trilu"""
_OVERWRITTEN_INPUT = FrozenDict(dict.fromkeys(_OVER_FIRST_INPUT.split(), 0) | {"com.microsoft.nchwc.Conv": 3})


@dataclass(frozen=True)
class _KernelSharing(Sharing):
    """What its kernels share among inner tensors."""

    wherever_safe: bool = False  # also for the types in which the runtime could work in place, and does not

    def overwritable(self, graph: Graph, node: Node) -> list[str]:
        names = super().overwritable(graph, node)
        if not names or node.parts:
            return []
        is_float32 = graph.tensors[node.outputs[0]].dtype == "float32"
        if node.kind == "LogSoftmax" and not is_float32:
            return []  # its other kernels give wrong results in place
        works_in_place = has_kernel(graph, node) and (is_float32 or node.kind != "Softmax")
        if not works_in_place and not self.wherever_safe:
            return []
        position = _OVERWRITTEN_INPUT[node.kind]
        others = node.inputs[:position] + node.inputs[position + 1 :]
        return [name for name in names if name in node.inputs[position : position + 1] and name not in others]


@dataclass(frozen=True)
class _SessionSharing(_KernelSharing):
    """A session allocates every graph output apart, and never writes to the caller's inputs."""

    def viewed(self, graph: Graph, node: Node) -> str | None:
        source = super().viewed(graph, node)
        return None if source and node.outputs[0] in graph.output_set else source

    def overwritable(self, graph: Graph, node: Node) -> list[str]:
        if not graph.output_set.isdisjoint(node.outputs):
            return []
        return [name for name in super().overwritable(graph, node) if not self._is_callers(graph, name)]

    def _is_callers(self, graph: Graph, name: str | None) -> bool:
        while name is not None and name in graph.makers:
            name = self.viewed(graph, graph.nodes[graph.makers[name]])
        return name is not None


KERNEL_SHARING = _KernelSharing(VIEWS, frozenset(_OVERWRITTEN_INPUT))
SESSION_SHARING = _SessionSharing(VIEWS, frozenset(_OVERWRITTEN_INPUT), updaters=REUSE["inplace"].updaters)
