"""Arm CPUs, where a convolution can trade scratch for speed."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from hmsched.clock import Clock
from hmsched.errors import choose
from hmsched.graph import Graph, Node
from hmsched.planner.problem import Kernel, Solution
from hmsched.plans import Options, Plan, Step
from hmsched.targets.generic import Generic

ALGORITHM_NAMES = ("direct", "im2col", "spatial-pack", "winograd2", "winograd4")


def _host_kernel(graph: Graph, step: Step, value: Callable[[str], Any], scratch: Any) -> Callable[[], None] | None:
    from hmsched.targets.arm.executing import convolution_kernel

    return convolution_kernel(graph, step, value, scratch)


class ArmCpu(Generic):
    name = "arm-cpu"
    own_options = ("conv", "max_constants")
    host_kernel = staticmethod(_host_kernel)

    def settled(self, graph: Graph, options: Options) -> Options:
        if options.conv is not None:
            choose(dict.fromkeys(ALGORITHM_NAMES), options.conv, "convolution algorithm")
        return super().settled(graph, options)

    def kernel(self, graph: Graph, node: Node, options: Options) -> Kernel:
        """Direct, unless --conv names another that applies. `finish` then spends idle bytes on faster ones."""
        from hmsched.targets.arm.algorithms import choices_of

        choices = {choice.kernel.name: choice.kernel for choice in choices_of(graph, node)}
        return choices.get(options.conv) or choices.get("direct") or Kernel()

    def for_comparing(self, options: Options) -> Options:
        return replace(options, conv=options.conv or "direct")

    def finish(self, solution: Solution, options: Options, clock: Clock) -> Plan:
        from hmsched.targets.arm.finish import with_fast_convolutions

        return with_fast_convolutions(solution, options, clock)
