"""Model in, checked plan out."""

from functools import partial
from typing import Any

from hmsched.clock import Clock
from hmsched.errors import about
from hmsched.frozen import FrozenDict
from hmsched.graph import Graph, ModelSource
from hmsched.graph.fuse import FUSION_NOTE
from hmsched.planner.assembly import Assembler, Assembly
from hmsched.planner.fusing import assemble_fused
from hmsched.planner.options import Options
from hmsched.plans.checker import checked
from hmsched.plans.plan import Plan
from hmsched.sched import describe_hierarchy
from hmsched.targets import Target
from hmsched.targets.arm import ARM_CPU
from hmsched.targets.tflm.target import TFLM_TARGETS


def plan(model: ModelSource, **options: Any) -> Plan:
    """Order a model's steps and place its tensors. The keywords are the command line's options."""
    chosen = Options.of(options)
    return plan_graph(chosen.load(model), chosen)


def plan_graph(graph: Graph, options: Options) -> Plan:
    """The same for a graph that is already loaded."""
    with about(graph.name):
        target, clock = options.target_for(graph), Clock(options.time_limit, options.progress)
        assembler, state = Assembler.of(options, target), {**graph.state, **(options.state or {})}
        assemble = partial(assembler.assemble, io=options.io, state=state)
        assembly = assemble_fused(graph, target.fusions, assemble, clock) if options.fuse else assemble(graph, clock)
        record = partial(_record, options=options, target=target, state=state, clock=clock)
        if target is ARM_CPU:
            from hmsched.targets.arm.finish import with_fast_convolutions

            result = with_fast_convolutions(assembly, assembler.arranger, options, clock, record)
        elif target in TFLM_TARGETS:
            from hmsched.targets.tflm.finish import beside_interpreter

            result = beside_interpreter(record(assembly), options)
        else:
            result = record(assembly)
        return checked(result, assembler.sharing)


def _record(assembly: Assembly, options: Options, target: Target, state: dict[str, str], clock: Clock) -> Plan:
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
        alignment=options.align or target.alignment,
        dims=graph.dims,
        max_shapes=graph.max_shapes,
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
        notes=(*graph.notes, *target.notes, *([FUSION_NOTE] if options.fuse else [])),
        steps=assembly.steps(),
        tensors=assembly.tensors(),
        graph=graph,
        hierarchy=describe_hierarchy(timeline, arrangement.cell_of, step_numbers),
    )
