"""The three targets of TFLite Micro."""

from dataclasses import replace
from pathlib import Path

from hmsched.clock import Clock
from hmsched.frozen import FrozenDict
from hmsched.graph import Graph, Node
from hmsched.graph.fuse import INTEGER_KERNEL
from hmsched.memory import Sharing
from hmsched.planner.problem import Kernel, Solution
from hmsched.planner.target import Trial
from hmsched.plans import Options, Plan, Verification
from hmsched.targets.generic import Generic
from hmsched.targets.tflm.kernels import ALIGNMENT, KERNELS, REFERENCE
from hmsched.targets.tflm.overlap import overlap_of
from hmsched.targets.tflm.scratch import scratch_requests
from hmsched.targets.tflm.sharing import SHARING, sharing_twins


class Micro(Generic):
    """An ONNX model is planned for the kernels that it would be converted to, and is written and run as ONNX."""

    alignment = ALIGNMENT
    rounds_sizes = True
    inplace = SHARING
    arena_name = "head"
    stock_planners = FrozenDict(tflm="TFLite Micro")

    def __init__(self, name: str) -> None:
        self.name, self.overlap = name, overlap_of(name)
        if name == REFERENCE:
            self.formats, self.fusions = ("tflite",), ()
        else:  # an ONNX model spells one int8 kernel as several operators
            self.formats, self.fusions = ("tflite", "onnx"), (INTEGER_KERNEL,)

    def sharing(self, reuse: str | None) -> Sharing:
        sharing = super().sharing(reuse)
        return replace(sharing, overwriters=sharing.overwriters | sharing_twins(reuse))

    def kernel(self, graph: Graph, node: Node, options: Options) -> Kernel:
        return Kernel(scratch_bytes=sum(scratch_requests(KERNELS[self.name], graph, node)))

    def finish(self, solution: Solution, options: Options, clock: Clock) -> Plan:
        from hmsched.targets.tflm.finish import beside_interpreter

        return beside_interpreter(super().finish(solution, options, clock), options)

    def describe(self, plan: Plan) -> list[str]:
        from hmsched.targets.tflm.report import tail_lines

        return tail_lines(plan)

    def write(self, plan: Plan, path: Path) -> None:
        from hmsched.targets.tflm.writing import write_tflite

        if _is_tflite(plan):
            write_tflite(plan, path)
        else:
            super().write(plan, path)

    def verify(self, plan: Plan, trial: Trial) -> Verification:
        from hmsched.targets.tflm.verification import verify_tflite

        return verify_tflite(plan, trial.inputs or None) if _is_tflite(plan) else super().verify(plan, trial)


def _is_tflite(plan: Plan) -> bool:
    return bool(plan.graph and plan.graph.source and plan.graph.source.format == "tflite")


TFLM_TARGETS = tuple(map(Micro, KERNELS))
