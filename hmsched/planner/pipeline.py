"""Graph in, checked plan out."""

from dataclasses import replace

from hmsched.clock import Clock
from hmsched.errors import about
from hmsched.frozen import FrozenDict
from hmsched.graph import Graph
from hmsched.graph.fuse import FUSION_NOTE
from hmsched.planner.target import Target
from hmsched.plans import Options, Plan
from hmsched.plans.checker import refuse_faults


def plan_graph(graph: Graph, target: Target, options: Options) -> Plan:
    with about(graph.name):
        options = target.settled(graph, options)
        plan = target.plan(graph, options, Clock(options.time_limit, options.progress))
        fusion_notes = (FUSION_NOTE,) if options.fuse else ()
        plan = replace(plan, notes=(*graph.notes, *target.notes, *fusion_notes, *plan.notes))
        plan = with_ram(replace(plan, loaded_graph=graph, host_kernel=target.host_kernel), target)
        refuse_faults(target.faults(plan))
        return plan


def with_ram(plan: Plan, target: Target) -> Plan:
    ram = target.ram(plan)
    return replace(
        plan,
        ram_bytes=sum(ram.parts.values()),
        ram=FrozenDict(ram.parts),
        ram_exact=ram.exact,
        loads=ram.loads,
        notes=tuple(dict.fromkeys((*plan.notes, *ram.notes))),
    )
