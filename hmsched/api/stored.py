"""A stored plan, joined to its model again."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hmsched.errors import Error, about, choose
from hmsched.graph import Graph, ModelSource, load
from hmsched.graph.fuse import Group, fused
from hmsched.graph.loading import read_source
from hmsched.memory import IO_MODES, REUSE
from hmsched.planner.pipeline import with_ram
from hmsched.plans import PlacedTensor, Plan, Step
from hmsched.targets import TARGETS

_AGAIN = "plan the model again"


def load_plan(plan: Plan | str | os.PathLike[str], model: ModelSource | None = None) -> Plan:
    """Read a plan's JSON file. Given its `model` too, the plan can be run, drawn and written as a model."""
    if not isinstance(plan, Plan):
        try:
            text = Path(plan).read_bytes()
        except (OSError, TypeError, ValueError) as error:
            raise Error(f"the plan {plan} cannot be read: {getattr(error, 'strerror', error)}") from None
        with about(Path(plan).name):
            plan = Plan.from_json(text)
    if plan.alignment < 1 or plan.arena_bytes < 0 or "file" not in plan.baselines:
        raise Error(f"the plan's alignment, arena or baselines are damaged; {_AGAIN}")
    for steps, tensors in [(plan.steps, plan.tensors), *((own.steps, own.tensors) for _, own in plan.all_bodies())]:
        for tensor in (t for t in tensors if not -1 <= t.first <= t.last <= len(steps) > t.first):
            raise Error(f"the plan gives {tensor.name!r} an impossible lifetime; {_AGAIN}")
    if model is None:
        return plan
    source = model.source if isinstance(model, Graph) else read_source(model)
    if source is None or source.digest != plan.model_hash:
        name = source.name if source else "the graph"
        raise Error(f"the plan was made for another model: {plan.model!r} as it was then, and {name} differs; {_AGAIN}")
    for table, name, what in (
        (TARGETS, plan.target, "target"),
        (REUSE, plan.reuse, "reuse"),
        (IO_MODES, plan.io, "io"),
    ):
        choose(dict.fromkeys(table), name, what)
    if not isinstance(model, Graph):
        shapes = {tensor.name: tensor.shape for tensor in plan.tensors if tensor.first < 0}
        model = load(model, dims=plan.dims, input_shapes=shapes, max_shapes=plan.max_shapes)
    graph, steps = _joined(model, plan.steps, plan.tensors)
    target = TARGETS[plan.target]
    plan = replace(plan, graph=graph, steps=steps, host_kernel=target.host_kernel)
    return replace(with_ram(plan, target), notes=plan.notes) if plan.is_migrated else plan


def _joined(graph: Graph, steps: Sequence[Step], tensors: Sequence[PlacedTensor]) -> tuple[Graph, tuple[Step, ...]]:
    """The graph, fused as the steps are, and the steps with their nodes."""
    try:
        if any(step.fused for step in steps) and not any(node.parts for node in graph.nodes):
            members = ([graph.makers[name] for name in step.fused + step.outputs] for step in steps if step.fused)
            graph = fused(graph, [Group.of(graph, nodes) for nodes in members])
        nameless = {node.name: index for index, node in enumerate(graph.nodes) if not node.outputs}
        indices = [graph.makers[step.outputs[0]] if step.outputs else nameless[step.name] for step in steps]
        for tensor in tensors:
            graph.tensors[tensor.name]
    except KeyError as error:
        raise Error(f"the plan names {error}, which is no step or tensor of the model; {_AGAIN}") from None
    nodes, joined = list(graph.nodes), []
    for index, step in zip(indices, steps, strict=True):
        if [own.name for own in nodes[index].bodies] != [body.name for body in step.bodies]:
            raise Error(f"the plan's bodies of {step.name!r} are not the model's; {_AGAIN}")
        pairs = zip(nodes[index].bodies, step.bodies, strict=True)
        inner = [(body, *_joined(own, body.steps, body.tensors)) for own, body in pairs]
        if inner:
            nodes[index] = replace(nodes[index], bodies=tuple(own for _, own, _ in inner))
        bodies = tuple(replace(body, steps=own_steps) for body, _, own_steps in inner)
        joined.append(replace(step, bodies=bodies, node=nodes[index]))
    return replace(graph, nodes=tuple(nodes)), tuple(joined)
