"""Model in, checked plan out."""

from typing import Any

from hmsched.clock import Clock
from hmsched.errors import Error, about
from hmsched.frozen import FrozenDict
from hmsched.graph import Graph, ModelSource
from hmsched.planner.arrangement import Arranger
from hmsched.planner.assembly import Assembly, assemble
from hmsched.planner.checker import checked
from hmsched.planner.options import Options
from hmsched.planner.result import Plan
from hmsched.sched import describe_hierarchy
from hmsched.targets import Target
from hmsched.targets.tflm import TFLM_TARGETS

_PEAK_TOLERANCE = 0.001


def plan(model: ModelSource, **options: Any) -> Plan:
    """Order a model's steps and place its tensors. The keywords are the command line's options."""
    chosen = Options.of(options)
    return plan_graph(chosen.load(model), chosen)


def plan_graph(graph: Graph, options: Options) -> Plan:
    """The same for a graph that is already loaded."""
    with about(graph.name):
        target = options.target_for(graph)
        alignment = options.align or target.alignment
        if target.rounds_sizes and alignment % target.alignment:
            raise Error(f"{target.name} aligns to {target.alignment} bytes itself; give --align a multiple of that")
        clock = Clock(options.time_limit, options.progress)
        arranger = Arranger(
            options.scheduler, options.allocator, alignment, 1e9 if target.rounds_sizes else _PEAK_TOLERANCE
        )
        sharing, state = target.sharing_under(options.reuse), {**graph.state, **(options.state or {})}
        assembly = assemble(graph, arranger, sharing, target.scratch_bytes, clock, options.io, state)
        result = _record(assembly, options, target, alignment, state, clock)
        if target in TFLM_TARGETS:
            from hmsched.planner.tflm import beside_interpreter

            result = beside_interpreter(result, options)
        return checked(result, sharing)


def _record(
    assembly: Assembly, options: Options, target: Target, alignment: int, state: dict[str, str], clock: Clock
) -> Plan:
    graph, arrangement = assembly.graph, assembly.arrangement
    timeline = arrangement.packed.timeline
    step_numbers = sorted(range(len(timeline.order)), key=timeline.order.__getitem__)
    return Plan(
        model=graph.name,
        model_hash=graph.source.digest if graph.source else "",
        scheduler=options.scheduler,
        allocator=options.allocator,
        reuse=options.reuse,
        io=options.io,
        target=target.name,
        alignment=alignment,
        dims=graph.dims,
        peak_bytes=timeline.peak,
        peak_lower_bound=max(0, arrangement.peak_bound - assembly.slack),
        arena_bytes=assembly.arena_bytes,
        arena_lower_bound=assembly.arena_bound,
        optimal=assembly.arena_bytes == assembly.arena_bound,
        timed_out=clock.timed_out,
        repeatable=not clock.timed_out,
        constant_bytes=graph.constant_bytes,
        computed_constant_bytes=graph.computed_constant_bytes,
        inputs=graph.inputs,
        outputs=graph.outputs,
        state=FrozenDict(state),
        baselines=FrozenDict(arrangement.baselines),
        tflite_arena_bytes=arrangement.packed.tflite.size,
        budget_bytes=options.budget,
        notes=(*graph.notes, *target.notes),
        steps=assembly.steps(),
        tensors=assembly.tensors(),
        graph=graph,
        hierarchy=describe_hierarchy(timeline, arrangement.cell_of, step_numbers),
    )
