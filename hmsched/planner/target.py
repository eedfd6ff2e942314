"""What a runtime means for a plan. Each of hmsched's targets implements this interface."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

from hmsched.clock import Clock
from hmsched.errors import Error
from hmsched.frozen import FrozenDict
from hmsched.graph import Graph, Node
from hmsched.graph.fuse import Pattern
from hmsched.memory import REUSE, Sharing
from hmsched.memory.sharing import Overlap
from hmsched.memory.state import expand_pairs
from hmsched.planner.fusing import solve_fused
from hmsched.planner.problem import Kernel, Problem, Solution, solve
from hmsched.planner.record import record
from hmsched.planner.search import Search
from hmsched.plans import Options, Plan, Verification
from hmsched.plans.checker import faults
from hmsched.plans.plan import HostKernel

_PEAK_TOLERANCE = 0.001  # how far the raw peak may rise for the sake of an order that rounds better


@dataclass(frozen=True)
class Ram:
    """All that a target holds in RAM to run a plan."""

    parts: Mapping[str, int]  # bytes by name
    exact: bool = True  # if not, a note says which part is an estimate or unknown
    notes: tuple[str, ...] = ()
    loads: bool = True  # whether the runtime can load the model at all

    def recorded_in(self, plan: Plan) -> Plan:
        return replace(
            plan,
            ram_bytes=sum(self.parts.values()),
            ram=FrozenDict(self.parts),
            ram_exact=self.exact,
            loads=self.loads,
            notes=tuple(dict.fromkeys((*plan.notes, *self.notes))),
        )


@dataclass(frozen=True)
class Trial:
    """What `verify` was asked to run a plan with."""

    inputs: Mapping[str, Any]  # arrays by name; any that it lacks are seeded
    random_weights: bool = False
    core: str | None = None  # to emulate, after the run on the host


class Target(ABC):
    """The kernels that will run a plan, the RAM that they need, and how to write and verify a plan for them."""

    name: str
    formats: tuple[str, ...] = ("onnx",)  # of the model files that it runs
    alignment = 64
    rounds_sizes = False  # the runtime rounds every size up itself, so the raw peak is of no interest
    default_reuse = "inplace"
    inplace: Sharing = REUSE["inplace"]  # what its kernels may share under --reuse inplace
    overlap: Overlap | None = REUSE["overlap"].overlap  # and what more under --reuse overlap
    most_concat_inputs: int | None = None  # a rewrite joins more pieces than this in several steps
    fusions: tuple[Pattern, ...] = ()
    own_options: tuple[str, ...] = ()  # those that a target refuses unless it lists them here
    notes: tuple[str, ...] = ()
    emulates = False  # whether `verify` can run it on an emulated core
    keeps_nodes = True  # whether its steps are the model's nodes; else they are layers of its own
    arena_name = "arena"  # what its runtime calls the bytes that a plan lays out
    stock_planners: Mapping[str, str] = {}  # its runtime's own planner: the baseline's key, and whose it is
    is_for_devices = True  # other kernels could take the place of its own
    remedy: tuple[str, str, str] | None = None  # if it serves other targets' users: its command, a file, a sentence
    host_kernel: HostKernel | None = None  # how the executor runs a step that names its kernel

    def settled(self, graph: Graph, options: Options) -> Options:
        """The options with this target's defaults filled in, or a refusal of those that it cannot follow."""
        if self.rounds_sizes and (options.align or 0) % self.alignment:
            raise Error(f"{self.name} aligns to {self.alignment} bytes itself; give --align a multiple of that")
        if options.fuse and not self.fusions:
            raise Error(f"{self.name} runs the file's operators as they are; leave --fuse out")
        reuse, align = options.reuse or self.default_reuse, options.align or self.alignment
        state = options.state and expand_pairs(options.state, graph.outputs, graph.inputs)
        return replace(options, target=self.name, reuse=reuse, align=align, state=state)

    def sharing(self, reuse: str | None) -> Sharing:
        """The target's own rules, or as much of a stricter level as they allow."""
        level = REUSE[reuse or self.default_reuse]
        if level is REUSE["inplace"]:
            return self.inplace
        if level is REUSE["overlap"]:
            return replace(self.inplace, overlap=self.overlap)
        return Sharing(
            level.views, level.overwriters & (self.inplace.overwriters | self.inplace.views), level.first_only
        )

    def kernel(self, graph: Graph, node: Node, options: Options) -> Kernel:
        """The kernel that a node gets."""
        return Kernel()

    def for_comparing(self, options: Options) -> Options:
        """The options under which versions of a model are compared: no idle bytes are spent on speed."""
        return options

    def problem(self, graph: Graph, options: Options) -> Problem:
        tolerance = inf if self.rounds_sizes else _PEAK_TOLERANCE
        return Problem(
            graph=graph,
            sharing=self.sharing(options.reuse),
            kernel_of=partial(self.kernel, options=options),
            io=options.io,
            state={**graph.state, **expand_pairs(options.state or {}, graph.outputs, graph.inputs)},
            search=Search(options.scheduler, options.allocator, options.align or self.alignment, tolerance),
        )

    def plan(self, graph: Graph, options: Options, clock: Clock) -> Plan:
        """The plan, unchecked, and without its RAM unless that comes as a by-product. The options are settled."""
        problem = self.problem(graph, options)
        solution = solve_fused(problem, self.fusions, clock) if options.fuse else solve(problem, clock)
        return self.finish(solution, options, clock)

    def finish(self, solution: Solution, options: Options, clock: Clock) -> Plan:
        """The plan for a solution, with whatever the target changes in it or adds to it."""
        return record(solution, options, clock)

    def ram(self, plan: Plan) -> Ram:
        """Stored weights are read-only, and so are not counted. The plan has its graph."""
        return Ram({"arena": plan.arena_bytes, "computed constants": plan.computed_constant_bytes})

    def ram_bytes(self, graph: Graph, arena_bytes: int) -> int:
        """As much of `ram` as can be told without a plan or a file, so that a rewrite can compare edited graphs."""
        return arena_bytes + graph.computed_constant_bytes

    def overhead_bytes(self, graph: Graph, node: Node | None) -> int:
        """About what one more such node adds to the RAM beside the arena. None stands for a node that only copies."""
        return 0

    def model_bytes(self, plan: Plan) -> bytes:
        """The planned model's file, with the plan in it if the format can hold one."""
        assert plan.graph is not None
        assert plan.graph.source is not None
        return plan.graph.source.data

    def setup_lines(self, original: Graph, rewritten: Graph) -> list[str]:
        """The code that an application must add before it can run the rewritten model."""
        return []

    def faults(self, plan: Plan, figures: bool = True) -> Iterator[str]:
        """What makes a plan unsafe for these kernels, and then what is wrong in its `figures`."""
        return faults(plan, self.sharing(plan.reuse), figures)

    def describe(self, plan: Plan) -> list[str]:
        """The target's own section of the report. It runs nothing, and the plan may lack its graph."""
        return []

    @abstractmethod
    def write(self, plan: Plan, path: Path) -> None:
        """Write the model for this target's runtime, with the plan in it."""

    @abstractmethod
    def verify(self, plan: Plan, trial: Trial) -> Verification:
        """Run the plan, and compare it with a run of the original model."""
