"""`hmsched.plan`."""

from typing import Unpack

from hmsched.graph import Graph, ModelSource
from hmsched.planner.pipeline import plan_graph
from hmsched.plans import Options, Plan
from hmsched.plans.options import Keywords
from hmsched.targets import target_for


def plan(model: ModelSource, **options: Unpack[Keywords]) -> Plan:
    """Order a model's steps and place its tensors. The keywords are the command line's options."""
    return plan_with(model, Options.of(options))


def plan_with(model: ModelSource, options: Options) -> Plan:
    return plan_loaded(options.load(model), options)


def plan_loaded(graph: Graph, options: Options) -> Plan:
    """The options that shape a graph are not applied again."""
    return plan_graph(graph, target_for(graph, options), options)
