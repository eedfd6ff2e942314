"""Arm CPUs, where a convolution can trade scratch for speed."""

from hmsched.graph import Graph, Node
from hmsched.graph.fuse import PATTERNS
from hmsched.planner.target import Kernel, Target

ALGORITHM_NAMES = ("direct", "im2col", "spatial-pack", "winograd2", "winograd4")


class _ArmCpu(Target):
    def kernel(self, graph: Graph, node: Node, algorithm: str | None = None) -> Kernel:
        """Direct, unless `algorithm` is given and applies. The planner then spends idle bytes on faster ones."""
        from hmsched.targets.arm.algorithms import choices_of

        choices = {choice.kernel.name: choice.kernel for choice in choices_of(graph, node)}
        return choices.get(algorithm) or choices.get("direct") or Kernel()


ARM_CPU = _ArmCpu("arm-cpu", fusions=PATTERNS)
